use crate::checks::prelude::*;
use crate::facts::k3s::Template;
use crate::values::{path, text};

pub const CHECK: Check = Check {
    id: "containerd.k3s-template",
    title: "A custom containerd template builds on base, and is the one that k3s reads",
    targets: K3S,
    needs: &["kubelet.installed"],
    explain: "k3s writes containerd's config at each start, from config-v3.toml.tmpl, else config.toml.tmpl, else its own \
        template. An edit to config.toml is lost, and a template beside a newer one is never read. A template that was \
        copied whole from a guide freezes that day's settings: it lacks the cgroup driver, CNI folder and registries \
        that this k3s would set.\n\
        By hand: keep one template, start it with `{{ template \"base\" . }}`, and add only tables that the base lacks. \
        Repeating one of its tables stops containerd.",
    run,
};

fn run(facts: &Facts, _: &Wanted) -> Known<Finding> {
    if !facts.has_embedded_runtime() {
        return Ok(Finding::skip("k3s is set to use another runtime"));
    }
    let (read, unread) = facts.k3s_templates()?;
    let instead = read
        .as_ref()
        .map_or("this k3s has containerd 1".to_owned(), |read| format!("{} lies beside it", path::name(&read.path)));
    let mut views: Vec<_> = unread
        .iter()
        .map(|template| View::warn(format!("k3s never reads {}, since {instead}", template.path)))
        .collect();
    views.extend(read.as_ref().map(|template| judge(facts, template)).transpose()?);
    let view = View::combined(
        views,
        if read.is_some() { "the template builds on k3s's own" } else { "k3s uses its own template" },
    );
    Ok(Finding::from(view).advise(
        "keep one template, which starts with `{{ template \"base\" . }}` and adds only new tables; then restart k3s",
    ))
}

fn judge(facts: &Facts, template: &Template) -> Known<View> {
    let Some(base_line) = template.base_line() else {
        let evidence = Evidence::new(&template.path, "has no {{ template \"base\" . }}");
        return Ok(
            View::warn("the template replaces k3s's own, so it misses whatever this k3s would set").citing([evidence])
        );
    };
    let header = |line: &str| {
        line.trim()
            .starts_with('[')
            .then(|| line.split('#').next().unwrap_or_default().replace(['"', '\'', ' ', '\t'], ""))
    };
    let stock: Vec<_> = facts.k3s_base(template.version)?.lines().filter_map(header).collect();
    let repeats =
        text::numbered(&template.text).filter(|(_, line)| header(line).is_some_and(|header| stock.contains(&header)));
    let evidence: Vec<_> = repeats.map(|(number, line)| Evidence::at(&template.path, number, line)).collect();
    Ok(match evidence.is_empty() {
        true => View::pass("").citing([Evidence::at(&template.path, base_line, "{{ template \"base\" . }}")]),
        false => View::fail("the template repeats a table of the base, so containerd cannot load its config")
            .citing(evidence),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;

    const BASE: &str = "{{- template \"base\" . }}\n";

    fn with(name: &str, text: &str) -> Fixture {
        Fixture::ready_for_k3s().file(&format!("/var/lib/rancher/k3s/agent/etc/containerd/{name}.toml.tmpl"), text)
    }

    #[test]
    fn it_must_build_on_the_base_without_repeating_it() {
        CHECK.on(Fixture::ready_for_k3s()).is(Status::Pass, "its own");
        CHECK.on(with("config", &format!("{BASE}[metrics]\n"))).is(Status::Pass, "builds on");
        CHECK.on(with("config", "version = 2\n")).is(Status::Warn, "replaces");
        CHECK
            .on(with("config", &format!("{BASE}[{CRI}.containerd.runtimes.'runc'.options]\n")))
            .is(Status::Fail, "config.toml.tmpl:2");
    }

    #[test]
    fn which_one_is_read_depends_on_the_release() {
        let old = with("config-v3", BASE).prints("/usr/local/bin/k3s --version", "k3s version v1.31.5+k3s1");
        CHECK.on(old).is(Status::Warn, "has containerd 1");
        CHECK
            .on(with("config-v3", BASE).file("/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl", BASE))
            .is(Status::Warn, "lies beside it");
        CHECK.with(Fixture::empty(), "profile = 'k3s'").is(Status::Unknown, "not installed");
    }
}
