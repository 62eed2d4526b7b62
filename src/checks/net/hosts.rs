use crate::facts::resolver::{self, HOSTS};
use crate::facts::{kernel, machine};
use crate::findings::prelude::*;
use crate::node::cluster;

pub const CHECK: Check = Check {
    id: "net.hosts",
    title: "localhost and the node's name resolve",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &["host.hostname"],
    explain: "Kubernetes' programs look up `localhost` for their health checks, and are linked statically, so for \
        them only /etc/hosts and DNS are used. A search domain can then send them to another machine. A node name \
        that does not resolve costs a DNS timeout at each sudo, and a warning from kubeadm.\n\
        By hand: put `127.0.0.1 localhost` and `127.0.1.1 NAME` into /etc/hosts.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    let (mut views, mut lines) = (Vec::new(), Vec::new());
    let mut lacking = |name: &str, address: &str| {
        lines.push(format!("{address} {name}"));
        View::warn(format!("{name} does not resolve")).citing([Evidence::new(HOSTS, format!("has no {name}"))])
    };
    views.push(match resolver::hosts_entry(facts, "localhost")? {
        Some(line) => View::pass("").citing([line]),
        None => lacking("localhost", "127.0.0.1"),
    });
    if !machine::is_image(facts) {
        let name = cluster::node_name(facts)?;
        // A name that is given is only a label, unless it is the host's too.
        let is_the_hosts = kernel::host_name(facts).is_some_and(|own| own.eq_ignore_ascii_case(&name));
        views.push(match resolver::hosts_entry(facts, &name)? {
            Some(line) => View::pass("").citing([line]),
            None if !is_the_hosts || name == "localhost" => View::pass(""),
            None => View::or_unknown(
                resolver::resolves(facts, &name)
                    .map(|does| if does { View::pass("") } else { lacking(&name, "127.0.1.1") }),
            ),
        });
    }
    let edits = lines.iter().map(|line| Change::edit(HOSTS, Edit::Append(Grammar::Hosts, line.clone())));
    let fix = Fix::new(format!("add {} to {HOSTS}", and_list(&lines)), edits);
    Ok(Finding::from(View::combined(views, "localhost and the node's name resolve")).fix(fix))
}

#[test]
fn what_dns_does_not_know_is_added() {
    use crate::host::{Output, Program};
    let host = |hosts| Fixture::ready().sysctl("kernel.hostname", "Web1").file(HOSTS, hosts);
    let asked = |code| {
        host("127.0.0.1 localhost # web1\n")
            .answer(&Program::new("getent", ["ahosts", "web1"]), Output { code: Some(code), ..Output::default() })
    };
    CHECK.on(host("::1\tLOCALHOST\r\n10.0.0.2 web1.example web1\r\n")).is(Status::Pass, "");
    CHECK.on(host("10.0.0.2 web1\n")).is(Status::Warn, "localhost does not").fixed();
    CHECK.on(asked(0)).is(Status::Pass, "");
    assert!(CHECK.on(asked(2)).is(Status::Warn, "web1 does not").fixed().text(HOSTS).ends_with("\n127.0.1.1 web1\n"));
    CHECK.on(host("127.0.0.1 localhost\n")).is(Status::Unknown, "running host");
}
