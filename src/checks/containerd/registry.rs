use crate::findings::prelude::*;
use crate::fixes::containerd::registry::{ca_file, origins};
use crate::fixes::containerd::{edits, setting};
use crate::host::http::basic;
use crate::node::registry::endpoints::Asked;
use crate::node::registry::{self, CERTS_D, Endpoint};
use crate::node::{containerd, runtime};
use crate::plan::{Scalar, TomlEdit};

pub const CHECK: Check = Check {
    id: "containerd.registry",
    title: "The mirrors, CAs and credentials that you asked for are in effect",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.config"],
    explain: "containerd reads a registry's mirrors, CA and headers from a hosts.toml, but only once `config_path` names the \
        folder, which up to 2.1 it does not by default. When a mirror fails, containerd falls back to the registry itself \
        and reports that one's error. k3s takes the same from registries.yaml, which it reads only when it starts.\n\
        By hand: set `config_path = \"/etc/containerd/certs.d\"`, restart containerd, and write REGISTRY/hosts.toml \
        there. Ask for these with --registry-mirror, --registry-ca and --registry-auth.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let registries = &facts.settings.registries;
    let mut names: Vec<&str> =
        registries.mirrors.iter().map(|(registry, _)| &**registry).chain(registries.hosts()).collect();
    names.sort_unstable();
    names.dedup();
    if names.is_empty() {
        return Ok(Finding::skip("no mirror, CA or login is asked for"));
    }
    if !runtime::is_embedded(facts) {
        containerd::config(facts)?;
    }
    let (mut views, mut asked) = (Vec::new(), Vec::new());
    for registry in names {
        let (mut endpoints, configured) =
            (registry::asked_endpoints(facts, registry)?, registry::configured_endpoints(facts, registry)?);
        endpoints.pop_if(|own| own.ca.is_none() && own.login.is_none());
        let lacks = endpoints.iter().filter_map(|endpoint| lacking(facts, registry, endpoint, &configured));
        views.extend(lacks.map(|what| View::fail(format!("pulls from {registry} are not configured with {what}"))));
        asked.push((registry, endpoints));
    }
    let finding = Finding::from(View::combined(views, "the mirrors, CAs and logins are in effect"));
    let cas = asked
        .iter()
        .flat_map(|(_, endpoints)| endpoints)
        .filter_map(|endpoint| Some(Change::edit(ca_file(endpoint), Edit::Whole(Grammar::Pem, endpoint.ca.clone()?))))
        .map(|change| change.carrying([Origin::Setting("registry-ca")]));
    let configure = match runtime::embedded(facts) {
        Some(embedded) => embedded.configure_registries,
        None => for_containerd,
    };
    Ok(match configure(facts, &asked) {
        Ok(mut fix) => {
            fix.changes.extend(cas);
            finding.fix(fix)
        }
        Err(advice) => finding.advise(advice),
    })
}

fn lacking(facts: &Facts, registry: &str, asked: &Endpoint, configured: &[Endpoint]) -> Option<String> {
    let host = asked.host();
    let bare = Endpoint::default();
    // A snapshot has the paths hidden, and a flag has not.
    let api = |endpoint: &Endpoint| crate::values::url::hide_paths(&endpoint.api());
    let own = match configured.iter().find(|own| api(own) == api(asked)) {
        Some(own) => own,
        None if host == registry && asked.ca.is_some() => &bare,
        None => return Some(format!("the address {host}")),
    };
    let has_ca = asked.ca.as_ref().is_none_or(|pem| own.ca.as_ref().is_some_and(|own| own.contains(pem.trim())));
    let has_login = registry::has_login(facts, asked, own);
    (!has_ca).then(|| format!("the CA of {host}")).or((!has_login).then(|| format!("the login for {host}")))
}

fn for_containerd(facts: &Facts, asked: &Asked) -> Result<Fix, String> {
    let config = containerd::config(facts)?;
    let is_old_style = |key: &[String]| {
        key.len() > 2
            && (key[1] == "mirrors" || config.rules.major < 2 && key.get(3).is_some_and(|part| part == "tls"))
            && key[0] == "registry"
    };
    if let Some(old) = config.all_in_effect().find(|entry| is_old_style(&entry.key)) {
        let place = old.entry.evidence.place();
        return Err(format!(
            "add the mirrors, CAs and logins next to {place}, or move those older settings to hosts.toml files first"
        ));
    }
    let folder = registry::hosts_folders(facts).into_iter().next().unwrap_or(CERTS_D.to_owned());
    let mut changes = Vec::new();
    for (registry, endpoints) in asked {
        if let Some(hidden) = registry::hidden_by_a_hosts_file(facts, registry)?.filter(|_| !endpoints.is_empty()) {
            return Err(format!(
                "write a hosts.toml for {registry} by hand: a new file would override the settings \
                that it gets from {hidden}"
            ));
        }
        let own_file = registry::hosts_file(facts, registry).filter(|file| !file.contains("/_default/"));
        let file = own_file.unwrap_or(format!("{folder}/{registry}/hosts.toml"));
        for endpoint in endpoints {
            let edit = |edit: TomlEdit| Change::edit(&file, edit).carrying(origins(registry, endpoint));
            let key = |key: &[&str]| edits::key(&[&["host", endpoint.url.as_str()], key].concat());
            let set = |own: &[&str], value| edit(TomlEdit::Set { key: key(own), value });
            let value = Scalar::List(vec!["pull".into(), "resolve".into()]);
            changes.push(edit(TomlEdit::Initial { key: key(&["capabilities"]), value }));
            changes.extend(endpoint.overrides_path.then(|| set(&["override_path"], Scalar::Flag(true))));
            let trust = TomlEdit::Include { key: key(&["ca"]), item: ca_file(endpoint) };
            changes.extend(endpoint.ca.as_ref().map(|_| edit(trust)));
            let header = endpoint.login.as_ref().map(|login| Scalar::Text(basic(login).expose().to_owned()));
            changes.extend(header.map(|header| set(&["header", "Authorization"], header)));
        }
    }
    let write = Fix::new(format!("write the registry settings under {folder}"), changes);
    let key = edits::key(&["registry", "config_path"]);
    if !registry::hosts_folders(facts).is_empty() {
        return Ok(write);
    }
    let set_path = edits::set(&config, &key, Scalar::Text(folder));
    Ok(write.and(setting::then_restart(facts, "set containerd's config_path to that directory", set_path, false)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ASKED: &str = "registry-mirror = 'registry.k8s.io=https://m.example:5000'\n\
        registry-ca = 'm.example:5000=/ca.pem'\nregistry-auth = 'm.example:5000=/login'";

    fn with_files(host: Fixture) -> Fixture {
        host.file("/ca.pem", &Cluster::new().ca).file("/login", "puller:p\"a:ss\r\n")
    }

    fn mode(host: &Fixture, path: &str) -> Option<u32> {
        if let Ok(crate::host::Node::File(content)) = host.host().node(path) { content.mode } else { None }
    }

    #[test]
    fn containerd_gets_a_private_hosts_file_and_is_pointed_at_it() {
        CHECK.on(Fixture::ready()).is(Status::Skip, "no mirror");
        for release in ["1.6.20", "1.7.24", "2.2.3"] {
            let host = with_files(Fixture::ready().containerd(release));
            let host = CHECK.with(host, ASKED).is(Status::Fail, "m.example:5000").risks(Risk::Restart).fixed();
            assert_eq!(mode(&host, "/etc/containerd/certs.d/registry.k8s.io/hosts.toml"), Some(0o600));
            let new_login = host.file("/login", "puller:new");
            CHECK.with(new_login, ASKED).is(Status::Fail, "the login for").risks(Risk::Safe).fixed();
        }
    }

    #[test]
    fn a_mirror_that_is_there_keeps_its_cas_and_capabilities() {
        let file = format!("{CERTS_D}/registry.k8s.io/hosts.toml");
        let own = "[host.'https://m.example:5000']\ncapabilities = ['pull', 'push']\nca = 'own.pem'\n";
        let new = CHECK.with(with_files(Fixture::ready()).file(&file, own), ASKED).fixed().text(&file);
        assert!(new.contains("['pull', 'push']") && new.contains("[\"own.pem\", \"/etc/nodeready/"), "{new}");
    }

    #[test]
    fn older_mirror_settings_are_honoured_and_not_broken() {
        let mirror = format!("[{CRI}.registry.mirrors.'docker.io']\nendpoint = ['https://hub.example']\n");
        let old = || with_files(Fixture::ready()).append(CONTAINERD_CONFIG, &mirror);
        CHECK.with(old(), "registry-mirror = 'docker.io=https://hub.example/'").is(Status::Pass, "");
        CHECK.with(old(), ASKED).is(Status::Fail, "older settings").has_no_fix();
    }

    #[test]
    fn no_hosts_file_is_written_that_hides_what_works() {
        let config = format!("[{CRI}.registry]\nconfig_path = '{CERTS_D}:/etc/docker/certs.d'\n");
        let with = |file: &str| {
            with_files(Fixture::ready()).append(CONTAINERD_CONFIG, &config).file(&format!("{CERTS_D}/{file}"), "")
        };
        for file in ["registry.k8s.io/ca.crt", "_default/hosts.toml"] {
            CHECK.with(with(file), ASKED).is(Status::Fail, "a new file would override").has_no_fix();
        }
        let fixed = CHECK.with(with("docker.io/ca.crt"), ASKED).risks(Risk::Safe).fixed();
        assert!(fixed.text(CONTAINERD_CONFIG).contains(":/etc/docker/certs.d"));
    }

    #[test]
    fn the_transfer_service_does_not_read_the_default_list() {
        let host = |config: &str| {
            Fixture::ready()
                .containerd("2.2.3")
                .file(CONTAINERD_CONFIG, &format!("version = 3\n[plugins.'io.containerd.cri.v1.images']\n{config}"))
                .file(&format!("{CERTS_D}/docker.io/hosts.toml"), "[host.'https://hub.example']\n")
        };
        let asked = "registry-mirror = 'docker.io=https://hub.example'";
        CHECK.with(host(""), asked).is(Status::Fail, "hub.example").fixed();
        CHECK.with(host("use_local_image_pull = true"), asked).is(Status::Pass, "");
    }

    #[test]
    fn a_mirror_with_a_path_is_given_to_k3s_as_the_root_of_its_api() {
        let asked = "registry-mirror = 'docker.io=https://m.example/repository/hub'";
        let host = CHECK.with(Fixture::ready_for_k3s(), asked).fixed();
        assert!(host.text("/etc/rancher/k3s/registries.yaml").contains("/repository/hub/v2"));
    }

    #[test]
    fn k3s_gets_a_registries_file_unless_it_has_one() {
        let host = CHECK.with(with_files(Fixture::ready_for_k3s()), ASKED).is(Status::Fail, "").fixed();
        assert_eq!(mode(&host, "/etc/rancher/k3s/registries.yaml"), Some(0o600));
        let has_one = with_files(Fixture::ready_for_k3s()).file("/etc/rancher/k3s/registries.yaml", "mirrors: {}");
        CHECK.with(has_one, ASKED).is(Status::Fail, "nodeready did not write").has_no_fix();
        CHECK.with(Fixture::ready_for_k3s(), ASKED).is(Status::Unknown, "/ca.pem");
    }
}

#[test]
fn a_login_in_a_mirrors_address_is_refused_without_being_repeated() {
    let refused = crate::settings::Settings::from_toml("registry-mirror = 'docker.io=https://bob:SECRET@m.example'");
    let said = refused.map(drop).unwrap_err().to_string();
    assert!(said.contains("registry-auth") && !said.contains("SECRET"), "{said}");
}
