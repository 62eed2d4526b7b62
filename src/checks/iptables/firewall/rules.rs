//! Plain iptables and nftables: a packet of each flow is walked through the rules, as they run and as they are saved.

use serde::{Deserialize, Serialize};

use super::opening;
use crate::facts::firewall::rulesets::{self, Listing};
use crate::facts::firewall::ufw;
use crate::findings::prelude::*;
use crate::formats::ruleset::{ChainName, Hook, Path};
use crate::node::flows::Flow;
use crate::node::kubelet;
use crate::plan::Task;

/// A base chain that drops a flow. A snapshot keeps these, and not the running rules.
#[derive(Clone, Serialize, Deserialize)]
struct Obstacle {
    flow: usize,
    program: String,
    /// Where a rule would let it pass: a chain, and the number of rules before it unless that is all.
    chain: ChainName,
    position: Option<usize>,
    /// The rule, or else the chain with its policy.
    evidence: Evidence,
    /// A rule before it that is not followed.
    unless: Option<Evidence>,
    /// Whether a file has room for it, and the line that it goes above. `None` at the end of an iptables table.
    has_room: bool,
    above: Option<Evidence>,
    is_ufws: bool,
}

pub(super) fn judge(facts: &Facts, flows: &[Flow]) -> Known<Finding> {
    let asked = and_list(flows.iter().map(|flow| &flow.words));
    let with_ipv6 = flows.iter().any(|flow| flow.packet.is_ipv6);
    let is_member = kubelet::is_member(facts)?;
    let running = facts.host.recorded_or(&format!("which running rules drop {asked}"), || {
        obstacles(facts, &rulesets::running(facts, with_ipv6)?, flows, is_member)
    });
    let saved = facts.host.recorded_or(&format!("which saved rules drop {asked}"), || {
        obstacles(facts, &rulesets::at_boot(facts)?, flows, false)
    })?;
    let now = View::or_unknown(running.as_ref().map(|running| view(running, flows)).map_err(Clone::clone));
    let finding = Finding::new(now, view(&saved, flows));
    let sure = |all: &[Obstacle]| all.iter().filter(|one| one.unless.is_none()).cloned().collect::<Vec<_>>();
    let (running, saved) = (sure(&running.unwrap_or_default()), sure(&saved));
    let advice = if running.iter().any(|one| one.is_ufws) {
        "allow that traffic with `ufw allow out` or `ufw route allow`"
    } else if running.iter().chain(&saved).any(|one| flows[one.flow].opening.is_empty()) {
        "add a rule that accepts the pod CIDR before the cited rule, or pass --server or --pod-cidr so that `fix` can \
            add it"
    } else if saved.iter().any(|one| !one.has_room) {
        "add rules that accept that traffic just before the rule that drops it, or at the end of a chain whose policy \
            drops it"
    } else if finding.status().is_fault() {
        let changes = [edits(facts, &saved, flows)?, insertions(&running, flows)].concat();
        return Ok(
            finding.fix(Fix::new("add rules that accept only that traffic, before the rules that drop it", changes))
        );
    } else {
        "check whether the first cited rule accepts that traffic"
    };
    Ok(finding.advise(advice))
}

fn obstacles(facts: &Facts, listings: &[Listing], flows: &[Flow], has_the_cnis_rules: bool) -> Known<Vec<Obstacle>> {
    let (mut all, ufw_is_on) = (Vec::new(), ufw::is_on(facts)?.is_some());
    for (listing, (flow, Flow { packet, .. })) in
        listings.iter().flat_map(|own| flows.iter().enumerate().map(move |flow| (own, flow)))
    {
        for blocked in listing.ruleset.blocks(packet) {
            let (chain, is_nft) = (&listing.ruleset.chains[blocked.chain], listing.program == "nft");
            let is_ufws = ufw_is_on && !is_nft && blocked.rule.is_none_or(|line| listing.text(line).contains(" ufw"));
            // A CNI appends its own rules to FORWARD, which come before the policy.
            let is_left_to_the_cni =
                !is_nft && blocked.rule.is_none() && chain.hook == Some(Hook::Forward) && !has_the_cnis_rules;
            // What ufw lets in is judged by its own files.
            if is_left_to_the_cni || is_ufws && packet.path == Path::In {
                continue;
            }
            let ([family, table, _], (name, before)) = (blocked.chain.clone(), blocked.gap);
            let name = [family, table, name.to_owned()];
            let position = listing.ruleset.chains[&name].lines.iter().position(|line| Some(*line) == before);
            let above = before.or(chain.end);
            all.push(Obstacle {
                flow,
                program: listing.program.clone(),
                chain: name,
                position,
                evidence: listing.evidence(blocked.rule.unwrap_or(chain.line)),
                unless: blocked.unless.map(|line| listing.evidence(line)),
                has_room: above.map_or(!is_nft, |line| listing.ruleset.has_room_above(line)),
                above: above.map(|line| listing.evidence(line)),
                is_ufws,
            });
        }
    }
    Ok(all)
}

fn view(obstacles: &[Obstacle], flows: &[Flow]) -> View {
    let is_sure = obstacles.iter().any(|one| one.unless.is_none());
    let shown: Vec<_> = obstacles.iter().filter(|one| one.unless.is_none() == is_sure).collect();
    let Some(first) = shown.first() else { return View::pass("no rule drops the node's traffic") };
    let firewall = if first.program == "nft" { "nftables" } else { "iptables" };
    let dropped = and_list(distinct(shown.iter().map(|one| flows[one.flow].words.clone())));
    let view = match is_sure {
        true => View::new(
            Status::fault(shown.iter().any(|one| flows[one.flow].is_vital)),
            format!("{firewall} drops {dropped}"),
        ),
        false => View::unknown(Error::failed(format!(
            "{firewall} drops {dropped}, unless it matches a rule that nodeready cannot evaluate"
        ))),
    };
    view.citing(shown.iter().flat_map(|one| one.unless.iter().chain([&one.evidence]).cloned()))
}

fn distinct(all: impl Iterator<Item = String>) -> Vec<String> {
    all.fold(Vec::new(), |mut kept, one| {
        kept.extend((!kept.contains(&one)).then_some(one));
        kept
    })
}

/// Each place once, with the rules that it needs.
fn by_place<'a>(obstacles: &'a [Obstacle], flows: &[Flow]) -> Vec<(&'a Obstacle, Vec<String>)> {
    let mut sorted: Vec<_> = obstacles.iter().collect();
    // From the last up, since each rule moves those below it.
    let place = |one: &&'a Obstacle| (one.above.as_ref().map(|own| own.line), one.position, &one.program, &one.chain);
    sorted.sort_by_key(|one| std::cmp::Reverse(place(one)));
    let spell = |one: &&Obstacle| if one.program == "nft" { opening::nft } else { opening::iptables }(&flows[one.flow]);
    sorted
        .chunk_by(|one, other| place(one) == place(other))
        .map(|own| (own[0], distinct(own.iter().map(spell))))
        .collect()
}

fn edits(facts: &Facts, saved: &[Obstacle], flows: &[Flow]) -> Known<Vec<Change>> {
    let mut changes = Vec::new();
    for (Obstacle { program, chain: [_, table, chain], evidence, above, .. }, rules) in by_place(saved, flows) {
        let (path, line) = (&above.as_ref().unwrap_or(evidence).path, above.as_ref().and_then(|own| own.line));
        let above = facts.lines(path)?.into_iter().find(|own| own.evidence.line == line);
        let above = above.map_or("COMMIT".to_owned(), |own| own.text);
        let edit = match line {
            Some(line) if program == "nft" => Edit::Rules { line, above, rules },
            _ => Edit::SavedRules {
                table: table.clone(),
                above,
                rules: rules.iter().map(|rule| format!("-A {chain} {rule}")).collect(),
            },
        };
        changes.push(Change::edit(path, edit));
    }
    Ok(changes)
}

/// Loading a file again would flush every table, Kubernetes' too.
fn insertions(running: &[Obstacle], flows: &[Flow]) -> Vec<Change> {
    let insert = |Obstacle { program, chain: [family, table, chain], position, .. }: &Obstacle, rule: &str| {
        let task = |start: &[&str]| Task::new([program.as_str()].iter().chain(start).copied().chain(rule.split(' ')));
        let task = match (program.as_str(), position) {
            ("nft", Some(at)) => task(&["insert", "rule", family, table, chain, "index", &at.to_string()]),
            ("nft", None) => task(&["add", "rule", family, table, chain]),
            (_, at) => {
                let new = match at {
                    Some(at) => task(&["-w", "-t", table, "-I", chain, &(at + 1).to_string()]),
                    None => task(&["-w", "-t", table, "-A", chain]),
                };
                return new.undone_by_running(task(&["-w", "-t", table, "-D", chain]));
            }
        };
        task.leaving("the rules in the running nftables, until it is loaded again")
    };
    by_place(running, flows).iter().flat_map(|(own, rules)| rules.iter().map(|rule| insert(own, rule).into())).collect()
}
