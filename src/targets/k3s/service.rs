//! The service that k3s's install.sh makes: its name, and the flags and variables with which it starts k3s.

use std::sync::Arc;

use crate::excerpt::K3S_SHORT_FLAGS;
use crate::facts::Facts;
use crate::facts::env_file::{self, Variable};
use crate::facts::services::{self, Init};
use crate::facts::unit::{self, Word};
use crate::formats::shell::{self, Variables};
use crate::node::kubelet;
use crate::settings::Role;
use crate::values::path;

// These tables follow k3s's pkg/cli/cmds.
const RENAMED_VARIABLES: &[(&str, &str)] = &[("server", "K3S_URL"), ("config", "K3S_CONFIG_FILE")];
/// No other key has a variable of its own name.
const KEYS_WITH_VARIABLES: &str = "agent-http-proxy-allowed agent-token agent-token-file cluster-init data-dir \
    datastore-endpoint debug lb-server-port node-name resolv-conf selinux supervisor-port system-default-registry \
    token token-file vpn-auth vpn-auth-file";

#[derive(Default)]
pub(super) struct Start {
    pub words: Vec<Word>,
    variables: Vec<Variable>,
}

impl Start {
    /// Go's flag package takes one dash or two, before the long name or the short.
    pub fn flags(&self, key: &str) -> Vec<Word> {
        let short = K3S_SHORT_FLAGS.iter().find(|(long, _)| *long == key).map(|(_, short)| *short);
        let respelt = |word: &Word| {
            let flag = word.text.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
            let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
            let text = if name == key || Some(name) == short { format!("--{key}{value}") } else { word.text.clone() };
            Word { text, evidence: word.evidence.clone() }
        };
        unit::flags(&self.words.iter().map(respelt).collect::<Vec<_>>(), &format!("--{key}"))
    }

    pub fn variable(&self, key: &str) -> Option<&Variable> {
        let renamed = RENAMED_VARIABLES.iter().find(|(own, _)| *own == key).map(|(_, name)| (*name).to_owned());
        let has_one = KEYS_WITH_VARIABLES.split(' ').any(|own| own == key);
        let name = renamed.or(has_one.then(|| format!("K3S_{}", key.to_uppercase().replace('-', "_"))))?;
        self.variables.iter().rfind(|variable| variable.name == name).filter(|variable| !variable.value.is_empty())
    }

    fn role(&self) -> Option<Role> {
        self.words.iter().find_map(|word| match word.text.as_str() {
            "agent" => Some(Role::Worker),
            "server" => Some(Role::ControlPlane),
            _ => None,
        })
    }
}

/// What k3s's service starts it as. The service's name does not tell.
pub fn role(facts: &Facts) -> Option<Role> {
    start(facts).role()
}

pub fn find(facts: &Facts) -> String {
    let usual: &[&str] = if facts.settings.role == Role::Worker { &["k3s-agent", "k3s"] } else { &["k3s"] };
    // INSTALL_K3S_NAME makes it k3s-NAME.
    let named = || {
        let pattern = if services::init(facts) == Init::OpenRc {
            "/etc/init.d/k3s-*"
        } else {
            "/etc/systemd/system/k3s-*.service"
        };
        let files = facts.glob(pattern).unwrap_or_default();
        let mut names = files.iter().map(|file| path::name(file).trim_end_matches(".service").to_owned());
        names.find(|name| {
            let start = start_of(facts, name);
            start.words.first().is_some_and(|program| path::name(&program.text) == "k3s")
                && start.role().is_some_and(|role| facts.settings.role == Role::Worker || role == Role::ControlPlane)
        })
    };
    let present = usual.iter().find(|name| matches!(services::definition(facts, name), Ok(Some(_))));
    present.map(ToString::to_string).or_else(named).unwrap_or(usual[0].to_owned())
}

pub(super) fn start(facts: &Facts) -> Arc<Start> {
    facts.remember("k3s start", || Arc::new(start_of(facts, &kubelet::service(facts))))
}

fn start_of(facts: &Facts, service: &str) -> Start {
    if services::init(facts) == Init::OpenRc {
        return start_under_openrc(facts, service);
    }
    let Ok(Some(unit)) = unit::find(facts, &format!("{service}.service")) else { return Start::default() };
    let words = unit::command_line(facts, &unit).unwrap_or_default();
    Start { words, variables: unit::environment(facts, &unit).unwrap_or_default() }
}

fn start_under_openrc(facts: &Facts, service: &str) -> Start {
    let directives = |text: &str| shell::read(text, &Variables::default()).map(|script| script.directives);
    let assignments =
        |file: &str| env_file::read_by(facts, file, |text| directives(text).unwrap_or_default()).unwrap_or_default();
    let script = assignments(&format!("/etc/init.d/{service}"));
    // The files that the script sources could set any variable, but are not meant for these.
    let assigned =
        |name| script.iter().rfind(|own| own.name == name && own.evidence.text.trim_start().starts_with(name));
    let lines = ["command", "command_args"].into_iter().filter_map(assigned);
    let words = lines.flat_map(|line| {
        let words = shlex::split(&line.value).unwrap_or_default();
        words.into_iter().map(|text| Word { text, evidence: line.evidence.clone() })
    });
    let files = ["/etc/environment".to_owned(), format!("/etc/rancher/k3s/{service}.env")];
    Start { words: words.collect(), variables: files.iter().flat_map(|file| assignments(file)).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::Fixture;
    use crate::targets::k3s::config;

    #[test]
    fn each_spelling_of_a_flag_counts_and_only_the_variables_that_k3s_has() {
        let lines = "ExecStart=/usr/local/bin/k3s agent -d /data -node-name=a -s=https://b\n\
            Environment=K3S_DOCKER=true K3S_SELINUX=1";
        Fixture::ready_for_k3s().service("k3s-agent", lines).also_in_a_snapshot("", |facts| {
            let values = ["data-dir", "node-name", "server"].map(|key| config::value(facts, key).unwrap());
            assert_eq!(values, ["/data", "a", "https://b"]);
            assert_eq!(["docker", "selinux"].map(|key| config::switch(facts, key)), [false, true]);
        });
    }

    #[test]
    fn a_service_of_another_name_is_found() {
        let host = Fixture::ready_for_k3s()
            .remove("/usr/lib/systemd/system/k3s-agent.service")
            .file("/etc/systemd/system/k3s-backup.service", "[Service]\nExecStart=/usr/bin/backup server\n")
            .file("/etc/systemd/system/k3s-edge.service", "[Service]\nExecStart=/usr/local/bin/k3s server\n");
        host.also_in_a_snapshot("", |facts| {
            assert_eq!((&*kubelet::service(facts), role(facts)), ("k3s-edge", Some(Role::ControlPlane)))
        });
    }

    #[test]
    fn openrcs_script_and_variables_are_read() {
        let script = "#!/sbin/openrc-run\n\ndepend() {\n    want cgroups\n}\n\ncommand=\"/usr/local/bin/k3s\"\n\
            command_args=\"agent \\\n\t'--data-dir' \\\n\t'/data' \\\n    >>/var/log/k3s-agent.log 2>&1\"\n\n\
            set -o allexport\nif [ -f /etc/environment ]; then . /etc/environment; fi\nset +o allexport\n";
        let host = Fixture::ready_for_k3s()
            .on_openrc()
            .file("/etc/init.d/k3s-agent", script)
            .file("/etc/rancher/k3s/k3s-agent.env", "K3S_URL='https://a:6443'\n");
        let read = host.also_in_a_snapshot("", |facts| (super::super::data_dir(facts), config::value(facts, "server")));
        assert_eq!(read, ("/data".into(), Some("https://a:6443".into())));
    }
}
