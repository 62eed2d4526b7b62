//! The traffic that a node needs: in, out and forwarded.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

use super::{Wanted, cluster, kubelet, ports, proxies};
use crate::facts::{Facts, routes};
use crate::formats::ruleset::{Address, Packet, Path};
use crate::host::Tracked;
use crate::settings::{Cni, Port, Protocol};

/// Any port that a client may be given.
const EPHEMERAL: u16 = 40000;

#[derive(Clone)]
pub struct Flow {
    pub words: String,
    pub packet: Packet,
    /// Pods or the cluster break without it.
    pub is_vital: bool,
    /// What a rule that lets just this pass has to match. Empty where that is not known.
    pub opening: Vec<Match>,
}

#[derive(Clone, Copy)]
pub enum Match {
    Port(Port),
    From(IpNet),
    To(IpNet),
    Loopback,
    Established,
}

impl Flow {
    fn and_reply(self, words: &str) -> [Self; 2] {
        let reply = Self {
            words: words.to_owned(),
            packet: self.packet.reply(),
            opening: vec![Match::Established],
            ..self.clone()
        };
        [self, reply]
    }
}

fn tcp(number: u16) -> Port {
    Port { number, protocol: Protocol::Tcp }
}

fn packet(path: Path, is_ipv6: bool, addresses: [Address; 2], links: [Option<String>; 2], port: Port) -> Packet {
    let (protocol, ports) = (port.protocol.to_string(), [EPHEMERAL, port.number]);
    Packet { path, is_ipv6, protocol, addresses, ports, links, is_reply: false, is_dnat: false }
}

/// The link by which the host reaches an address.
fn link_to(facts: &Facts, address: IpAddr) -> Option<String> {
    let all = routes::all(facts).ok()?;
    let routes = all.iter().filter(|route| route.to.contains(&address));
    routes.max_by_key(|route| (route.to.prefix_len(), std::cmp::Reverse(route.metric))).map(|route| route.link.clone())
}

/// The API server, and our address towards it if that is known. `None` where it is this host, or behind a proxy.
fn api_server(facts: &Facts) -> Option<(SocketAddr, Option<IpAddr>)> {
    let server = cluster::server(facts).ok()??;
    let server = server.trim_start_matches("https://").split('/').next()?;
    let stated = server.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = stated.unwrap_or((server, 443));
    let server = &format!("{host}:{port}");
    let proxies = proxies::intended(facts);
    let route = Tracked::during(|| proxies::route_to(facts, server).ok()).unchecked();
    let address = server.parse().ok().or(route.map(|(_, theirs)| SocketAddr::new(theirs, port)))?;
    let is_own = address.ip().is_loopback() || routes::addresses(facts).is_ok_and(|own| own.contains(&address.ip()));
    (!is_own && (proxies.https.is_none() || proxies.exempts(host, port)))
        .then_some((address, route.map(|(ours, _)| ours)))
}

/// These rest on nothing that the cluster would have to be asked.
pub fn to_the_api_server(facts: &Facts) -> Vec<Flow> {
    let Some((server, ours)) = api_server(facts) else { return Vec::new() };
    let addresses = [ours.map_or(Address::Unknown, Address::Known), Address::Known(server.ip())];
    let flow = Flow {
        words: format!("connections to the API server ({server})"),
        packet: packet(Path::Out, server.is_ipv6(), addresses, [None, link_to(facts, server.ip())], tcp(server.port())),
        is_vital: true,
        opening: vec![Match::To(server.ip().into()), Match::Port(tcp(server.port()))],
    };
    flow.and_reply("the API server's replies").into()
}

/// All others.
pub fn of_the_node(facts: &Facts, wanted: &Wanted) -> Vec<Flow> {
    let is_ipv6 = wanted.ranges.first().is_some_and(|range| range.addr().is_ipv6());
    let own = own_address(facts, wanted, is_ipv6);
    let uplink = own.and_then(|own| link_to(facts, own));
    let host = own.map_or(Address::Unknown, Address::Known);
    let peer = own.map_or(Address::Unknown, |near| Address::Peer { near, outside: wanted.ranges.to_vec() });
    let mut flows = Vec::new();
    for need in ports::ports(facts, wanted).into_iter().filter(|need| need.is_public) {
        let flow = |path, words, addresses, links| Flow {
            words,
            packet: packet(path, is_ipv6, addresses, links, need.port),
            is_vital: need.is_vital,
            opening: vec![Match::Port(need.port)],
        };
        let port = need.port;
        flows.push(flow(
            Path::In,
            format!("{port} from other nodes"),
            [peer.clone(), host.clone()],
            [uplink.clone(), None],
        ));
        // An overlay is spoken both ways.
        if port.protocol == Protocol::Udp && !facts.settings.ports.contains(&port) {
            flows.push(flow(
                Path::Out,
                format!("{port} to other nodes"),
                [host.clone(), peer.clone()],
                [None, uplink.clone()],
            ));
        }
    }
    flows.extend([Path::Out, Path::In].map(|path| {
        let (address, link) = (Address::Known([127, 0, 0, 1].into()), Some("lo".to_owned()));
        let packet = packet(path, false, [address.clone(), address], [link.clone(), link], tcp(10248));
        Flow { words: "connections on loopback".to_owned(), packet, is_vital: true, opening: vec![Match::Loopback] }
    }));
    if kubelet::runs_pods(facts) {
        // A default range for Services says nothing of the pods'.
        let ranges = wanted.pod_ranges.iter().copied().map(Some).chain(wanted.pod_ranges.is_empty().then_some(None));
        flows.extend(ranges.flat_map(|range| of_pods(facts, wanted, range)));
    }
    flows
}

fn own_address(facts: &Facts, wanted: &Wanted, is_ipv6: bool) -> Option<IpAddr> {
    let (all, default) = (routes::addresses(facts).unwrap_or_default(), routes::default(facts).ok().flatten());
    let given =
        kubelet::node_addresses(facts).into_iter().map(|(address, _)| address).filter(|address| all.contains(address));
    let on_the_uplink =
        all.iter().copied().filter(|own| link_to(facts, *own) == default.as_ref().map(|route| route.link.clone()));
    let candidates =
        given.chain(api_server(facts).and_then(|(_, ours)| ours)).chain(on_the_uplink).chain(all.iter().copied());
    candidates
        .into_iter()
        .find(|own| own.is_ipv6() == is_ipv6 && !wanted.ranges.iter().any(|range| range.contains(own)))
}

fn of_pods(facts: &Facts, wanted: &Wanted, range: Option<IpNet>) -> Vec<Flow> {
    let backend = wanted.flannel.as_ref().map(|flannel| flannel.value.backend.as_str());
    let is_ipv6 = range.is_some_and(|range| range.addr().is_ipv6());
    let [local, remote] = match (*wanted.cni, backend) {
        (Some(Cni::Calico), _) => [Some("cali0"), None],
        (Some(Cni::Cilium), _) => [Some("lxc0"), None],
        (None | Some(Cni::Flannel), Some("vxlan")) if !is_ipv6 => [Some("cni0"), Some("flannel.1")],
        (Some(Cni::Flannel), _) | (None, Some(_)) => [Some("cni0"), None],
        _ => [facts.exists("/sys/class/net/cni0").then_some("cni0"), None],
    }
    .map(|link| link.map(str::to_owned));
    let pod = range.map_or(Address::Unknown, Address::Within);
    let pods = range.map_or("pods".to_owned(), |range| format!("pods ({range})"));
    // Cilium may route in BPF, past the filter. Without a range, nothing could be opened before the join.
    let is_vital = (range.is_some() || kubelet::is_member(facts) == Ok(true)) && *wanted.cni != Some(Cni::Cilium);
    let between = |links, port, side: fn(IpNet) -> Match| Flow {
        words: format!("traffic between {pods}"),
        packet: packet(Path::Forward, is_ipv6, [pod.clone(), pod.clone()], links, port),
        is_vital,
        opening: Vec::from_iter(range.map(side)),
    };
    let mut flows = Vec::new();
    for port in [tcp(8080), Port { number: 53, protocol: Protocol::Udp }] {
        flows.push(between([local.clone(), remote.clone()], port, Match::From));
        flows.push(between([remote.clone(), local.clone()], port, Match::To));
    }
    let Some(range) = range else { return flows };
    let opening = vec![Match::From(range)];
    if let Some((server, _)) = api_server(facts).filter(|(server, _)| server.is_ipv6() == is_ipv6) {
        let (addresses, links) =
            ([pod.clone(), Address::Known(server.ip())], [local.clone(), link_to(facts, server.ip())]);
        let packet = Packet { is_dnat: true, ..packet(Path::Forward, is_ipv6, addresses, links, tcp(server.port())) };
        let flow = Flow {
            words: "connections from pods to the API server".to_owned(),
            packet,
            is_vital,
            opening: opening.clone(),
        };
        flows.extend(flow.and_reply("replies to pods"));
    }
    let host = own_address(facts, wanted, is_ipv6).map_or(Address::Unknown, Address::Known);
    for need in ports::ports(facts, wanted).into_iter().filter(|need| need.is_for_pods) {
        let packet = packet(Path::In, is_ipv6, [pod.clone(), host.clone()], [local.clone(), None], need.port);
        flows.push(Flow {
            words: format!("{} from {pods}", need.port),
            packet,
            is_vital: is_vital && need.is_vital,
            opening: vec![Match::From(range), Match::Port(need.port)],
        });
    }
    let packet = packet(Path::Out, is_ipv6, [Address::Unknown, pod], [None, local], tcp(8080));
    flows.push(Flow {
        words: format!("the kubelet's probes of {pods}"),
        packet,
        is_vital,
        opening: vec![Match::To(range)],
    });
    flows
}
