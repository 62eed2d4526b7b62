use super::walk::Blocked;
use super::*;

/// From another node to the kubelet.
fn packet() -> Packet {
    let own = "10.0.0.2".parse().unwrap();
    Packet {
        path: Path::In,
        is_ipv6: false,
        protocol: "tcp".to_owned(),
        addresses: [Address::Peer { near: own, outside: vec!["10.42.0.0/16".parse().unwrap()] }, Address::Known(own)],
        ports: [40000, 10250],
        links: [Some("eth0".to_owned()), None],
        is_reply: false,
        is_dnat: false,
    }
}

fn fate(ruleset: &Ruleset) -> &'static str {
    match ruleset.blocks(&packet()).first() {
        None => "open",
        Some(Blocked { unless: Some(_), .. }) => "unknown",
        Some(_) => "shut",
    }
}

const HOOK: &str = "type filter hook input priority 0;";

#[test]
fn the_first_rule_of_nftables_that_matches_decides() {
    for (body, expected) in [
        ("policy drop; tcp dport {\n22, # ssh\n10250\n} accept", "open"),
        ("policy drop; counter tcp dport 10000-11000 ct state new accept comment \"drop\"", "open"),
        ("policy drop; meta l4proto { tcp, udp } th dport 10250 accept", "open"),
        ("policy drop; ct state invalid drop; accept", "open"),
        ("policy drop; iif != lo accept", "open"),
        ("policy drop; ip protocol tcp tcp dport != ssh accept", "open"),
        ("policy drop; tcp dport @open accept", "open"),
        ("policy drop; ip saddr $nodes accept", "open"),
        ("policy drop; iifname vmap { \"lo\" : accept, \"eth*\" : jump good }", "open"),
        ("policy drop; limit rate 5/second burst 9 packets log prefix \"a\" flags all accept", "open"),
        ("ip saddr 10.9.0.1 drop; meta skuid 5 drop; ip6 saddr != ::1 drop; udp dport != 1 drop", "open"),
        ("goto empty; drop", "open"),
        ("counter packets 1 bytes 2 drop", "shut"),
        ("jump empty; log prefix \"in: \" counter reject with icmpx type admin-prohibited", "shut"),
        ("drop; tcp dport 10250 accept", "shut"),
        ("policy drop; iif \"lo\" accept; ct state established,related accept; icmp type echo-request accept", "shut"),
        ("policy drop; ct state vmap { established : accept, invalid: drop }", "shut"),
        ("policy drop; udp dport 10250 accept; tcp dport 22 tcp sport 10250 accept", "shut"),
        ("policy drop; ip saddr $unset tcp dport 22 accept; iifname \"eth1\" accept; mark 0x1 accept", "shut"),
        ("policy drop; ip saddr { 10.42.0.0/16, 203.0.113.5, 127.0.0.0/8 } accept", "shut"),
        ("policy drop; ip saddr 10.9.0.1 accept", "unknown"),
        ("policy drop; ip saddr . tcp dport { 10.0.0.1 . 22 } accept", "unknown"),
        ("policy drop; ip saddr . tcp dport vmap @unset", "unknown"),
        ("policy drop; meta mark set 0x1; meta mark 0x1 accept", "unknown"),
        ("ether saddr 02:00:00:00:00:01 return; drop", "unknown"),
    ] {
        let file = format!(
            "define nodes = {{ 10.0.0.0/24 }}\ntable inet t {{ chain good {{ accept; }}; chain empty {{\n}}\n\
             chain c {{ {HOOK} {body}\n}}\nset open {{ type inet_service; elements = {{ 1, 10250 }} }}\n}}"
        );
        assert_eq!(fate(&nft::read(file.lines())), expected, "{body}");
    }
}

#[test]
fn commands_of_nftables_add_to_a_chain_and_take_it_away() {
    let with = |more: &str| {
        fate(&nft::read(format!("add table t\nadd chain t c {{ {HOOK} }}\nadd rule ip t c drop\n{more}").lines()))
    };
    assert_eq!(with("add rule t c tcp dport 10250 accept"), "shut");
    assert_eq!(
        [with("insert rule t c tcp dport 10250 accept"), with("flush ruleset"), with("delete table t")],
        ["open"; 3]
    );
    assert_eq!(fate(&nft::read(format!("table arp t {{ chain c {{ {HOOK} policy drop; }}; }}").lines())), "open");
}

#[test]
fn there_is_room_only_above_a_line_that_starts_a_statement_in_a_block() {
    let file =
        format!("table t {{\nchain c {{ {HOOK} drop;\ntcp dport {{\n1 }} accept; drop\n}}\n}}\nadd rule t c drop");
    let ruleset = nft::read(file.lines());
    assert_eq!([1, 2, 3, 4, 6].map(|line| ruleset.has_room_above(line)), [false, true, false, true, false]);
}

#[test]
fn the_first_rule_of_iptables_that_matches_decides() {
    let sets = iptables::sets("create nodes hash:net family inet\nadd nodes 10.0.0.0/24\ncreate none hash:ip\n");
    for (rules, expected) in [
        ("-A INPUT -p tcp -m multiport --dports 22,10000:11000 -j ACCEPT", "open"),
        ("[1:2] -A INPUT ! -i lo -m comment --comment \"-j DROP \\\" -i x\" -j ACCEPT", "open"),
        ("-A INPUT -m set --match-set nodes src -j ACCEPT", "open"),
        ("-A INPUT -s 10.0.0.0/255.0.0.0 -i eth+ -j a\n-A a -p tcp --syn -j ACCEPT", "open"),
        ("-A INPUT -j DROP\n-I INPUT 1 -m addrtype --dst-type LOCAL -j ACCEPT", "open"),
        ("-A INPUT -j LOG --log-prefix x\n-A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT", "shut"),
        ("-A INPUT -j a\n-A a -m owner --uid-owner 1 -j RETURN\n-A a -j a", "shut"),
        ("-A INPUT -m set --match-set none src -j ACCEPT\n-A INPUT -m mark --mark 0x4000/0x4000 -j ACCEPT", "shut"),
        ("-A INPUT -m set --match-set other src -j ACCEPT", "unknown"),
        ("-A INPUT -j a\n-A a -m mac --mac-source 02:00:00:00:00:01 -j RETURN\n-A a -j DROP", "unknown"),
    ] {
        let file = format!("*nat\n:INPUT DROP\nCOMMIT\r\n*filter\r\n:INPUT DROP [0:0]\n:a - [0:0]\n{rules}\nCOMMIT\n");
        assert_eq!(fate(&iptables::read(&file, "ip", &sets)), expected, "{rules}");
    }
}

proptest::proptest! {
    #![proptest_config(crate::values::seeded())]

    #[test]
    fn any_words_are_read_and_walked(
        words in proptest::collection::vec(
            "ip|saddr|tcp|dport|vmap|jump|goto|c|!=|!|:|\\.|@s|\\$v|set|mark|meta|limit|\\{|\\}|;|\n|\"|é|1-2|drop|-A INPUT|-I INPUT|-j|9|-s",
            0..40,
        )
    ) {
        let text = words.join(" ");
        let rulesets = [nft::read(format!("table t {{ chain c {{ {HOOK}\n{text}").lines()), iptables::read(&text, "ip", &Default::default())];
        for blocked in rulesets.iter().flat_map(|ruleset| ruleset.blocks(&packet())) {
            proptest::prop_assert!(blocked.rule <= Some(text.lines().count()));
        }
    }
}
