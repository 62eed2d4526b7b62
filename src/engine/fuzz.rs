//! Every parser of host files and answers at once: whole hosts are mutated, checked, and their fixes planned.
//!
//! `FUZZ_ROUNDS` makes it long, and `FUZZ_SEED` different. `FUZZ_TREES` names a folder of further hosts to start from.

use super::{Consent, Engine};
use crate::facts::fixture::*;
use crate::host::operator;
use crate::settings::Settings;

const SPLICES: &[&str] = &[
    "\n",
    "\r\n",
    " ",
    "\t",
    "\"",
    "'",
    "\\",
    "\\\n",
    "=",
    ":",
    ",",
    ".",
    "/",
    "-",
    "#",
    "*",
    "$",
    "${",
    "%",
    "[",
    "]",
    "{",
    "}",
    "{{",
    "}}",
    "<",
    ">",
    "\0",
    "é",
    "\u{feff}",
    "𝄞",
    "0",
    "-1",
    "4294967296",
    "18446744073709551615",
    "..",
];
const PROFILES: &[&str] = &["", "profile = 'k3s,flannel'", "profile = 'kubeadm,gpu,guardrails,calico'"];

fn hosts() -> Vec<Fixture> {
    let firewalled = Fixture::spotless()
        .networked()
        .service("firewalld", "ExecStart=/usr/sbin/firewalld")
        .file("/etc/firewalld/zones/public.xml", "<zone><service name=\"ssh\"/><port port=\"1-9\" protocol=\"tcp\"/></zone>")
        .service("nftables", "ExecStart=/usr/sbin/nft -f /etc/nftables.conf")
        .file("/etc/nftables.conf", "table inet f {\n chain i {\n type filter hook input priority 0; policy drop;\n tcp dport { 22, 80-90 } accept\n }\n}\n");
    let templated = Fixture::ready_for_k3s()
        .file(
            "/var/lib/rancher/k3s/agent/etc/containerd/config-v3.toml.tmpl",
            "{{ template \"base\" . }}\n{{- if .A }}\n[a]\n{{end}}\n",
        )
        .file("/etc/rancher/k3s/config.yaml", "node-ip: 10.0.0.2\nkubelet-arg+:\n- a=b\n")
        .file("/etc/rancher/k3s/registries.yaml", "mirrors:\n  docker.io:\n    endpoint: [\"https://m.example\"]\n");
    let mut hosts = vec![
        firewalled,
        templated,
        Fixture::ready_on_v1().on_grub("cgroup_disable=pids").mounted("/var", "xfs", "noexec"),
        Fixture::gpu_node().toolkit("1.17.8").cri_runs(false),
        Cluster::new().joined(Fixture::spotless().networked().running_a_pod()),
    ];
    hosts.extend(operator::variable("FUZZ_TREES").iter().flat_map(|folder| Fixture::copies_of(folder)));
    hosts
}

fn mutated(text: &str, chance: &mut fastrand::Rng) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for _ in 0..chance.usize(0..4) * (1 + text.len() / 400).min(20) {
        let start = chance.usize(..=text.len());
        let end = (start + chance.usize(..12)).min(text.len());
        let (range, new): (_, Vec<_>) = match chance.u8(..8) {
            0 => (start..end, Vec::new()),
            1 if chance.bool() => (start..text.len(), Vec::new()),
            2 => (chance.usize(..=start)..start, text[start..end].to_vec()),
            3 => (start..start, text[start..end].repeat(chance.usize(..40))),
            kind => {
                (start..if kind == 4 { end } else { start }, SPLICES[chance.usize(..SPLICES.len())].chars().collect())
            }
        };
        text.splice(range, new);
    }
    text.into_iter().collect()
}

#[test]
fn no_mutation_of_a_host_makes_a_check_or_a_plan_panic() {
    let number = |name| operator::variable(name).map(|text| text.parse::<u64>().unwrap());
    let (first, mut hosts) = (number("FUZZ_SEED").unwrap_or(0), hosts());
    let originals: Vec<_> = hosts.iter().map(Fixture::texts).collect();
    for seed in first..first + number("FUZZ_ROUNDS").unwrap_or(30) {
        let (mut chance, at) = (fastrand::Rng::with_seed(seed), seed as usize % hosts.len());
        let share = chance.f32();
        hosts[at].rewrite(&originals[at], |text| {
            if chance.f32() < share { mutated(text, &mut chance) } else { text.to_owned() }
        });
        let settings = Settings::from_toml(PROFILES[chance.usize(..PROFILES.len())]).unwrap();
        let preview =
            Engine::new(hosts[at].host(), &settings).unwrap().preview(&Consent::new(&settings, true).unwrap());
        for one in preview.findings {
            assert_ne!(one.finding.summary(), super::assess::BUG, "{} with FUZZ_SEED={seed}", one.check.id);
        }
    }
}
