use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes;
use crate::node::kubelet;
use crate::node::kubelet::startup;

pub const CHECK: Check = Check {
    id: "kubelet.config",
    title: "The kubelet will start with its flags, config, credentials and checkpoints",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet reads its flags, config, kubeconfig, certificates and checkpoints when it starts. It exits \
        on a file that is empty or corrupt, a flag or feature gate that its version does not have, a value that it \
        refuses, and a checkpoint that was written under another policy. A running kubelet does not notice a bad \
        edit, so the node fails at its next restart. A power cut or a full disk often leaves such a file empty or \
        full of NUL bytes. Until it is repaired, the checks that need its values are unknown, and nothing is fixed on \
        a guess.\n\
        By hand: correct what is named. On a kubeadm node, `kubeadm upgrade node phase kubelet-config` downloads \
        config.yaml again. For a lost certificate, pass a fresh token to `nodeready fix`.",
    run: Run::Read(|facts, wanted| Finding::or_malformed(run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if let Err(why) = kubelet::files_are_sound(facts) {
        let file = why.evidence().ok_or(why.clone())?.path;
        let target = wanted.target.value;
        let repair = match file.as_str() {
            kubelet::CONFIG => target.fetch_kubelet_config(facts),
            kubelet::CERTIFICATE => target.renew_credentials(facts),
            _ => None,
        };
        let finding = Finding::malformed(&why);
        return Ok(match repair {
            Some(fix) => Finding { advice: None, ..finding }.fix(fix),
            None if file == kubelet::CERTIFICATE => finding.advise(wanted.table().advice.certificate_has_expired),
            None => finding,
        });
    }
    let objections = startup::objections(facts, wanted)?;
    let views = objections.iter().map(|one| View::fail(&one.why).citing([one.evidence.clone()]));
    let finding = Finding::from(View::combined(views.collect(), "the kubelet's flags and files are valid"));
    if let Some(fix) = without_removed_flags(facts, wanted, &objections) {
        return Ok(finding.fix(fix));
    }
    if let Some(by_hand) = objections.iter().find(|one| !one.is_checkpoint) {
        return Ok(finding.advise(&by_hand.advice));
    }
    let removals = objections.iter().map(|one| Change::Remove { path: one.evidence.path.clone() }).collect();
    let pins = kubelet::setting(facts, "cpu-manager-policy", "cpuManagerPolicy")
        .is_some_and(|policy| policy.value == "static");
    let hazard = (pins && containers::pods_run(facts))
        .then_some("running pods may lose their exclusive CPUs; drain the node first");
    Ok(finding.fix(
        fixes::kubelet::with_start(facts, "remove the kubelet's invalid checkpoint file", removals)
            .risking(Risk::Destructive, hazard),
    ))
}

/// Only where that is all that keeps the kubelet from starting.
fn without_removed_flags(facts: &Facts, wanted: &Wanted, objections: &[startup::Objection]) -> Option<Fix> {
    let flags: Vec<_> = objections.iter().map(|one| one.removed_flag.as_deref()).collect::<Option<_>>()?;
    let removal =
        |flag: &&str| wanted.target.value.rewrite_kubelet_flag(facts, flag, None).filter(|edits| !edits.is_empty());
    let changes = flags.iter().map(removal).collect::<Option<Vec<_>>>()?.concat();
    let summary = format!("remove {}", and_list(flags.iter().map(|flag| format!("--{flag}"))));
    (!changes.is_empty()).then(|| match kubelet::is_member(facts) {
        Ok(true) => fixes::kubelet::with_start(facts, &summary, changes),
        _ => Fix::new(summary, changes),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::kubelet::{CONFIG, FLAGS};

    fn member() -> Fixture {
        Cluster::new().joined(Fixture::ready())
    }

    #[test]
    fn each_file_that_a_crash_has_emptied_or_zeroed_is_named() {
        let config = kubelet_config("authentication: {x509: {clientCAFile: /pki/ca.crt}}");
        let member = || member().file(CONFIG, &config).file("/pki/ca.crt", &Cluster::new().ca);
        CHECK.on(member()).is(Status::Pass, "");
        let state = "/var/lib/kubelet/cpu_manager_state";
        for file in [CONFIG, "/etc/kubernetes/kubelet.conf", "/pki/client.pem", "/pki/ca.crt", state] {
            for content in ["", "\0\0\0\0"] {
                CHECK.on(member().file(file, content)).is(Status::Fail, file);
            }
            CHECK.on(member().file(file, "").remove(file).folder(file)).is(Status::Fail, file);
        }
        CHECK.on(member().file(FLAGS, "\0\0")).is(Status::Fail, FLAGS);
        CHECK.on(member().file(FLAGS, "").file(state, r#"{"policyName":"none"}"#)).is(Status::Pass, "");
    }

    #[test]
    fn a_flags_value_has_to_be_of_its_type() {
        let with =
            |flags: &str| CHECK.on(member().file("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS={flags}\n")));
        for flag in ["--max-pods=many", "--fail-swap-on=no", "--sync-frequency=15", "--kube-reserved=cpu:1"] {
            with(flag).is(Status::Fail, "the value of --");
        }
        with("--max-pods=99 --fail-swap-on=0 --sync-frequency=0 --kube-reserved=cpu=1, --node-labels=a=%H")
            .is(Status::Pass, "");
    }

    #[test]
    fn before_a_join_the_leftovers_do_not_count_and_the_patches_do() {
        CHECK.on(Fixture::ready().file(CONFIG, "")).is(Status::Pass, "");
        let patch = "/etc/nodeready/kubeadm-patches/kubeletconfiguration.yaml";
        CHECK.on(Fixture::ready().file(patch, "a: 1\n b: 2\n")).is(Status::Fail, "kubeletconfiguration.yaml:2");
    }
}

#[test]
fn a_word_that_is_no_flag_and_a_zeroed_unit_stop_the_kubelet() {
    let lines = "EnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet $KUBELET_EXTRA_ARGS";
    let with = |text: &str| CHECK.on(Fixture::ready().service("kubelet", lines).file("/etc/default/kubelet", text));
    with("# why\nKUBELET_EXTRA_ARGS=--node-ip=10.0.0.2 # vagrant\n").is(Status::Fail, "kubelet:2: systemd passes");
    with("KUBELET_EXTRA_ARGS=--fail-swap-on false\n").is(Status::Fail, "not a flag");
    with("KUBELET_EXTRA_ARGS=--node-ip 10.0.0.2 --fail-swap-on=False\n").is(Status::Pass, "");
    with("\0\0\0").is(Status::Fail, "NUL");
    CHECK.on(Fixture::ready().file("/usr/lib/systemd/system/kubelet.service", "\0\0")).is(Status::Fail, "NUL");
}

#[test]
fn flags_gates_and_values_are_judged_as_the_kubelet_of_that_version_does() {
    let flags =
        |flags: &str| CHECK.on(Fixture::ready().file("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS={flags}\n")));
    for fine in [
        "--max_pods 9 --v=2 --fail-swap-on --node-labels=node.kubernetes.io/a=b,c=",
        "--feature-gates=NodeSwap=true,Unheard=true",
        "--eviction-hard=pid.available<5%",
    ] {
        flags(fine).is(Status::Pass, "");
    }
    for (wrong, words) in [
        ("--max-pod=9", "write --max-pods"),
        ("--cloud-config=/a", "no longer has --cloud-config"),
        ("--feature-gates=EphemeralContainers=true", "no feature gate EphemeralContainers"),
        ("--feature-gates=SidecarContainers=false", "locked to true"),
        ("--node-labels=node-role.kubernetes.io/worker=", "may not give itself"),
        ("--register-with-taints=a=b", "NoSchedule"),
        ("--image-gc-high-threshold=70", "low threshold, 80"),
        ("--cpu-manager-policy=static", "no CPU is reserved"),
        ("--eviction-soft=memory.available<1Gi", "no grace period"),
        ("--enforce-node-allocatable=pods,kube-reserved", "needs kubeReservedCgroup"),
    ] {
        flags(wrong).is(Status::Fail, words).has_no_fix();
    }
    CHECK
        .with(Fixture::ready(), "kubelet-arg = ['new-in-this-one=1']\nkubernetes-version = '1.40.0'")
        .is(Status::Pass, "");
}

#[test]
fn a_checkpoint_of_another_policy_is_removed_and_an_empty_config_fetched() {
    let member = |lines: &str| Cluster::new().joined(Fixture::ready()).file(kubelet::CONFIG, &kubelet_config(lines));
    let host = member("cpuManagerPolicy: static\nreservedSystemCPUs: '0'");
    let host = host.file("/var/lib/kubelet/cpu_manager_state", r#"{"policyName":"none"}"#);
    CHECK.on(host).is(Status::Fail, "under the policy none").risks(Risk::Restart).fixed();
    CHECK.on(member("containerRuntimeEndpoint: unix:///run/dockershim.sock")).is(Status::Fail, "containerd listens at");
    let unit =
        "ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml";
    let emptied = CHECK.on(member("").service("kubelet", unit).file(kubelet::CONFIG, ""));
    assert_eq!(emptied.actions(), ["run `/usr/bin/kubeadm upgrade node phase kubelet-config`", "restart kubelet"]);
    CHECK.on(member("maxPods: many").service("kubelet", unit)).is(Status::Fail, "maxPods").has_no_fix();
}

#[test]
fn a_flag_that_the_version_has_dropped_is_removed_and_a_misspelt_one_is_not() {
    let with =
        |flags: &str| CHECK.on(Fixture::ready().file("/etc/default/kubelet", &format!("KUBELET_EXTRA_ARGS={flags}\n")));
    let host = with("--container-runtime remote --max-pods=99").is(Status::Fail, "no longer has").fixed();
    assert_eq!(host.text("/etc/default/kubelet"), "KUBELET_EXTRA_ARGS=--max-pods=99\n");
    with("--container-runtime=remote --max-pod=99").has_no_fix();
}

#[test]
fn a_kubeconfig_that_nothing_will_write_has_to_exist() {
    let with =
        |flags: &str| CHECK.on(Fixture::ready().service("kubelet", &format!("ExecStart=/usr/bin/kubelet {flags}")));
    with("--kubeconfig=/etc/k.conf").is(Status::Fail, "/etc/k.conf does not exist");
    with("--kubeconfig=/etc/k.conf --bootstrap-kubeconfig=/etc/b.conf").is(Status::Pass, "");
    with("--kubeconfig=/etc/kubernetes/kubelet.conf").is(Status::Pass, "");
}
