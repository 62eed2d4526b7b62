use crate::facts::sysctl;
use crate::findings::prelude::*;
use crate::fixes::kubelet;
use crate::node;

const FLAG: &str = "pod-max-pids";
const KEY: &str = "podPidsLimit";

pub const CHECK: Check = Check {
    id: "kubelet.pid-limit",
    title: "One pod cannot use up the node's process ids",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "By default a pod may start any number of processes and threads. One in a fork loop then leaves none for \
        the kubelet, the runtime or your login.\n\
        By hand: set podPidsLimit in the kubelet's config. The fix gives each pod a quarter of the node's process \
        ids, and at most 32768.",
    run: Run::Read(|facts, _| kubelet::guardrail(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    let number = |key| sysctl::current(facts, key).ok()??.value.parse::<i64>().ok();
    let limits = ["kernel.pid_max", "kernel.threads-max"].into_iter().filter_map(number);
    let all = limits.min().ok_or(Error::failed("kernel.pid_max cannot be read"))?;
    let Some(set) = node::kubelet::setting(facts, FLAG, KEY) else {
        let fix = kubelet::before_the_join(facts, "pids", &[(FLAG, KEY, (all / 4).clamp(1024, 32768).into())]);
        return Ok(Finding::from(View::warn(format!("one pod may take all {all} of the node's process ids"))).fix(fix));
    };
    let view = match set.value.parse::<i64>() {
        Ok(limit) if (1..all).contains(&limit) => {
            View::pass(format!("a pod may have {limit} of the node's {all} process ids"))
        }
        _ => View::warn(format!("{KEY} is {}, which lets one pod take all {all} process ids", set.value)),
    };
    Ok(Finding::from(view.citing([Evidence::new(set.source.to_string(), set.value)]))
        .advise("lower podPidsLimit where it is set"))
}

#[test]
fn a_limit_is_added_but_never_changed() {
    let (host, on) = (|| Fixture::ready().sysctl("kernel.pid_max", "32768"), "profile = 'guardrails'\n");
    let fixed = CHECK.with(host(), on).is(Status::Warn, "all 32768").fixed();
    CHECK.with(fixed, on).is(Status::Pass, "may have 8192");
    CHECK.with(host(), &format!("{on}kubelet-arg = 'pod-max-pids=-1'")).is(Status::Warn, "is -1").has_no_fix();
    CHECK.with(Fixture::ready(), on).is(Status::Unknown, "pid_max");
}
