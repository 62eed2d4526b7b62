use super::Traffic;
use crate::facts::firewall::{Zone, firewalld};
use crate::facts::{routes, services};
use crate::findings::prelude::*;
use crate::plan::Task;
use crate::settings::Port;

const TRUSTED: &str = "trusted";

pub(super) fn judge(facts: &Facts, needed: &Traffic) -> Known<Option<Finding>> {
    let (is_running, starts) =
        (super::is_running(facts, "firewalld")?, services::starts_at_boot(facts, "firewalld")?.is_some());
    if !is_running && !starts {
        return Ok(None);
    }
    let (zones, mut changes) = (firewalld::zones(facts)?, Vec::new());
    let (zone, shut) = shut_out(facts, &zones, needed)?;
    let port = |(port, _): &(Port, _)| format!("  <port port=\"{}\" protocol=\"{}\"/>\n", port.number, port.protocol);
    let sources = shut.ranges.iter().map(|range| format!("  <source address=\"{range}\"/>\n"));
    changes.extend(add(zone, shut.ports.iter().map(port).collect()));
    changes
        .extend(zones.iter().filter(|zone| zone.name == TRUSTED).flat_map(|zone| add(zone, sources.clone().collect())));
    let later = match starts {
        true => shut.view("firewalld", zone.evidence.clone()),
        false => View::pass("firewalld does not start at boot"),
    };
    // A reload would drop the rules of Kubernetes and the CNI, so the running one is told separately.
    let mut running = || {
        let zones = firewalld::running_zones(facts)?;
        let (zone, shut) = shut_out(facts, &zones, needed)?;
        let ports = shut.ports.iter().map(|(port, _)| (zone.name.as_str(), format!("port={port}")));
        for (zone, what) in ports.chain(shut.ranges.iter().map(|range| (TRUSTED, format!("source={range}")))) {
            let task = |verb: &str| Task::new(["firewall-cmd", &format!("--zone={zone}"), &format!("--{verb}-{what}")]);
            changes.push(task("add").undone_by_running(task("remove")).into());
        }
        Ok(shut.view("firewalld", zone.evidence.clone()))
    };
    let now = if is_running { View::or_unknown(running()) } else { View::pass("firewalld is not running") };
    Ok(Some(Finding::new(now, later).fix(Fix::new("open only the blocked ports and ranges in firewalld", changes))))
}

/// The zone of the host's uplink, and what does not get in.
fn shut_out<'a>(facts: &Facts, zones: &'a [Zone], needed: &Traffic) -> Known<(&'a Zone, Traffic)> {
    let uplink = routes::default(facts).ok().flatten().map(|route| route.link);
    let own = routes::addresses(facts).unwrap_or_default();
    let holds_host =
        |source: &ipnet::IpNet| !needed.ranges.contains(source) && own.iter().any(|own| source.contains(own));
    let by_source = zones.iter().find(|zone| zone.sources.iter().any(holds_host));
    let by_link = || zones.iter().find(|zone| uplink.as_ref().is_some_and(|link| zone.interfaces.contains(link)));
    let by_default = || zones.iter().find(|zone| zone.is_default);
    let zone = by_source.or_else(by_link).or_else(by_default).ok_or(Error::absent("firewalld has no default zone"))?;
    let mut openings = zone.openings.clone();
    openings.sources.extend(zones.iter().filter(|zone| zone.openings.everything).flat_map(|zone| &zone.sources));
    Ok((zone, needed.not_let_in_by(&openings, facts)))
}

/// A zone of the package's is copied to /etc first, as firewalld itself does.
fn add(zone: &Zone, lines: String) -> Vec<Change> {
    if lines.is_empty() {
        return Vec::new();
    }
    let file = format!("/etc/firewalld/zones/{}.xml", zone.name);
    let copy = (zone.evidence.path != file).then(|| Edit::Whole(Grammar::Xml, zone.text.clone()));
    let edits = copy.into_iter().chain([Edit::Elements(lines)]);
    edits.map(|edit| Change::edit(&file, edit).carrying([Origin::File(zone.evidence.path.clone())])).collect()
}
