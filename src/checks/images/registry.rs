use crate::findings::prelude::*;
use crate::host::cri::Stored;
use crate::node::registry::{self, Fault, Kind};
use crate::node::{containerd, kubelet, runtime};

pub const CHECK: Check = Check {
    id: "images.registry",
    title: "Each missing image can be pulled",
    scope: Scope { is_replaced_by_upgrade: true, ..Scope::CONTAINERD },
    worst: Status::Fail,
    needs: &["containerd.cri", "containerd.registry", "net.proxy"],
    explain: "A pull that fails on a mirror falls back to the registry itself, and containerd reports whichever error \
        came last, often just a refused connection. This asks for each missing image's manifest the way containerd \
        would: through its mirrors, with its CAs, logins and proxy. It names the host, and which of DNS, TCP, TLS, \
        proxy, credentials, tag, platform, rate limit or config is at fault.\n\
        It cannot see a pod's imagePullSecrets or the kubelet's credential providers. If your images rely on those, \
        skip this check.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if facts.settings.installing.offline.is_some() || !facts.settings.image_archives.is_empty() {
        return Ok(Finding::skip("images come from archives"));
    }
    let not_yet_started = runtime::embedded(facts).filter(|_| containerd::running_cri(facts).is_err());
    let mut missing = Vec::new();
    for image in super::all(wanted) {
        missing.extend((not_yet_started.is_some() || containerd::stored(facts, image)? == Stored::No).then_some(image));
    }
    let faults: Vec<_> = std::thread::scope(|scope| {
        let asking: Vec<_> = missing.iter().map(|image| scope.spawn(|| registry::pull_fault(facts, image))).collect();
        let panicked = |_| Err(Error::failed("the registry could not be queried"));
        asking.into_iter().map(|asked| asked.join().unwrap_or_else(panicked)).collect()
    });
    let (mut views, mut advice) = (Vec::new(), None);
    let own_pause = not_yet_started
        .and_then(|embedded| (embedded.pause_to_pull)(facts))
        .filter(|_| kubelet::is_member(facts) == Ok(false));
    // The target's pause tag is a guess, and its embedded mirror may serve it, so that one only warns.
    let guessed = own_pause.iter().map(|pause| {
        (pause, registry::pull_fault(facts, pause).map(|fault| fault.filter(|fault| fault.kind != Kind::Tag)), false)
    });
    let certain = missing.iter().zip(faults).map(|(image, fault)| (*image, fault, true));
    for (image, fault, is_certain) in certain.chain(guessed) {
        views.push(match fault {
            Ok(Some(fault)) => {
                advice = advice.or(Some(advise(&fault)));
                View::new(Status::fault(is_certain), format!("cannot pull from {fault}"))
                    .citing([Evidence::new(&fault.host, format!("was asked for {image}"))])
            }
            Ok(None) => View::pass(""),
            Err(why) => View::unknown(why),
        });
    }
    let finding = Finding::from(View::combined(views, "every missing image can be pulled"));
    Ok(Finding { advice: advice.map(str::to_owned), ..finding }.caused_by("net.proxy"))
}

fn advise(fault: &Fault) -> &'static str {
    match fault.kind {
        Kind::Dns => "check the registry's name and /etc/resolv.conf, or pass --registry-mirror",
        Kind::Tcp => "check the port, that the registry is running, and the firewalls on the way",
        Kind::Tls if fault.detail.contains("client certificate") => {
            "set a client certificate as `client` in the registry's hosts.toml"
        }
        Kind::Tls => "pass the registry's CA with --registry-ca HOST=FILE, or use http:// for a mirror that has no TLS",
        Kind::Proxy => "fix the proxy, or add the registry to the runtime's NO_PROXY",
        Kind::Credentials => "pass a login that may pull the image with --registry-auth HOST=FILE",
        Kind::Tag => "check the image's name and tag, or copy the image to that registry",
        Kind::Platform => "copy the image with all of its platforms, or build it for this one",
        Kind::RateLimit => "log in with --registry-auth, use a mirror, or wait",
        Kind::Registry => "check the registry's own log",
        Kind::Config => "correct the registry's hosts.toml, or k3s's registries.yaml",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::host::http::{self, Credentials, Get, Reply, Trust};
    use crate::node::registry::MANIFEST_TYPES;
    use crate::values::{Secret, digest};

    const SETTINGS: &str = "proxy-mode = 'none'\narch = 'amd64'";
    const API: &str = "https://registry.k8s.io/v2/pause";

    fn manifest(reference: &str, credentials: Credentials) -> Get {
        let trust = Trust::Public { pem: String::new(), credentials };
        Get { accept: Some(MANIFEST_TYPES), ..Get::new(format!("{API}/manifests/{reference}"), trust) }
    }

    fn reply(status: u16, body: &str) -> Result<Reply, http::Fault> {
        Ok(Reply { status, body: body.to_owned(), ..Reply::default() })
    }

    fn answering(answer: Result<Reply, http::Fault>) -> Fixture {
        let request = manifest("3.10.1", Credentials::Anonymous);
        Fixture::ready().cri_runs(true).image(PAUSE, Stored::No).answer(&request, answer)
    }

    #[test]
    fn each_fault_has_its_own_mark() {
        let arm_only =
            json!({"manifests": [{"digest": "sha256:a", "platform": {"os": "linux", "architecture": "arm64"}}]});
        for (answer, mark) in [
            (Err(http::Fault::Dns), "registry.k8s.io (DNS)"),
            (Err(http::Fault::Refused), "(TCP)"),
            (Err(http::Fault::Certificate("another CA signed it".into())), "(TLS)"),
            (reply(407, ""), "(proxy)"),
            (reply(401, ""), "(credentials)"),
            (reply(404, ""), "(tag)"),
            (reply(200, &arm_only.to_string()), "(platform): the image is not built for linux/amd64, only for arm64"),
            (reply(429, ""), "(rate limit)"),
            (reply(200, "<html>"), "(registry)"),
        ] {
            CHECK.with(answering(answer), SETTINGS).is(Status::Fail, mark);
        }
    }

    #[test]
    fn a_token_challenge_and_an_index_are_followed() {
        let own = json!({"config": {"digest": format!("sha256:{}", digest::sha256("c"))}, "layers": []}).to_string();
        let name = format!("sha256:{}", digest::sha256(&own));
        let index = json!({"manifests": [{"digest": name, "platform": {"os": "linux", "architecture": "amd64"}}]});
        let challenge = Some(r#"Bearer realm="https://auth.example/t",service="r",scope="s""#.to_owned());
        let bearer = || Credentials::Bearer(Secret::new(""));
        let host = answering(Ok(Reply { status: 401, challenge, ..Reply::default() }))
            .answer(&Get::public("https://auth.example/t?service=r&scope=s"), reply(200, r#"{"token": "t"}"#))
            .answer(&manifest("3.10.1", bearer()), reply(200, &index.to_string()))
            .answer(&manifest(&name, bearer()), reply(200, &own));
        CHECK.with(host, SETTINGS).is(Status::Pass, "");
    }

    #[test]
    fn a_tag_is_resolved_and_pulled_where_capabilities_allow() {
        let own = json!({"config": {"digest": format!("sha256:{}", digest::sha256("c"))}, "layers": []}).to_string();
        let name = format!("sha256:{}", digest::sha256(&own));
        let of_mirror = |what: &str, accept| Get {
            accept,
            ..Get::public(format!("https://m.example/v2/pause/{what}?ns=registry.k8s.io"))
        };
        let with = |settings: &str, upstream| {
            let named = || Ok(Reply { status: 200, digest: Some(name.clone()), ..Reply::default() });
            answering(if upstream { named() } else { Err(http::Fault::Dns) })
                .append(CONTAINERD_CONFIG, &format!("[{CRI}.registry]\nconfig_path = '/c'\n"))
                .file("/c/registry.k8s.io/hosts.toml", &format!("[host.'https://m.example']\n{settings}\n"))
                .answer(&of_mirror("manifests/3.10.1", Some(MANIFEST_TYPES)), named())
                .answer(&of_mirror(&format!("manifests/{name}"), Some(MANIFEST_TYPES)), reply(200, &own))
                .answer(&of_mirror(&format!("blobs/sha256:{}", digest::sha256("c")), None), reply(200, "{}"))
                .answer(&manifest(&name, Credentials::Anonymous), reply(429, ""))
        };
        for (settings, upstream, status, words) in [
            ("", false, Status::Pass, ""),
            ("capabilities = ['Pull', 'resolve']", false, Status::Pass, ""),
            ("capabilities = ['pull']", true, Status::Pass, ""),
            ("capabilities = ['pull']", false, Status::Fail, "m.example is not asked, since its `capabilities` lack"),
            ("capabilities = ['resolve']", true, Status::Fail, "(rate limit)"),
            ("capabilities = ['pull', 'reslove']", true, Status::Unknown, "containerd uses none of it"),
            ("ca = 'gone.pem'", true, Status::Fail, "(config): its settings name /c/registry.k8s.io/gone.pem"),
            ("client = [['/a.crt', '/a.key']]", true, Status::Fail, "/a.crt, which does not exist"),
        ] {
            CHECK.with(with(settings, upstream), SETTINGS).is(status, words);
        }
    }

    #[test]
    fn only_missing_images_are_asked_for() {
        CHECK.with(answering(reply(404, "")).image(PAUSE, Stored::Yes), SETTINGS).is(Status::Pass, "");
        CHECK.with(Fixture::ready(), SETTINGS).is(Status::Unknown, "running host");
    }
}
