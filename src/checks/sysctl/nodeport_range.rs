use crate::facts;
use crate::findings::prelude::*;
use crate::fixes::sysctl;

const RANGE: &str = "net.ipv4.ip_local_port_range";
const RESERVED: &str = "net.ipv4.ip_local_reserved_ports";
const NODE_PORTS: (u32, u32) = (30000, 32767);

pub const CHECK: Check = Check {
    id: "sysctl.nodeport-range",
    title: "Outgoing connections do not take NodePorts",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "The kernel's ephemeral ports for outgoing connections start just above the NodePorts, 30000 to 32767. \
        Tuning guides widen that range, and then a connection now and then takes a Service's port, and its replies go \
        to a pod.\n\
        By hand: add 30000-32767 to net.ipv4.ip_local_reserved_ports, keeping what is there.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let (ours, mut changes) = (format!("{}-{}", NODE_PORTS.0, NODE_PORTS.1), Vec::new());
    let with_ours =
        |reserved: &str| if reserved.is_empty() { ours.clone() } else { merged(&format!("{reserved},{ours}")) };
    let now = View::or_unknown(facts::sysctl::current(facts, RANGE).and_then(|range| {
        let range = range.ok_or(Error::absent(format!("the kernel has no {RANGE}")))?;
        let reserved = facts::sysctl::current(facts, RESERVED)?.map(|own| own.value).unwrap_or_default();
        if !takes_node_ports(&range.value, &reserved) {
            return Ok(View::pass("outgoing connections keep clear of the NodePorts"));
        }
        changes.push(Action::sysctl(RESERVED, &with_ours(&reserved)).into());
        Ok(View::warn(format!(
            "outgoing connections may take NodePorts: net.ipv4.ip_local_port_range is {}",
            range.value
        ))
        .citing([range.evidence]))
    }));
    let later = View::or_unknown(facts::sysctl::at_boot(facts, RANGE).and_then(|range| {
        let winner = facts::sysctl::at_boot(facts, RESERVED)?;
        let reserved = winner.as_ref().map_or("", |winner| &winner.value);
        let Some(range) = range.filter(|range| takes_node_ports(&range.value, reserved)) else {
            return Ok(View::pass("outgoing connections will keep clear of the NodePorts"));
        };
        changes.push(sysctl::lasting(RESERVED, &with_ours(reserved), winner.as_ref()));
        Ok(View::warn("outgoing connections may take NodePorts after a reboot").citing([range.evidence]))
    }));
    Ok(Finding::new(now, later).fix(Fix::new(sysctl::summary(&changes), changes)))
}

fn ranges(list: &str) -> Vec<(u32, u32)> {
    let range = |item: &str| {
        let (first, last) = item.split_once(['-', ' ']).unwrap_or((item, item));
        Some((first.parse::<u16>().ok()?.into(), last.parse::<u16>().ok()?.into()))
    };
    list.split(',').filter_map(|item| range(item.trim())).collect()
}

fn takes_node_ports(range: &str, reserved: &str) -> bool {
    let (range, reserved) = (ranges(range), ranges(reserved));
    let has = |list: &[(u32, u32)], port| list.iter().any(|(first, last)| (*first..=*last).contains(&port));
    (NODE_PORTS.0..=NODE_PORTS.1).any(|port| has(&range, port) && !has(&reserved, port))
}

/// As the kernel prints it back: in order, with neighbours joined.
fn merged(list: &str) -> String {
    let (mut sorted, mut joined) = (ranges(list), Vec::<(u32, u32)>::new());
    sorted.sort_unstable();
    for (first, last) in sorted {
        match joined.last_mut() {
            Some((_, end)) if first <= *end + 1 => *end = last.max(*end),
            _ => joined.push((first, last)),
        }
    }
    let item = |(first, last): (u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    joined.into_iter().map(item).collect::<Vec<_>>().join(",")
}

#[test]
fn node_ports_are_reserved_beside_what_is() {
    let wide_at_boot = || Fixture::ready().file("/etc/sysctl.d/a.conf", &format!("{RANGE} = 1024 65535\n"));
    let wide = |reserved| wide_at_boot().sysctl(RANGE, "1024\t65535\n").sysctl(RESERVED, reserved);
    CHECK.on(Fixture::ready().sysctl(RANGE, "32768\t60999\n")).is(Status::Pass, "keep clear");
    let trial = CHECK.on(wide("8080,29999,40000-40010\n")).is(Status::Warn, "1024 65535");
    assert_eq!(trial.actions(), [format!("set {RESERVED} to 8080,29999-32767,40000-40010")]);
    CHECK.on(wide("29000-33000")).is(Status::Warn, "after a reboot").fixed();
    CHECK.on(Fixture::ready().link("/etc/sysctl.d/a.conf", "a.conf")).is(Status::Unknown, "links");
}
