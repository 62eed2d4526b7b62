use crate::checks::prelude::*;

pub const CHECK: Check = Check {
    id: "containerd.installed",
    title: "containerd and runc are installed, at versions that this Kubernetes accepts",
    targets: KUBEADM,
    needs: &[],
    explain: "The kubelet starts containers through containerd, which starts them through a shim and runc. Since 1.26 the \
        kubelet speaks only CRI v1, which needs containerd 1.6; older ones answer \"unknown service runtime.v1\". \
        Upstream plans to require containerd 2 from Kubernetes 1.38.\n\
        By hand: install the distribution's containerd and runc packages, or containerd.io from Docker's repository.",
    run,
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    // An unreadable unit leaves it open where containerd is.
    facts.unit("containerd.service")?;
    let installation = match facts.containerd() {
        Ok(installation) => installation,
        Err(why) => return Ok(Finding::from(View::fail(why)).advise("install the containerd and runc packages")),
    };
    let program = &installation.program;
    let mut views = vec![match &installation.version {
        Ok(version) => {
            let view = match version.series() {
                (1, ..6) if wanted.version_is_at_least(1, 26) => {
                    View::fail(format!("containerd {version} is too old: the kubelet needs 1.6 or later"))
                }
                (..2, _) if wanted.version.is_some() && wanted.version_is_at_least(1, 38) => {
                    View::warn(format!("containerd {version} may be too old: Kubernetes 1.38 is planned to need 2.0"))
                }
                _ => View::pass(""),
            };
            view.citing([Evidence::new(program, format!("is version {version}"))])
        }
        Err(why) if facts.is_live() => View::fail(format!("containerd does not run: {why}")),
        Err(_) => View::pass("").citing([Evidence::new(program, "is installed, at a version that no package gives")]),
    }];
    // A host whose default handler is crun or Kata has no need of runc.
    let uses_runc = facts.containerd_config().map_or(true, |config| {
        let handler = config.settings.handler(&config.settings.default_handler.value);
        handler.is_none_or(|handler| handler.is_runc_based() && handler.binary_name.is_none())
    });
    if uses_runc && facts.program_in("runc", &installation.search_path).is_none() {
        views.push(View::fail("runc is not installed"));
    }
    Ok(Finding::from(View::combined(views, "containerd is installed"))
        .advise("install current containerd and runc packages"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;

    #[test]
    fn it_must_be_there_and_new_enough() {
        CHECK.on(Fixture::ready()).is(Status::Pass, "1.7.24");
        CHECK.on(Fixture::ready().containerd("1.4.13")).is(Status::Fail, "too old");
        CHECK.with(Fixture::ready(), "kubernetes-version = '1.38'").is(Status::Warn, "2.0");
        CHECK.on(Fixture::ready().remove("/usr/bin/containerd")).is(Status::Fail, "not installed");
        CHECK
            .on(Fixture::ready().service("containerd", "ExecStart=/usr/local/bin/containerd"))
            .is(Status::Fail, "which its unit starts");
    }

    #[test]
    fn runc_is_needed_only_where_it_is_used() {
        CHECK.on(Fixture::ready().remove("/usr/bin/runc")).is(Status::Fail, "runc is not installed");
        CHECK
            .on(Fixture::ready().remove("/usr/bin/runc").append(CONTAINERD_CONFIG, "BinaryName = 'crun'\n"))
            .is(Status::Pass, "");
    }
}
