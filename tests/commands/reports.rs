//! What `check`, `list` and `explain` print.

use serde_json::json;

use crate::tree::{CONFIG, Tree, nodeready, run};

fn ids() -> Vec<String> {
    let list = run(&mut nodeready("list --format json")).json();
    list["checks"].as_array().unwrap().iter().map(|check| check["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_document_has_every_check_in_its_promised_shape() {
    let tree = Tree::stock();
    tree.write("etc/sysctl.d/60-cis.conf", "# hardening\nnet.ipv4.ip_forward = 0\n");
    let said = tree.run("check --format json");
    let document = said.json();
    assert_eq!(said.code, 1);
    assert_eq!(
        json!([document["schema"], document["ready"], document["changed"], document["reboot_required"]]),
        json!([1, false, false, false])
    );
    assert_eq!(document["findings"].as_array().unwrap().len(), ids().len());
    let finding = said.finding("sysctl.ip-forward");
    assert_eq!(
        json!([
            finding["status"],
            finding["now"],
            finding["after_reboot"],
            finding["caused_by"],
            finding["fix"]["risk"]
        ]),
        json!(["fail", "unknown", "fail", null, "safe"])
    );
    let evidence = &finding["evidence"][0];
    assert_eq!(
        json!([evidence["path"], evidence["line"], evidence["text"]]),
        json!(["/etc/sysctl.d/60-cis.conf", 2, "net.ipv4.ip_forward = 0"])
    );
}

#[test]
fn text_starts_with_the_root_cause_and_ends_with_what_to_type() {
    let tree = Tree::stock();
    tree.write(CONFIG, "disabled_plugins = [\"cri\"]\n");
    let text = tree.run("check").stdout;
    assert!(text.starts_with("NOT READY  this host cannot join with kubeadm: containerd's CRI plugin is"), "{text}");
    assert!(
        text.contains("   1 | disabled_plugins") && text.contains("blocks        images.registry and images.present"),
        "{text}"
    );
    assert!(text.lines().last().unwrap().starts_with("Fix it           nodeready fix --root "));
    assert!(text.lines().all(|line| line.chars().count() <= 80 || line.contains("--root")), "{text}");
}

#[test]
fn the_hosts_text_moves_no_cursor_and_shows_no_password() {
    let tree = Tree::stock();
    tree.write("etc/hostname", "a\u{1b}[2Jb\n");
    tree.write(
        CONFIG,
        "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.registry.configs.r.auth]\npassword = 'hunter2'\n",
    );
    for command in ["fix --dry-run --color always", "fix --dry-run --format json", "fix --yes -v", "history -v", "undo"]
    {
        let said = tree.run(command);
        let all = said.stdout + &said.stderr;
        assert!(!all.contains("hunter2") && !all.contains("\u{1b}[2J"), "{command}: {all}");
    }
}

#[test]
fn an_empty_tree_and_this_machine_both_get_a_report() {
    let empty = tempfile::tempdir().unwrap();
    let said = run(nodeready("check --format json --root").arg(empty.path()));
    assert_eq!((said.code, said.finding("containerd.cri")["caused_by"].clone()), (1, json!("containerd.installed")));
    // Nothing on the network is asked.
    let live = run(&mut nodeready(
        "check --format json --config /dev/null --profile k3s --skip cluster.*,images.*,net.nat,kubelet.service",
    ));
    assert_eq!(live.code, i32::from(live.json()["ready"] == false));
    assert_ne!(live.finding("cgroup.mounted")["status"], "unknown");
}

#[test]
fn the_catalogue_in_the_manual_is_current() {
    let is_current = run(&mut nodeready("list --format markdown")).stdout == include_str!("../../docs/catalogue.md");
    assert!(is_current, "run: cargo run -- list --format markdown --output docs/catalogue.md");
}

#[test]
fn every_check_is_explained_and_documented() {
    let reference = include_str!("../../docs/checks.md");
    for id in ids() {
        let said = run(&mut nodeready(&format!("explain {id}")));
        assert!(said.code == 0 && said.stdout.lines().count() > 8, "{id}");
        assert!(reference.contains(&format!("| `{id}` |")), "docs/checks.md lacks {id}");
    }
}

#[test]
fn an_upgrade_is_judged_by_what_would_break_at_that_version() {
    let tree = Tree::stock();
    tree.write("proc/1/mountinfo", "3 2 0:3 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids\n");
    assert_eq!(tree.run("check --format json").finding("cgroup.version")["status"], "pass");
    let said = tree.run("check --upgrade-to 1.35 --format json");
    let statuses = ["cgroup.version", "kubelet.installed", "containerd.sandbox-image", "host.machine-id"];
    assert_eq!(statuses.map(|id| said.finding(id)["status"].clone()), ["fail", "skip", "skip", "skip"]);
    assert_eq!(tree.run("check --upgrade-to 1.30").code, 2);
}

#[test]
fn a_sites_profile_adds_needs_and_its_reason_to_skip_is_shown() {
    let tree = Tree::stock();
    tree.write(
        "site.toml",
        "profile = 'kubespray'\nsysctls = ['vm.max_map_count>=262144']\nskip = ['host.clock: PTP, by hand']\n",
    );
    let said = run(tree.command("check --profile").arg(tree.path("site.toml")));
    for words in ["SKIP  host.clock  PTP, by hand", "kubespray turns swap off", "vm.max_map_count will be"] {
        assert!(said.stdout.contains(words), "{words}: {}", said.stdout);
    }
}

#[test]
fn a_member_is_not_told_whether_it_can_join_whichever_target_is_wanted() {
    let tree = Tree::stock();
    tree.write("etc/kubernetes/kubelet.conf", "\n");
    for (profile, start) in
        [("kubeadm", "NOT READY  this host: "), ("k3s", "NOT READY  this host is not ready for k3s")]
    {
        let text = tree.run(&format!("check --quiet --profile {profile}")).stdout;
        assert!(text.starts_with(start) && !text.contains("join"), "{text}");
    }
}
