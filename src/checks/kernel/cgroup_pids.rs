use crate::facts::cgroups::{self, Controller};
use crate::facts::kernel::{self, Built};
use crate::findings::prelude::*;
use crate::fixes::boot;

const SYMBOL: &str = "CGROUP_PIDS";

pub const CHECK: Check = Check {
    id: "kernel.cgroup-pids",
    title: "The kernel is built with the pids controller",
    scope: Scope::PODS,
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet needs CONFIG_CGROUP_PIDS, which no module or argument can add. The version is no guide: \
        vendors have backported it to 3.10, and small boards ship new kernels without it. So the running kernel is asked \
        first, and its config file second.\n\
        By hand: install and boot your distribution's standard kernel, or rebuild yours with CONFIG_CGROUP_PIDS=y.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let has_it = |evidence| Ok(View::pass("the kernel has the pids controller").citing(evidence).into());
    let rows = cgroups::rows(facts)?;
    if let Some(row) = rows.iter().find(|row| row.name == "pids") {
        return has_it(vec![row.evidence.clone()]);
    }
    if let Ok((Controller::Usable, evidence)) = cgroups::controller(facts, "pids") {
        return has_it(evidence);
    }
    let evidence = match kernel::build_config(facts) {
        Ok(config) if config.built(SYMBOL) != Built::Not => return has_it(vec![config.evidence(SYMBOL)]),
        Ok(config) => config.evidence(SYMBOL),
        Err(why) if rows.is_empty() => return Err(why),
        Err(_) => Evidence::new("/proc/cgroups", "pids is not listed"),
    };
    let is_better = |release: &String| {
        kernel::build_config_of(facts, release).is_ok_and(|config| config.built(SYMBOL) != Built::Not)
    };
    let finding = Finding::from(View::fail(format!("the kernel is built without CONFIG_{SYMBOL}")).citing([evidence]));
    if let Some(next) = kernel::boot::next(facts).ok().and_then(|boot| boot.next.release).filter(is_better) {
        let later = View::pass(format!("the next boot uses kernel {next}, which has the pids controller"));
        return Ok(Finding { after_reboot: Some(later), ..finding }.awaiting_reboot());
    }
    Ok(match kernel::installed(facts).into_iter().rfind(is_better) {
        Some(release) => match boot::default_kernel(facts, &release) {
            Ok(fix) => finding.fix(fix),
            Err(why) => {
                finding.advise(format!("boot the installed kernel {release}, which has the pids controller; {why}"))
            }
        },
        None => {
            finding.advise("install and boot a kernel that has CONFIG_CGROUP_PIDS=y, such as the distribution's own")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without() -> Fixture {
        let host = Fixture::ready_on_v1().drop_lines(KERNEL_CONFIG, "PIDS");
        host.drop_lines("/proc/cgroups", "pids").drop_lines(MOUNTS, "pids")
    }

    #[test]
    fn the_running_kernel_outranks_its_config_file() {
        CHECK.on(Fixture::ready().drop_lines(KERNEL_CONFIG, "PIDS")).is(Status::Pass, "/proc/cgroups");
        CHECK.on(without().remove(KERNEL_CONFIG)).is(Status::Fail, "pids is not listed");
        CHECK.on(Fixture::empty()).is(Status::Unknown, "no kernel");
    }

    #[test]
    fn an_installed_kernel_that_has_it_is_named() {
        let host = without()
            .file("/lib/modules/6.1.0/modules.dep", "")
            .file("/boot/config-6.1.0", "CONFIG_NET=y\nCONFIG_CGROUP_PIDS=y\n");
        CHECK.on(host).is(Status::Fail, "installed kernel 6.1.0");
    }
}
