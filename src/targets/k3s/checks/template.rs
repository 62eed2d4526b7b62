use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes::containerd::setting;
use crate::formats::toml_file::{self, Entry};
use crate::node::containerd::{self, Config, Edited, LoadError};
use crate::node::runtime;
use crate::plan::{Rebase, template_key};
use crate::targets::k3s::runtime::templates::{self, SOCKET, Template};
use crate::targets::k3s::runtime::{inputs, rebasing, start};
use crate::targets::k3s::{config, releases};
use crate::values::path;

/// Before these, the base left the runtimes that k3s finds on cgroupfs, and then for a month stopped k3s over them.
const SOUND_RUNTIMES: releases::Since = &[(25, 16), (26, 11), (27, 8), (28, 4)];

pub const CHECK: Check = Check {
    id: "containerd.k3s-template",
    title: "A custom containerd template extends k3s's base template, and is the one that k3s reads",
    scope: Scope { targets: |target| target.name == "k3s", ..Scope::RUNTIME },
    worst: Status::Fail,
    needs: &["kubelet.installed"],
    explain: "k3s writes containerd's config at each start, from config-v3.toml.tmpl, else config.toml.tmpl, else its \
        own template. An edit to config.toml is lost, and config.toml.tmpl is ignored if k3s reads \
        config-v3.toml.tmpl. A template that was copied whole from a guide keeps that guide's settings for good: it \
        misses the cgroup driver, CNI folder and registries that this k3s would set.\n\
        By hand: keep one template, start it with `{{ template \"base\" . }}`, and add only tables that the base \
        template does not have. Repeating one of its tables stops containerd. From 1.33.10, 1.34.6 and 1.35.3, a file \
        in config-v3.toml.d beside the template can set the keys of those tables.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    if !runtime::is_embedded(facts) {
        return Ok(Finding::skip("k3s is set to use another runtime"));
    }
    let (read, unread) = templates::find(facts)?;
    let instead = match &read {
        Some(read) => format!("{} takes precedence", path::name(&read.path)),
        None => "this k3s has containerd 1".to_owned(),
    };
    let never_read = |template: &Template| View::warn(format!("k3s never reads {}, since {instead}", template.path));
    let mut views: Vec<_> = unread.iter().map(never_read).collect();
    let own = read.as_ref().map(|template| judge(facts, template)).transpose()?;
    let fix =
        read.as_ref().filter(|_| own.as_ref().is_some_and(View::is_fault)).map(|template| rebase(facts, template));
    views.extend(own);
    views.extend(unread_drop_ins(facts)?);
    let fine = if read.is_some() { "the template extends k3s's base template" } else { "k3s uses its own template" };
    let finding = Finding::from(View::combined(views, fine));
    let advice =
        "keep one template, which starts with `{{ template \"base\" . }}` and adds only new tables; then restart k3s";
    Ok(match fix {
        Some(Ok(fix)) => finding.fix(fix),
        Some(Err(why)) => finding.advise(format!("{why}. Edit the template by hand: {advice}")),
        None => finding.advise(advice),
    })
}

fn rebase(facts: &Facts, template: &Template) -> Known<Fix> {
    let inputs = inputs::gather(facts, &Edited::new())?;
    if !inputs.runtimes.is_empty() && !inputs.has(SOUND_RUNTIMES) {
        return Err(Error::failed(
            "the base template of this k3s version configures extra runtimes wrongly, so upgrade k3s first",
        ));
    }
    let mut base = rebasing::base(facts, &inputs, template.version)?;
    let own = |base: &Rebase, text: &str| base.own_settings(text).map_err(|why| why.in_file(&template.path));
    let nvidia = (rebasing::DEFAULT_RUNTIME.to_owned(), "nvidia".into());
    let is_nvidia = |entry: &Entry| template_key(&entry.key) == nvidia.0 && entry.value == nvidia.1;
    let defaults_to_nvidia = own(&base, &template.text)?.iter().any(is_nvidia) && !base.settings.contains(&nvidia);
    base.settings.extend(defaults_to_nvidia.then_some(nvidia));
    let edit = Edit::Rebase(base.clone());
    let is_bare = own(&base, &edit.apply(&template.path, &template.text)?)?.is_empty();
    let (summary, change) = match inputs.has(releases::BASE_TEMPLATE) {
        true => ("rewrite the template to extend k3s's base template", Change::edit(&template.path, edit)),
        false if is_bare && !defaults_to_nvidia => {
            ("remove the template", Change::Remove { path: template.path.clone() })
        }
        false => {
            return Err(Error::failed("this k3s version is too old to have a base template, so upgrade k3s first"));
        }
    };
    let mut changes = vec![change];
    if defaults_to_nvidia {
        let is_found = inputs.runtimes.iter().any(|found| found.name == "nvidia");
        let default = config::nvidia_as_default(facts).filter(|_| is_found);
        changes.push(default.ok_or(Error::failed(
            "the template makes nvidia the default runtime, which this k3s version cannot do without it",
        ))?);
    }
    let hazard =
        containers::pods_run(facts).then_some("the cgroup driver may change under running pods; drain the node first");
    Ok(setting::then_restart(facts, summary, changes, false).risking(Risk::Destructive, hazard))
}

fn judge(facts: &Facts, template: &Template) -> Known<View> {
    let config = containerd::config_however_broken(facts).ok();
    if let Some(LoadError::Template { why, evidence }) = config.as_ref().and_then(|config| config.load_error.as_ref()) {
        let summary = format!("k3s cannot render the containerd template, and will not start: {why}");
        return Ok(View::fail(summary).citing([evidence.clone()]));
    }
    let Some(base_line) = template.base_line() else {
        let view = match config.is_some_and(|config| start::lacks_socket(facts, &config)) {
            true => View::fail(format!(
                "the template does not set grpc.address to {SOCKET}, where k3s waits for containerd"
            )),
            false => View::warn(
                "the custom containerd template replaces k3s's base template, so it misses the settings that this k3s \
                 version would write",
            ),
        };
        return Ok(view.citing([Evidence::new(&template.path, "has no {{ template \"base\" . }}")]));
    };
    let evidence = repeats(facts, template, config.as_deref())?;
    Ok(match evidence.is_empty() {
        true => View::pass("").citing([Evidence::at(&template.path, base_line, "{{ template \"base\" . }}")]),
        false => View::fail(
            "the template repeats a table or key of k3s's base template, so containerd cannot load its config",
        )
        .citing(evidence),
    })
}

/// The template's lines that are valid TOML by themselves, but repeat a table or key of the base.
fn repeats(facts: &Facts, template: &Template, config: Option<&Config>) -> Known<Vec<Evidence>> {
    let error = config.filter(|config| config.files.is_empty()).and_then(|config| config.load_error.as_ref());
    let Some(LoadError::Syntax { evidence: first, .. }) = error else { return Ok(Vec::new()) };
    let Ok(rendered) = templates::render(facts, template, &Edited::new())? else { return Ok(Vec::new()) };
    let lines = || rendered.text.trim_start_matches('\u{feff}').split('\n').zip(&rendered.origins);
    let part = |is_own| lines().filter(move |(_, origin)| origin.is_some() == is_own);
    if toml_file::parse(&part(true).flat_map(|(line, _)| [line, "\n"]).collect::<String>()).is_err() {
        return Ok(Vec::new());
    }
    // A table's name, or a key above every table.
    let names = |is_own| {
        let mut is_on_top = true;
        part(is_own).filter_map(move |(line, origin)| {
            let header = toml_file::header(line);
            is_on_top &= header.is_none();
            let key = line.split_once('=').filter(|_| is_on_top).map(|(key, _)| vec![key.trim().to_owned()]);
            Some((header.or(key)?, line, *origin))
        })
    };
    let stock: Vec<_> = names(false).map(|(name, ..)| name).collect();
    let repeated = names(true).filter(|(name, line, _)| stock.contains(name) && !line.trim().starts_with("[["));
    let all: Vec<_> =
        repeated.filter_map(|(_, line, origin)| Some(Evidence::at(&template.path, origin?, line))).collect();
    Ok(if all.is_empty() { vec![first.clone()] } else { all })
}

/// Each folder is imported by the base of one config version, and only in recent releases.
fn unread_drop_ins(facts: &Facts) -> Known<Vec<View>> {
    let knows_release = containerd::installation(facts)?.version.is_ok();
    let config = containerd::config_however_broken(facts).ok().filter(|config| config.load_error.is_none());
    let Some(config) = config.filter(|_| knows_release) else { return Ok(Vec::new()) };
    let warn =
        |file| View::warn(format!("containerd never reads {file}, since k3s's config does not import that folder"));
    Ok(templates::drop_ins(facts)?.into_iter().filter(|file| config.file(file).is_none()).map(warn).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks;

    const TEMPLATE: &str = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl";
    const GENERATED: &str = "/var/lib/rancher/k3s/agent/etc/containerd/config.toml";
    const BASE: &str = "{{- template \"base\" . }}\n";

    fn with(name: &str, text: &str) -> Fixture {
        Fixture::ready_for_k3s().file(&format!("/var/lib/rancher/k3s/agent/etc/containerd/{name}.toml.tmpl"), text)
    }

    #[test]
    fn it_must_build_on_the_base_without_repeating_it() {
        CHECK.on(Fixture::ready_for_k3s()).is(Status::Pass, "its own");
        CHECK.on(with("config", &format!("{BASE}[metrics]\n"))).is(Status::Pass, "extends k3s's base");
        CHECK.on(with("config", "version = 2\n")).is(Status::Warn, "replaces");
        let repeating = format!("{BASE}[{CRI}.containerd.runtimes.'runc'.options]\n");
        CHECK.on(with("config", &repeating)).is(Status::Fail, "config.toml.tmpl:2");
    }

    #[test]
    fn a_template_is_rebased_only_if_nothing_of_its_own_is_lost() {
        let guide = format!(
            "# from a guide\nversion = 2\n[{CRI}.containerd]\ndefault_runtime_name = 'nvidia'\n[metrics]\naddress = ':1338'\n"
        );
        let fixed = CHECK.on(with("config", &guide).with_gpu_stack()).risks(Risk::Restart).fixed();
        let template = fixed.text(TEMPLATE);
        assert_eq!(template, "{{ template \"base\" . }}\n# from a guide\n[metrics]\naddress = ':1338'\n");
        assert!(fixed.with_facts("", |facts| config::value(facts, "default-runtime")).is_some());
        CHECK.on(with("config", &guide)).is(Status::Warn, "nvidia the default").has_no_fix();
        let own = format!("[{CRI}]\nenable_selinux = true\n");
        CHECK.on(with("config", &own)).is(Status::Warn, "tmpl:2: this line sets enable_selinux").has_no_fix();
    }

    #[test]
    fn a_copy_of_the_generated_file_is_rebased_unless_its_pause_image_is_the_operators() {
        let copy = |registry: &str| {
            let text = format!(
                "# File generated by k3s. DO NOT EDIT.\nversion = 2\n[{CRI}]\nsandbox_image = '{registry}rancher/mirrored-pause:3.6'\n"
            );
            with("config", &text).file(GENERATED, &text)
        };
        CHECK.on(copy("")).is(Status::Warn, "replaces").fixed();
        CHECK.on(copy("m.example/")).is(Status::Warn, "this line sets sandbox_image").has_no_fix();
        let cluster = Cluster::new();
        let host = cluster.serving_k3s(copy("m.example/"), serde_json::json!({"SystemDefaultRegistry": "m.example"}));
        CHECK.with(host, &cluster.k3s_settings()).is(Status::Warn, "replaces").risks(Risk::Restart);
    }

    fn at(release: &str, host: Fixture) -> Fixture {
        host.prints("/usr/local/bin/k3s --version", &format!("k3s version v{release}+k3s1"))
    }

    #[test]
    fn an_agent_knows_from_its_last_start_whether_the_base_has_a_cni_table() {
        let flannel = "/var/lib/rancher/k3s/agent/etc/cni/net.d/10-flannel.conflist";
        let template = format!("{BASE}[{CRI}.cni]\nbin_dir = '/opt/own'\n");
        let host = || with("config", &template).file(GENERATED, "version = 2\n");
        CHECK.on(host()).is(Status::Pass, "extends k3s's base");
        CHECK.on(host().file(flannel, "{}")).is(Status::Fail, "tmpl:2");
    }

    #[test]
    fn a_drop_in_counts_only_where_the_base_imports_it() {
        let host =
            || Fixture::ready_for_k3s().file("/var/lib/rancher/k3s/agent/etc/containerd/config-v3.toml.d/a.toml", "");
        CHECK.on(at("1.34.6", host())).is(Status::Pass, "");
        CHECK.on(at("1.34.5", host())).is(Status::Warn, "never reads");
    }

    #[test]
    fn logic_that_is_not_followed_is_judged_by_what_k3s_made_of_it() {
        let config = checks::find("containerd.config").unwrap();
        let host = || with("config", &format!("{BASE}# {{{{ len .ExtraRuntimes }}}}\n"));
        config.on(host().file(GENERATED, "version = 2\n")).is(Status::Pass, "");
        config.on(host().file(GENERATED, "version = 2\n").aged(GENERATED, 60)).is(Status::Unknown, "tmpl:2");
    }

    #[test]
    fn an_agent_stops_at_a_default_runtime_that_its_release_lacks() {
        let check = checks::find("containerd.runtimes").unwrap();
        let host = || Fixture::ready_for_k3s().file("/etc/rancher/k3s/config.yaml", "default-runtime: crun");
        check.on(at("1.28.2", host())).is(Status::Fail, "this release has no default-runtime");
        check.with(at("1.28.2", host()), "role = 'control-plane'").is(Status::Pass, "");
    }

    #[test]
    fn a_snapshot_has_the_settings_that_a_template_asks_for() {
        let template = "{{ if .NonrootDevices }}[a]{{ end }}\n\
            {{ range .PrivateRegistryConfig.Configs }}{{ if and .Auth.IdentityToken .TLS.CertFile .TLS.KeyFile }}\n\
            [a]\n{{ end }}{{ end }}";
        let registries = "configs: {r: {auth: {identity_token: t}, tls: {cert_file: /c, key_file: /k}}}";
        let host = with("config", template)
            .file("/etc/rancher/k3s/config.yaml", "nonroot-devices: true")
            .file("/etc/rancher/k3s/registries.yaml", registries);
        checks::find("containerd.config").unwrap().on(host).is(Status::Fail, "tmpl:3");
    }

    #[test]
    fn healthy_hosts_have_no_error_in_k3s_own_config() {
        let settings = |text| Fixture::ready_for_k3s().file("/etc/rancher/k3s/config.yaml", text);
        for release in ["1.28.2", "1.30.14", "1.33.4", "1.33.5", "1.34.10", "1.36.3", "1.40.0"] {
            let in_a_container = Fixture::ready_for_k3s().file("/proc/1/uid_map", "0 100000 65536\n");
            let hosts = ["", "snapshotter: stargz", "snapshotter: fuse-overlayfs"].map(settings);
            for host in hosts.into_iter().chain([in_a_container]) {
                let host = at(release, host);
                for id in ["containerd.config", "containerd.cgroup-driver", "containerd.runtimes"] {
                    assert!(checks::find(id).unwrap().holds_on(&host), "{id} on {release}");
                }
            }
        }
    }

    #[test]
    fn which_one_is_read_depends_on_the_release() {
        CHECK.on(at("1.31.5", with("config-v3", BASE))).is(Status::Warn, "has containerd 1");
        CHECK.on(with("config-v3", BASE).file(TEMPLATE, BASE)).is(Status::Warn, "takes precedence");
        CHECK.with(Fixture::empty(), "profile = 'k3s'").is(Status::Unknown, "not installed");
    }
}
