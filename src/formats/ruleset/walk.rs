//! Takes a packet down the chains, as netfilter does.

use std::collections::HashMap;

use super::{Chain, ChainName, Hook, Packet, Rule, Ruleset, Verdict};

/// nftables allows 16 nested jumps, and iptables a few more in practice.
const MAX_DEPTH: usize = 64;

/// A base chain that drops a packet.
#[derive(Debug, PartialEq)]
pub struct Blocked<'a> {
    pub chain: &'a ChainName,
    /// The index of the rule's line. `None` where the chain's policy does it.
    pub rule: Option<usize>,
    /// That of an earlier rule which is not followed, and may let it pass.
    pub unless: Option<usize>,
    /// The chain in which a rule would spare the packet and pass over no other that drops, and the line of the rule that
    /// it goes before. `None` at the chain's end.
    pub gap: (&'a str, Option<usize>),
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Accepted,
    Dropped(usize),
    Returned,
}

/// What a chain does if no rule matches that only may, and the first such rule that would spare the packet.
#[derive(Clone, Copy)]
struct Outcome<'a> {
    fate: Fate,
    /// The chain and line at which that is settled, and whether an earlier rule could have dropped another packet.
    gap: Option<(&'a str, usize, bool)>,
    may_accept: Option<usize>,
    may_return: Option<usize>,
}

const RETURNED: Outcome = Outcome { fate: Fate::Returned, gap: None, may_accept: None, may_return: None };

impl Ruleset {
    /// Every base chain that drops the packet. One that accepts it does not save it from the others.
    pub fn blocks(&self, packet: &Packet) -> Vec<Blocked<'_>> {
        let families = ["inet", if packet.is_ipv6 { "ip6" } else { "ip" }];
        let mut all = Vec::new();
        for (name, chain) in self.chains.iter().filter(|(name, _)| families.contains(&name[0].as_str())) {
            let Some(hook) = chain.hook.filter(|hook| packet.path.hooks().contains(hook)) else { continue };
            let outcome =
                Walk { ruleset: self, packet, hook, base: name, seen: HashMap::new() }.down(&name[2], chain, 0);
            let rule = match outcome.fate {
                Fate::Dropped(line) => Some(line),
                Fate::Returned if chain.drops_by_policy => None,
                Fate::Returned | Fate::Accepted => continue,
            };
            let unless = outcome.may_accept.or(outcome.may_return.filter(|_| !chain.drops_by_policy));
            let gap = outcome.gap.map_or((name[2].as_str(), None), |(chain, line, _)| (chain, Some(line)));
            all.push(Blocked { chain: name, rule, unless, gap });
        }
        all
    }
}

struct Walk<'a, 'p> {
    ruleset: &'a Ruleset,
    packet: &'p Packet,
    hook: Hook,
    base: &'a ChainName,
    /// The packet does not change, so each chain is walked once.
    seen: HashMap<&'a str, Outcome<'a>>,
}

impl<'a> Walk<'a, '_> {
    fn down(&mut self, name: &'a str, chain: &'a Chain, depth: usize) -> Outcome<'a> {
        let mut own = RETURNED;
        for (at, rule) in chain.rules.iter().enumerate() {
            let matches = self.matches(rule);
            let next = match &rule.verdict {
                _ if matches == Some(false) => continue,
                Verdict::Accept => Outcome { fate: Fate::Accepted, ..RETURNED },
                Verdict::Drop => Outcome { fate: Fate::Dropped(rule.line), ..RETURNED },
                Verdict::Return => RETURNED,
                Verdict::Jump(name) | Verdict::Goto(name) => self.enter(name, depth + 1),
            };
            let goes_on = next.fate == Fate::Returned && matches!(rule.verdict, Verdict::Jump(_));
            own.may_accept = own.may_accept.or(next.may_accept);
            let here = |walk: &Self| (name, rule.line, chain.rules[..at].iter().any(|rule| walk.may_drop(rule)));
            match (matches, next.fate) {
                _ if goes_on => {}
                (None, Fate::Accepted) => own.may_accept = own.may_accept.or(Some(rule.line)),
                (None, Fate::Returned) => own.may_return = own.may_return.or(Some(rule.line)),
                (None, Fate::Dropped(_)) => {}
                // What would have come back from that chain may then be accepted in this one.
                (Some(_), fate @ Fate::Dropped(_)) => {
                    // A chain that only logs and drops is shared by all rules that drop, so nothing may be accepted in it.
                    let gap = next.gap.filter(|(.., is_past_a_drop)| *is_past_a_drop).or(Some(here(self)));
                    return Outcome { fate, gap, may_accept: own.may_accept.or(next.may_return), ..own };
                }
                (Some(_), fate) => return Outcome { fate, gap: Some(here(self)), ..own },
            }
        }
        own
    }

    fn may_drop(&self, rule: &Rule) -> bool {
        match &rule.verdict {
            Verdict::Jump(name) | Verdict::Goto(name) => self.chain(name).is_some(),
            other => *other == Verdict::Drop,
        }
    }

    fn chain(&self, name: &str) -> Option<&'a Chain> {
        self.ruleset.chains.get(&[self.base[0].clone(), self.base[1].clone(), name.to_owned()])
    }

    fn enter(&mut self, name: &'a str, depth: usize) -> Outcome<'a> {
        // Marking it first ends a loop, which the kernel would have refused.
        if let Some(known) = self.seen.get(name).copied() {
            return known;
        }
        self.seen.insert(name, RETURNED);
        let outcome =
            self.chain(name).filter(|_| depth <= MAX_DEPTH).map_or(RETURNED, |chain| self.down(name, chain, depth));
        self.seen.insert(name, outcome);
        outcome
    }

    fn matches(&self, rule: &Rule) -> Option<bool> {
        let mut is_sure = true;
        for condition in &rule.conditions {
            match self.packet.meets(condition, self.hook, self.ruleset.sets_marks) {
                Some(false) => return Some(false),
                answer => is_sure &= answer.is_some(),
            }
        }
        is_sure.then_some(true)
    }
}
