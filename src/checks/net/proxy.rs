use crate::facts::services;
use crate::findings::prelude::*;
use crate::fixes::containerd::setting;
use crate::host::proxy::Proxies;
use crate::node::{cluster, proxies, runtime};
use crate::values::masking;

/// Not `Environment=` lines, which `systemctl show` gives to any user, password and all.
const VARIABLES: &str = "/etc/nodeready/proxy.env";

pub const CHECK: Check = Check {
    id: "net.proxy",
    title: "The runtime has the host's proxy, and the cluster's own traffic bypasses it",
    scope: Scope::CONTAINERD,
    worst: Status::Warn,
    needs: &["containerd.installed"],
    explain: "A service does not inherit a shell's proxy, so curl works and pulls time out. Once the runtime has one, the CNI \
        plugins that it starts have it too, and their calls to the API server go to the proxy unless NO_PROXY covers the \
        server, the node, and the pod and Service ranges.\n\
        By hand: set HTTPS_PROXY, HTTP_PROXY and NO_PROXY in a drop-in of the runtime's unit, and restart it. The proxy \
        is taken from the `proxy` setting, this program's environment, or /etc/environment.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let intended = proxies::intended(facts);
    if services::init(facts) != Init::Systemd {
        return match intended.https {
            Some(_) => Err(Error::failed("the runtime's proxy is unknown: nodeready reads it only from systemd units")),
            None => Ok(Finding::skip("no proxy is set")),
        };
    }
    let (service, current) = (runtime::service(facts), proxies::of_runtime(facts)?);
    // A proxy from the environment alone is not passed on where images come from a bundle or a mirror.
    let is_needed = facts.settings.proxy.is_some()
        || facts.settings.installing.offline.is_none() && facts.settings.registries.mirrors.is_empty();
    let is_wrong = facts.settings.proxy.is_some() && current.https != intended.https;
    let mut goal = match (&current.https, &intended.https) {
        (Some(_), _) if !is_wrong => current.clone(),
        (_, Some(_)) if is_needed => Proxies { exempt: format!("{},{}", current.exempt, intended.exempt), ..intended },
        _ => return Ok(Finding::skip("no proxy is set")),
    };
    let uncovered = uncovered(facts, wanted, &goal);
    let view = match &goal.https {
        Some(proxy) if current.https != goal.https => {
            View::warn(format!("the host uses the proxy {}, but {service} does not", masking::url(proxy)))
        }
        _ if !uncovered.is_empty() => {
            View::warn(format!("{service}'s NO_PROXY does not cover {}", and_list(&uncovered)))
        }
        _ => return Ok(View::pass(format!("{service} has a proxy, and the cluster is exempt from it")).into()),
    };
    let kept = goal.exempt.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    goal.exempt = kept.chain(uncovered.iter().map(String::as_str)).collect::<Vec<_>>().join(",");
    let assign = |(name, value): (&str, &str)| format!("{name}={}\n", Grammar::EnvironmentFile.quote(value));
    let variables: String = goal.variables().into_iter().map(assign).collect();
    let drop_in = format!("/etc/systemd/system/{service}.service.d/zz-nodeready-proxy.conf");
    let edits = vec![
        Change::edit(VARIABLES, Edit::ours(Grammar::EnvironmentFile, &variables)).carrying(origins(facts, &goal)?),
        Change::edit(drop_in, Edit::ours(Grammar::Unit, &format!("[Service]\nEnvironmentFile={VARIABLES}\n"))),
    ];
    let evidence = Evidence::new(format!("{service}.service"), format!("has NO_PROXY={}", current.exempt));
    let fix = setting::then_restart(facts, &format!("set the proxy variables in {VARIABLES}"), edits, false);
    Ok(Finding::from(view.citing([evidence])).fix(fix))
}

pub fn origins(facts: &Facts, goal: &Proxies) -> Known<Vec<Origin>> {
    let has_a_login = [&goal.https, &goal.http].into_iter().flatten().any(|proxy| proxy.contains('@'));
    let secret = (has_a_login || proxies::own(facts).is_some()).then_some(Origin::Secret);
    let files = proxies::files(facts)?.into_iter().map(Origin::File);
    Ok(files.chain(["proxy", "no-proxy"].map(Origin::Setting)).chain(secret).collect())
}

/// What would go to the proxy and must not.
fn uncovered(facts: &Facts, wanted: &Wanted, proxies: &Proxies) -> Vec<String> {
    let server = cluster::server(facts).ok().flatten().map(|server| server.trim_start_matches("https://").to_owned());
    let (host, port) = server.as_deref().and_then(|server| server.rsplit_once(':')).unwrap_or_default();
    let node_ip = facts.settings.node_ip.as_deref().map(str::to_owned);
    let own = node_ip.or_else(|| Some(proxies::route_to(facts, server.as_deref()?).ok()?.0.to_string()));
    let hosts = [host.trim_matches(['[', ']'])].into_iter().chain(own.iter().flat_map(|own| own.split(',')));
    let hosts =
        hosts.filter(|host| !host.is_empty() && !proxies.exempts(host, port.parse().unwrap_or(443))).map(str::to_owned);
    let listed = |entry: &&str| proxies.exempt.split(',').any(|own| own.trim() == *entry);
    let asked = facts.settings.no_proxy.iter().flat_map(|list| list.split(','));
    let asked = asked.filter(|entry| !entry.is_empty() && !listed(entry)).map(str::to_owned);
    // k3s adds the ranges by itself.
    let ranges =
        wanted.ranges.iter().filter(|range| !wanted.table().exempts_ranges_from_proxy && !proxies.exempts_range(range));
    hosts.chain(asked).chain(ranges.map(ToString::to_string)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtime_gets_the_hosts_proxy() {
        CHECK.on(Fixture::ready()).is(Status::Skip, "no proxy");
        let host =
            Fixture::ready().file("/etc/environment", "https_proxy=http://u:hunter2@p.example:3128\nno_proxy=.corp\n");
        let trial = CHECK.with(host, "server = 'api.example'\nnode-ip = '10.0.0.7'");
        let trial = trial.is(Status::Warn, "(hidden)@p.example").risks(Risk::Restart);
        assert!(trial.fixed().text(VARIABLES).ends_with("NO_PROXY=\".corp,api.example,10.0.0.7,10.96.0.0/12\"\n"));
        CHECK.with(Fixture::ready().on_openrc(), "proxy = 'http://p.example'").is(Status::Unknown, "systemd");
    }

    #[test]
    fn a_wider_range_covers_the_clusters() {
        let environment = |exempt| format!("Environment=HTTPS_PROXY=http://p.example NO_PROXY={exempt}");
        let with = |exempt| Fixture::ready().service("containerd", &environment(exempt));
        CHECK.on(with("10.0.0.0/8")).is(Status::Pass, "exempt");
        CHECK.on(with("10.96.0.1")).is(Status::Warn, "10.96.0.0/12").fixed();
    }
}
