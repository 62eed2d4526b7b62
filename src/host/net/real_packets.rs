//! Holds `formats::ruleset` against the kernel: generated rules, and real packets through three network namespaces.

use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Duration;

use fastrand::Rng;
use nix::sched::{CloneFlags, setns, unshare};

use crate::formats::ruleset::{Address, Packet, Path, Ruleset, iptables, nft};
use crate::host::Host;

const RULESETS: u64 = 120;
const PORTS: [u16; 2] = [8472, 10250];

/// A match as iptables and as nft spell it. Those of one row exclude each other in iptables.
#[rustfmt::skip]
const MATCHES: &[&[[&str; 2]]] = &[
    &[["-s 10.0.0.0/24", "ip saddr 10.0.0.0/24"], ["! -s 10.42.0.2", "ip saddr != 10.42.0.2"], ["-s 10.42.0.0/16", "ip saddr $pods"],
        ["-m set --match-set nodes src", "ip saddr @nodes"], ["-m iprange --src-range 10.0.0.2-10.0.0.9", "ip saddr 10.0.0.2-10.0.0.9"]],
    &[["-d 10.0.0.2", "ip daddr { 10.0.0.2, 192.0.2.0/24 }"], ["! -d 10.42.0.0/16", "ip daddr != 10.42.0.0/16"],
        ["-m addrtype --dst-type LOCAL", "fib daddr type local"]],
    &[["-p tcp", "meta l4proto tcp"], ["! -p tcp", "ip protocol != tcp"], ["-p udp --dport 8472", "udp dport 8472"],
        ["-p tcp ! --dport 10000:11000", "tcp dport != 10000-11000"], ["-p udp --sport 1024:", "meta l4proto { tcp, udp } th sport 1024-65535"],
        ["-p tcp -m multiport --dports 22,10250", "tcp dport { ssh, 10250 }"], ["-p tcp --syn", "tcp dport @ports"]],
    &[["-i eth0", "iifname \"eth0\""], ["! -i cni+", "iifname != \"cni*\""], ["-i lo", "iif lo"]],
    &[["-o cni0", "oifname { \"cni0\", \"lo\" }"], ["! -o eth+", "meta oifname != \"eth*\""]],
    &[["-m conntrack --ctstate NEW", "ct state new"], ["-m state --state RELATED,ESTABLISHED", "ct state established,related"],
        ["-m mark --mark 0x4000/0x4000", "meta mark 0x4000"], ["-m comment --comment \"a -j DROP\"", "counter log prefix \"drop\""]],
];

fn generate(rng: &mut Rng, syntax: usize) -> String {
    let chains = ["INPUT", "FORWARD", "OUTPUT", "one", "two"];
    let mut text = [
        "*filter\n:one - [0:0]\n:two - [0:0]\n",
        "flush ruleset\ndefine pods = 10.42.0.0/16\ntable inet t {\nset nodes { type ipv4_addr; elements = { 10.0.0.1, 10.0.0.7 } }\n\
         set ports { type inet_service; elements = { 8472 } }\n",
    ][syntax]
        .to_owned();
    for (at, chain) in chains.iter().enumerate().rev() {
        let policy = if rng.u8(..3) == 0 { "drop" } else { "accept" };
        text += &match (syntax, at) {
            (0, ..3) => format!(":{chain} {} [0:0]\n", policy.to_uppercase()),
            (0, _) => String::new(),
            (_, ..3) => {
                format!("chain {chain} {{ type filter hook {} priority 0; policy {policy};\n", chain.to_lowercase())
            }
            _ => format!("chain {chain} {{\n"),
        };
        for _ in 0..rng.u8(..5) {
            let is_allowed =
                |own: &&str| !(*chain == "INPUT" && own.contains("-o ") || *chain == "OUTPUT" && own.contains("-i "));
            let picked = MATCHES.iter().filter_map(|row| row.get(rng.usize(..row.len() * 4)).map(|own| own[syntax]));
            let matches = picked.filter(is_allowed).collect::<Vec<_>>().join(" ");
            let mut verdicts =
                vec![["-j ACCEPT", "accept"], ["-j DROP", "drop"], ["-j REJECT", "reject"], ["-j RETURN", "return"]];
            verdicts.extend([["-j two", "jump two"], ["-g two", "goto two"]].into_iter().filter(|_| at < 4));
            let mapped = "iifname vmap { \"eth0\" : jump one, \"cni0\" : goto two, \"lo\" : accept }";
            verdicts.extend([["-j one", "jump one"], ["-g one", mapped]].into_iter().filter(|_| at < 3));
            let verdict = verdicts[rng.usize(..verdicts.len())][syntax];
            text += &if syntax == 0 {
                format!("-A {chain} {matches} {verdict}\n")
            } else {
                format!("{matches} {verdict}\n")
            };
        }
        text += ["", "}\n"][syntax];
    }
    text + ["COMMIT\n", "}\n"][syntax]
}

struct Namespace(OwnedFd);

impl Namespace {
    fn new() -> Self {
        let make = || {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            Self(std::fs::File::open("/proc/thread-self/ns/net").unwrap().into())
        };
        std::thread::spawn(make).join().unwrap()
    }

    fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    fn run(&self, command: &str, input: &str) -> String {
        let words: Vec<_> = command.split(' ').collect();
        self.enter(|| duct::cmd(words[0], &words[1..]).stdin_bytes(input).read())
            .unwrap_or_else(|why| panic!("{why}\n{input}"))
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&self.0))
    }
}

/// Whether a datagram arrives, or a connection is made. What is expected to pass is given long enough.
fn passes(from: &Namespace, to: &Namespace, packet: &Packet, address: SocketAddr, is_expected: bool) -> bool {
    let patience = Duration::from_millis(if is_expected { 900 } else { 10 });
    if packet.protocol == "tcp" {
        let _listener = to.enter(|| TcpListener::bind(address).unwrap());
        return from.enter(|| TcpStream::connect_timeout(&address, patience).is_ok());
    }
    let socket = to.enter(|| UdpSocket::bind(address).unwrap());
    socket.set_read_timeout(Some(patience)).unwrap();
    from.enter(|| UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"a", address).is_ok()) && socket.recv(&mut [0]).is_ok()
}

#[test]
#[ignore = "needs root, iptables, ipset and nft"]
fn real_packets_fare_as_the_walk_says() {
    let [peer, host, pod] = [(); 3].map(|()| Namespace::new());
    for (other, link, network, [own, theirs]) in [(&peer, "eth0", "10.0.0", [2, 1]), (&pod, "cni0", "10.42.0", [1, 2])]
    {
        let up = |link, last| format!("address add {network}.{last}/24 dev {link}\nlink set {link} up\n");
        host.run(
            "ip -batch -",
            &format!("link add {link} type veth peer name out netns {}\n{}", other.path(), up(link, own)),
        );
        other.run("ip -batch -", &format!("{}route add default via {network}.{own}\n", up("out", theirs)));
    }
    host.enter(|| std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap());
    host.run("ipset restore", "create nodes hash:ip\nadd nodes 10.0.0.1\n");
    let sets = iptables::sets(&host.run("ipset save", ""));
    let ways = [
        (Path::In, [&peer, &host], ["10.0.0.1", "10.0.0.2"], ["eth0", ""]),
        (Path::In, [&pod, &host], ["10.42.0.2", "10.0.0.2"], ["cni0", ""]),
        (Path::Out, [&host, &peer], ["10.0.0.2", "10.0.0.1"], ["", "eth0"]),
        (Path::Forward, [&pod, &peer], ["10.42.0.2", "10.0.0.1"], ["cni0", "eth0"]),
        (Path::Forward, [&peer, &pod], ["10.0.0.1", "10.42.0.2"], ["eth0", "cni0"]),
    ];
    let (mut fates, mut harmless, other) = ([0, 0], 0, Namespace::new());
    other.run("ipset create nodes hash:ip", "");
    let drops_nothing = |own: &Namespace| own.enter(|| Host::live().nf_tables_drops_nothing(&[]));
    let may_drop = |rules: &str| {
        let rules = rules.replace("a -j DROP", "").replace("\"drop\"", "").to_lowercase();
        ["drop", "reject", "vmap"].iter().any(|word| rules.contains(word))
    };
    for seed in 0..RULESETS {
        let mut rng = Rng::with_seed(seed);
        let (syntax, port) = (seed as usize % 2, PORTS[rng.usize(..2)]);
        let written = generate(&mut rng, syntax);
        host.run("nft flush ruleset", "");
        host.run(["iptables-nft-restore", "nft -f -"][syntax], &written);
        let listed = host.run(["iptables-nft-save", "nft list ruleset"][syntax], "");
        assert_eq!(drops_nothing(&host), !may_drop(&written), "seed {seed}\n{written}");
        // Few of these drop nothing, so each is also tried with its drops made harmless, all or all but the first.
        for spared in [0, 1] {
            let words = [["DROP", "REJECT", "ACCEPT"], ["drop", "reject", "accept"]][syntax];
            let at = written.find(words[0]).map_or(0, |at| (at + words[0].len()) * spared);
            let eased =
                written[..at].to_owned() + &written[at..].replace(words[0], words[2]).replace(words[1], words[2]);
            other.run("nft flush ruleset", "");
            other.run(["iptables-nft-restore", "nft -f -"][syntax], &eased);
            assert_eq!(drops_nothing(&other), !may_drop(&eased), "seed {seed}\n{eased}");
            harmless += usize::from(!may_drop(&eased));
        }
        let read = |text: &str| if syntax == 0 { iptables::read(text, "ip", &sets) } else { nft::read(text.lines()) };
        for ((path, [from, to], addresses, links), protocol) in
            ways.iter().flat_map(|way| ["tcp", "udp"].map(|own| (way, own)))
        {
            let addresses = addresses.map(|address| address.parse::<IpAddr>().unwrap());
            let packet = Packet {
                path: *path,
                is_ipv6: false,
                protocol: protocol.to_owned(),
                addresses: addresses.map(Address::Known),
                ports: [40000, port],
                links: links.map(|link| Some(link.to_owned())),
                is_reply: false,
                is_dnat: false,
            };
            let is_let_through = |ruleset: Ruleset| {
                let blocked = [
                    ruleset.blocks(&packet),
                    if protocol == "tcp" { ruleset.blocks(&packet.reply()) } else { Vec::new() },
                ];
                assert!(
                    blocked.iter().flatten().all(|one| one.unless.is_none()),
                    "a rule is not followed:\n{written}\n{listed}"
                );
                blocked.iter().all(Vec::is_empty)
            };
            let said = [is_let_through(read(&written)), is_let_through(read(&listed))];
            let real = passes(from, to, &packet, SocketAddr::new(addresses[1], port), said[0]);
            assert_eq!(said, [real; 2], "seed {seed}, {packet:?}\n{written}\n{listed}");
            fates[usize::from(real)] += 1;
        }
    }
    assert!(fates.iter().all(|count| *count > RULESETS * 2), "dropped and passed: {fates:?}");
    assert!(harmless > RULESETS as usize / 2, "only {harmless} drop nothing");
}

#[test]
#[ignore = "needs root and iptables"]
fn real_packets_that_kubernetes_drops_are_not_the_nodes() {
    let host = Namespace::new();
    let localnet = "-m comment --comment a -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT";
    for (matches, is_harmless) in [
        ("-m conntrack --ctstate INVALID", true),
        (&format!("! -s 127.0.0.0/8 -d 127.0.0.0/8 {localnet}"), true),
        (&format!("! -s 127.0.0.0/8 {localnet}"), false),
        (&format!("-s 127.0.0.0/8 -d 127.0.0.0/8 {localnet}"), false),
        ("-m conntrack ! --ctstate INVALID", false),
        ("-m conntrack --ctstate INVALID,NEW", false),
        ("-m comment --comment a", false),
    ] {
        let rules = format!("*filter\n:KUBE-FIREWALL - [0:0]\n-A KUBE-FIREWALL {matches} -j DROP\nCOMMIT\n");
        host.run("iptables-nft-restore", &rules);
        assert_eq!(host.enter(|| Host::live().nf_tables_drops_nothing(&[])), is_harmless, "{matches}");
    }
}
