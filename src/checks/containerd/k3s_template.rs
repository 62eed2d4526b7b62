use super::judging;
use super::rebasing::{self, header};
use crate::checks::kubelet::configuring;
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
    let own = read.as_ref().map(|template| judge(facts, template)).transpose()?;
    let fix =
        read.as_ref().filter(|_| own.as_ref().is_some_and(View::is_fault)).map(|template| rebase(facts, template));
    views.extend(own);
    let view = View::combined(
        views,
        if read.is_some() { "the template builds on k3s's own" } else { "k3s uses its own template" },
    );
    let advice =
        "keep one template, which starts with `{{ template \"base\" . }}` and adds only new tables; then restart k3s";
    Ok(match fix {
        Some(Ok(fix)) => Finding::from(view).fix(fix),
        Some(Err(why)) => Finding::from(view).advise(format!("{why}, so by hand: {advice}")),
        None => Finding::from(view).advise(advice),
    })
}

fn rebase(facts: &Facts, template: &Template) -> Known<Fix> {
    let rebased = rebasing::rebase(template, &facts.k3s_base(template.version)?)?;
    let (summary, change) = match facts.k3s_has(&[(25, 13), (26, 8), (27, 5), (28, 1)]) {
        true => ("have it build on k3s's own", Change::edit(&template.path, Edit::Whole(rebased.text))),
        false if rebased.is_bare && !rebased.defaults_to_nvidia => {
            ("remove it", Change::Remove { path: template.path.clone() })
        }
        false => return Err("this k3s is too old to build on: upgrade it first".to_owned()),
    };
    let mut changes = vec![change];
    if rebased.defaults_to_nvidia {
        let is_found = facts.k3s_detected_runtimes()?.iter().any(|(name, _)| name == "nvidia");
        let default = configuring::nvidia_as_k3s_default(facts).filter(|_| is_found);
        changes.push(default.ok_or("it makes nvidia the default, which this k3s cannot do by itself")?);
    }
    let hazard = facts.pods_run().then_some("the cgroup driver may change under running pods; drain the node first");
    Ok(judging::then_restart(facts, summary, changes, false).risking(Risk::Destructive, hazard))
}

fn judge(facts: &Facts, template: &Template) -> Known<View> {
    let Some(base_line) = template.base_line() else {
        let evidence = Evidence::new(&template.path, "has no {{ template \"base\" . }}");
        return Ok(
            View::warn("the template replaces k3s's own, so it misses whatever this k3s would set").citing([evidence])
        );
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
    fn a_template_is_rebased_only_if_nothing_of_its_own_is_lost() {
        let guide = format!(
            "# from a guide\nversion = 2\n[{CRI}.containerd]\ndefault_runtime_name = 'nvidia'\n[metrics]\naddress = ':1338'\n"
        );
        let fixed = CHECK.on(with("config", &guide).with_gpu_stack()).risks(Risk::Restart).fixed();
        let template = fixed.text("/var/lib/rancher/k3s/agent/etc/containerd/config.toml.tmpl");
        assert_eq!(template, "{{ template \"base\" . }}\n# from a guide\n[metrics]\naddress = ':1338'\n");
        assert!(fixed.with_facts("", |facts| facts.k3s_value("default-runtime")).is_some());
        CHECK.on(with("config", &guide)).is(Status::Warn, "nvidia the default").has_no_fix();
        CHECK
            .on(with("config", &format!("[{CRI}]\nenable_selinux = true\n")))
            .is(Status::Warn, "tmpl:2 would be lost")
            .has_no_fix();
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
