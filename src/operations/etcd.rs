//! etcd's quorum, and taking this host's member out. That has to be done while the server runs: of two members, neither works alone.

use std::time::Duration;

use crate::facts::Facts;
use crate::host::etcd::{Endpoint, Member, View};
use crate::host::{Guard, clock, interrupt};
use crate::settings::Server;
use crate::targets::traits::Etcd;
use crate::targets::{self, Target};
use crate::values::text::{and_list, count};
use crate::values::{Error, Known};

/// etcd turns a removal down for some seconds after a member has connected, and during an election.
const PATIENCE: Duration = Duration::from_secs(45);

/// What leaving means for etcd.
#[derive(Debug, PartialEq, Eq)]
pub enum Parting {
    /// This host has no member, or none any more.
    NoMember,
    /// The cluster ends with it. So does one in SQLite.
    LastMember,
    Removal(Removal),
    Refusal(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Removal {
    name: String,
    id: u64,
    is_leader: bool,
    /// The healthy voters that stay; at least one.
    staying: Vec<Peer>,
}

#[derive(Debug, PartialEq, Eq)]
struct Peer {
    id: u64,
    name: String,
    url: String,
}

impl Parting {
    pub fn foresee(facts: &Facts) -> Self {
        let Some((target, etcd)) = local(facts) else { return Self::NoMember };
        Self::judge(facts, target, etcd).unwrap_or_else(|why| {
            Self::Refusal(format!(
                "cannot tell whether etcd would keep its quorum: {why}. Start etcd, or name a remaining server with \
                 --server. If the cluster is gone, move {} away",
                etcd.folder(facts)
            ))
        })
    }

    fn judge(facts: &Facts, target: &dyn Target, etcd: &dyn Etcd) -> Known<Self> {
        let Some(name) = etcd.member(facts)? else {
            return Ok(if etcd.has_sqlite(facts)? { Self::LastMember } else { Self::NoMember });
        };
        let own = view_at(facts, etcd, &etcd.own_url(facts));
        let view = best_view(facts, etcd, &own)?;
        let is_own = |member: &&Member| own.as_ref().map_or(member.name == name, |own| own.own_id == member.id);
        let Some(leaving) = view.members.iter().find(is_own) else { return Ok(Self::NoMember) };
        if view.members.len() == 1 {
            return Ok(Self::LastMember);
        }
        let voters = view.members.iter().filter(|member| member.id != leaving.id && !member.is_learner);
        let (mut staying, mut ailing) = (Vec::new(), Vec::new());
        for member in voters {
            match healthy(facts, etcd, member) {
                Ok(peer) => staying.push(peer),
                Err(why) => ailing.push(why),
            }
        }
        let voters = staying.len() + ailing.len();
        let lost = |why: String| Self::Refusal(format!("etcd would have no quorum without this server: {why}"));
        Ok(match voters / 2 + 1 {
            _ if voters == 0 => {
                lost(format!("the other members are still learners. Wait until {target} has promoted them"))
            }
            needed if staying.len() < needed => lost(format!(
                "of the {} that would stay, {needed} must be healthy, but {}. Restore those members first, or delete \
                 the Node of a server that is gone for good",
                count(voters, "member"),
                and_list(ailing)
            )),
            _ => Self::Removal(Removal { name, id: leaving.id, is_leader: view.leader == leaving.id, staying }),
        })
    }

    /// Judges anew before each try, and ends only when a member that stays no longer lists this one.
    pub fn carry_out<'a>(facts: impl Fn() -> Facts<'a>, guard: &Guard) -> Known<Self> {
        let attempt = || {
            interrupt::check()?;
            match Self::foresee(&facts()) {
                Self::Removal(removal) => removal.carry_out(&facts(), guard).map(|()| Self::Removal(removal)),
                other => Ok(other),
            }
        };
        let is_settled = |result: &Known<Self>| result.is_ok() || interrupt::check().is_err();
        clock::retry(PATIENCE, attempt, is_settled)
    }
}

impl Removal {
    pub fn servers_that_stay(&self) -> Vec<Server> {
        self.staying.iter().filter_map(|peer| peer.url.parse().ok()).collect()
    }

    fn carry_out(&self, facts: &Facts, guard: &Guard) -> Known<()> {
        let (_, etcd) = local(facts).ok_or(Error::absent("this host has no etcd member"))?;
        let peer = self.staying.first().ok_or(Error::absent("no other etcd member would remain"))?;
        // A leader that removes itself may stop before the other of two has learnt of it.
        if self.is_leader {
            guard.move_etcd_leader(&etcd.endpoint(facts, &etcd.own_url(facts))?, peer.id)?;
        }
        // It may take effect though its answer is lost.
        let answer = guard.remove_etcd_member(&etcd.endpoint(facts, &peer.url)?, self.id);
        let after = view_at(facts, etcd, &peer.url)?;
        match after.has_quorum && after.members.iter().all(|member| member.id != self.id) {
            true => Ok(()),
            false => {
                answer.and(Err(Error::failed(format!("{} does not confirm that the member was removed", peer.name))))
            }
        }
    }
}

impl std::fmt::Display for Removal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let staying = and_list(self.staying.iter().map(|peer| &peer.name));
        write!(f, "remove the etcd member {}, after which the quorum depends on {staying}", self.name)
    }
}

/// Why this host's member is not to stop, even for a moment. With one or two members there is no quorum to keep.
pub fn objection_to_an_outage(facts: &Facts) -> Option<String> {
    let (_, etcd) = local(facts)?;
    let name = etcd.member(facts).ok()??;
    // A member that is down is out already.
    let view = view_at(facts, etcd, &etcd.own_url(facts)).ok()?;
    let others = view.members.iter().filter(|member| member.id != view.own_id && !member.is_learner);
    let (voters, ailing): (_, Vec<_>) =
        (others.clone().count() + 1, others.filter_map(|one| healthy(facts, etcd, one).err()).collect());
    let loses_it = !ailing.is_empty() && voters - 1 - ailing.len() <= voters / 2;
    loses_it.then(|| format!("etcd would have no quorum while {name} is down, since {}", and_list(ailing)))
}

/// Where this host's own member answers. `None` where it has none.
pub fn own_endpoint(facts: &Facts) -> Known<Option<Endpoint>> {
    let Some((_, etcd)) = local(facts) else { return Ok(None) };
    etcd.member(facts)?.map(|_| etcd.endpoint(facts, &etcd.own_url(facts))).transpose()
}

/// A member that is cut off may list members that are long gone, so one with a quorum is preferred.
fn best_view(facts: &Facts, etcd: &dyn Etcd, own: &Known<View>) -> Known<View> {
    let listed = own.iter().flat_map(|own| &own.members).flat_map(|member| member.client_urls.clone());
    let others = listed.chain(etcd.peers(facts)).filter_map(|url| view_at(facts, etcd, &url).ok());
    let mut without_quorum = None;
    for view in own.clone().into_iter().chain(others) {
        match view.has_quorum {
            true => return Ok(view),
            // Without a quorum, a list that lacks this member proves nothing.
            false if own.is_ok() && !view.members.is_empty() => without_quorum = without_quorum.or(Some(view)),
            false => {}
        }
    }
    without_quorum.ok_or_else(|| match own {
        Ok(_) => Error::failed("this member is a learner, and no other member with a quorum answers"),
        Err(why) => {
            Error::failed(format!("etcd does not answer on this node ({why}), and no other member with a quorum does"))
        }
    })
}

/// The member as a healthy peer. An error says what is wrong with it.
fn healthy(facts: &Facts, etcd: &dyn Etcd, member: &Member) -> Result<Peer, String> {
    let Member { id, name, .. } = member.clone();
    let url = member.client_urls.first().ok_or(format!("the member {id:x} has never started"))?.clone();
    match view_at(facts, etcd, &url) {
        Ok(view) if view.own_id != id => Err(format!("another member answers at {name}'s address, {url}")),
        Ok(view) if view.has_quorum => Ok(Peer { id, name, url }),
        Ok(_) => Err(format!("{name} has no quorum")),
        Err(why) => Err(format!("{name} does not answer at {url} ({why})")),
    }
}

fn view_at(facts: &Facts, etcd: &dyn Etcd, url: &str) -> Known<View> {
    facts.host.ask(&etcd.endpoint(facts, url)?)
}

/// The target's own, or else another's, whose member may be left on the host.
fn local(facts: &Facts) -> Option<(&'static dyn Target, &'static dyn Etcd)> {
    let mut all = [targets::of(facts)]
        .into_iter()
        .chain(targets::ALL.iter().copied())
        .filter_map(|target| Some((target, target.etcd()?)));
    all.find(|(_, etcd)| etcd.member(facts) != Ok(None) || etcd.has_sqlite(facts) != Ok(false))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::host::etcd::Endpoint;
    use crate::host::grpc::Tls;
    use crate::node::fixture::*;
    use crate::values::Secret;

    const FOLDER: &str = "/var/lib/rancher/k3s/server/db/etcd";

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum State {
        Up,
        Down,
        Learner,
    }
    use State::*;

    fn url(id: u64) -> String {
        format!("https://10.0.0.{id}:2379")
    }

    /// The members are numbered from 1, which leads. This host has the member `own`.
    fn server(states: &[State], own: u64) -> Fixture {
        let tally = |state| states.iter().filter(|one| **one == state).count();
        let member = |(id, state): (u64, &State)| Member {
            id,
            name: format!("s{id}"),
            client_urls: vec![url(id)],
            is_learner: *state == Learner,
        };
        let members: Vec<_> = (1..).zip(states).map(member).collect();
        let with_file = |host: Fixture, name| host.file(&format!("/var/lib/rancher/k3s/server/tls/etcd/{name}"), "");
        let mut host = ["server-ca.crt", "client.crt", "client.key"]
            .iter()
            .fold(Fixture::ready_for_k3s(), with_file)
            .folder(&format!("{FOLDER}/member"))
            .file(&format!("{FOLDER}/config"), "listen-client-urls: https://[::1]:2379,https://[fd00::1]:2379\n")
            .file(&format!("{FOLDER}/name"), &format!("s{own}"));
        for (id, state) in (1..).zip(states).filter(|(_, state)| **state != Down) {
            let members = if *state == Up { members.clone() } else { Vec::new() };
            let view = View { own_id: id, leader: 1, has_quorum: *state == Up && tally(Up) > tally(Down), members };
            for url in [url(id)].into_iter().chain((id == own).then(|| "https://[::1]:2379".to_owned())) {
                let tls = Tls { ca: String::new(), certificate: String::new(), key: Secret::new("") };
                host = host.answer(&Endpoint { url, tls }, view.clone());
            }
        }
        host
    }

    fn parting(host: &Fixture, settings: &str) -> Parting {
        host.with_facts(settings, Parting::foresee)
    }

    fn words(host: &Fixture, settings: &str) -> String {
        match parting(host, settings) {
            Parting::Removal(removal) => removal.to_string(),
            Parting::Refusal(why) => why,
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn the_second_of_two_leaves_through_the_first_and_a_leader_hands_over() {
        let staying = vec![Peer { id: 1, name: "s1".into(), url: url(1) }];
        let removal = Removal { name: "s2".into(), id: 2, is_leader: false, staying };
        assert_eq!(parting(&server(&[Up, Up], 2), ""), Parting::Removal(removal));
        assert!(matches!(parting(&server(&[Up, Up], 1), ""), Parting::Removal(Removal { is_leader: true, .. })));
    }

    #[test]
    fn a_refusal_names_the_member_that_is_missed() {
        let said = words(&server(&[Up, Up, Down], 1), "");
        assert!(said.contains("2 must be healthy, but s3 does not answer at https://10.0.0.3:2379"), "{said}");
        assert!(words(&server(&[Up, Learner], 1), "").contains("still learners"));
    }

    #[test]
    fn a_member_may_be_out_unless_another_is_down_that_the_quorum_then_needs() {
        let objects = |states: &[State]| server(states, 1).with_facts("", objection_to_an_outage).is_some();
        for fine in [&[Up][..], &[Up, Up], &[Up, Up, Up], &[Up, Up, Up, Up, Down]] {
            assert!(!objects(fine), "{fine:?}");
        }
        assert!(objects(&[Up, Up, Down]) && objects(&[Up, Up, Up, Down, Down]));
    }

    #[test]
    fn a_server_that_is_down_asks_the_others() {
        let down = || server(&[Up, Up, Down], 3);
        assert!(words(&down(), "").contains("cannot tell whether"));
        for (host, settings) in [
            (down(), "server = '10.0.0.2'"),
            (down().file("/etc/rancher/k3s/config.yaml", "server: https://10.0.0.1:6443\n"), ""),
        ] {
            assert_eq!(
                words(&host, settings),
                "remove the etcd member s3, after which the quorum depends on s1 and s2"
            );
        }
    }

    #[test]
    fn nothing_is_removed_twice_and_the_last_member_takes_the_cluster_along() {
        assert_eq!(parting(&server(&[Up], 1), ""), Parting::LastMember);
        assert_eq!(parting(&server(&[Up], 1), "target = 'kubeadm'"), Parting::LastMember);
        assert_eq!(parting(&server(&[Up], 2), "server = '10.0.0.1'"), Parting::NoMember);
        assert_eq!(parting(&server(&[], 1).file(&format!("{FOLDER}/tombstone"), ""), ""), Parting::NoMember);
        assert_eq!(parting(&Fixture::ready_for_k3s(), ""), Parting::NoMember);
        let sqlite = |flags: &str| {
            let host = Fixture::ready_for_k3s().file("/var/lib/rancher/k3s/server/db/state.db", "");
            parting(&host.service("k3s-agent", &format!("ExecStart=/usr/local/bin/k3s server {flags}")), "")
        };
        assert_eq!(sqlite(""), Parting::LastMember);
        assert_eq!(sqlite("--datastore-endpoint postgres://db"), Parting::NoMember);
        assert!(words(&server(&[Up, Up], 1).remove(&format!("{FOLDER}/name")), "").contains("etcd/name"));
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 100, ..crate::values::seeded() })]

        #[test]
        fn a_member_goes_only_where_there_is_a_quorum_before_and_after(
            states in prop::collection::vec(prop::sample::select(&[Up, Up, Down, Learner][..]), 2..7),
            own in any::<prop::sample::Index>(),
        ) {
            let own = own.index(states.len());
            let has_quorum = |states: &[State]| states.iter().map(|one| [1, -1, 0][*one as usize]).sum::<i32>() > 0;
            let rest = [&states[..own], &states[own + 1..]].concat();
            let a_voter = states.iter().position(|one| *one == Up).unwrap_or_default() + 1;
            let parting = parting(&server(&states, own as u64 + 1), &format!("server = '10.0.0.{a_voter}'"));
            match has_quorum(&states) && has_quorum(&rest) {
                true => prop_assert!(matches!(parting, Parting::Removal(_)), "{parting:?}"),
                false => prop_assert!(matches!(parting, Parting::Refusal(_)), "{parting:?}"),
            }
        }
    }
}
