use crate::findings::prelude::*;
use crate::targets::k3s::config;
use crate::targets::k3s::startup;

pub const CHECK: Check = Check {
    id: "kubelet.k3s-config",
    title: "k3s accepts its flags, config.yaml, its drop-ins and registries.yaml",
    scope: Scope { targets: |target| target.name == "k3s", ..Scope::EVERY_NODE },
    worst: Status::Fail,
    needs: &[],
    explain: "k3s reads /etc/rancher/k3s/config.yaml, config.yaml.d and registries.yaml at startup, and exits if one \
        of them is not valid YAML. Its service then restarts in a loop. Until the file is fixed, the checks that need \
        k3s's settings are unknown.\n\
        The usual causes are a tab, an open quote or bracket, and the backticks around a pasted code block. It also \
        exits on an unknown flag, a label such as node-role.kubernetes.io/worker, and a malformed taint or address.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if config::files_are_sound(facts).is_ok()
        && let objections @ [first, ..] = &startup::objections(facts)?[..]
    {
        let views = objections
            .iter()
            .map(|one| View::fail(format!("k3s cannot work: {}", one.why)).citing([one.evidence.clone()]));
        return Ok(Finding::from(View::combined(views.collect(), "")).advise(&first.advice));
    }
    let judged = config::files_are_sound(facts).map(|()| View::pass("k3s can read its settings").into());
    let judged = judged.map_err(|why| if why.evidence().is_some() { why.context("k3s will not start") } else { why });
    Ok(Finding::or_malformed(judged)?.advise("correct that line"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::targets::k3s::config::DROP_IN;

    #[test]
    fn only_what_k3s_refuses_fails() {
        let with = |text| CHECK.on(Fixture::ready_for_k3s().file(DROP_IN, text));
        with("\u{feff}# twice\r\nnode-name: a\r\nnode-name: b\r\n").is(Status::Pass, "");
        with("").is(Status::Pass, "");
        with("```yaml\nnode-name: a\n```\n").is(Status::Fail, "90-nodeready.yaml:1: not valid YAML");
        with("node-label: [a\nnode-name: b\n").is(Status::Fail, "not valid YAML");
    }

    #[test]
    fn so_do_registries_yaml_and_a_link_that_loops() {
        let registries =
            Fixture::ready_for_k3s().file("/etc/rancher/k3s/registries.yaml", "mirrors:\n\tdocker.io: {}\n");
        CHECK.on(registries).is(Status::Fail, "registries.yaml:2");
        CHECK.on(Fixture::ready_for_k3s().link(DROP_IN, DROP_IN)).is(Status::Fail, "90-nodeready.yaml");
    }
}

#[test]
fn a_value_of_the_wrong_shape_stops_k3s() {
    let with =
        |name: &str, text| CHECK.on(Fixture::ready_for_k3s().file(&format!("/etc/rancher/k3s/{name}.yaml"), text));
    for (name, text, words) in [
        ("registries", "mirrors:\n  docker.io:\n    endpoint: https://m\n", "endpoint must be a list"),
        ("registries", "mirrors:\n  docker.io:\n  endpoint:\n    - https://m\n", "mirrors.* must be a map"),
        ("registries", "# why\nconfigs:\n  m: {auth: dTpw}\n", "registries.yaml:2"),
        ("config", "kubelet-arg:\n  - max-pods: 200\n", "NAME=VALUE"),
        ("config", "selinux: enabled\n", "true or false"),
    ] {
        with(name, text).is(Status::Fail, words);
    }
    with("registries", "mirrors:\n  '*':\nconfigs:\n  m: {auth: {username: 1, password: 2}}\n").is(Status::Pass, "");
    with("config", "token: 12345\nselinux: 'True'\nkubelet-arg: [\n  max-pods=50\n]\n").is(Status::Pass, "");
}

#[test]
fn flags_and_values_that_k3s_exits_over_are_named() {
    let config = |text: &str| CHECK.on(Fixture::ready_for_k3s().file("/etc/rancher/k3s/config.yaml", text));
    config("node-label: [a=b]\nnode-taint: ['a=b:NoExecute']\ndisable: traefik\n").is(Status::Pass, "");
    config("node-label: [node-role.kubernetes.io/a=b]\n").is(Status::Fail, "may not give itself");
    config("server: 10.0.0.1:6443\n").is(Status::Fail, "https://");
    let flags = |flags: &str| {
        CHECK.on(Fixture::ready_for_k3s().service("k3s-agent", &format!("ExecStart=/usr/local/bin/k3s agent {flags}")))
    };
    flags("--node-name a --new-in-this-release").is(Status::Pass, "");
    flags("--disable traefik").is(Status::Fail, "a server's flag");
    flags("--node-labels a=b").is(Status::Fail, "write --node-label");
}
