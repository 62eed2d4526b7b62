//! `check` against real sockets on loopback: each network fault has its own words, and no token goes to the wrong server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertifiedKey, KeyPair, PublicKeyData};
use rustls::pki_types::PrivateKeyDer;
use sha2::{Digest, Sha256};

use crate::tree::{Said, nodeready, run};

fn check(port: u16, pin: &str) -> Said {
    let args = format!(
        "check --format json --config /dev/null --profile kubeadm --only cluster.token --server 127.0.0.1:{port} --ca-cert-hash {pin}"
    );
    run(nodeready(&args).env("NODEREADY_TOKEN", "abcdef.0123456789abcdef"))
}

fn identity() -> (CertifiedKey<KeyPair>, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let hash = Sha256::digest(identity.signing_key.subject_public_key_info());
    (identity, hash.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Serves a few connections on a port of its own, and ends with the test.
fn serve(answer: impl Fn(TcpStream, u16) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || listener.incoming().take(100).flatten().for_each(|stream| answer(stream, port)));
    port
}

fn read_request(stream: impl Read) -> String {
    BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

fn tls_config(own: &CertifiedKey<KeyPair>) -> Arc<rustls::ServerConfig> {
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key).unwrap())
}

/// A server that holds `own` key, and names `claimed` as its CA. It keeps every request.
fn impostor(own: &CertifiedKey<KeyPair>, claimed: String) -> (u16, Arc<Mutex<String>>) {
    let tls = tls_config(own);
    let heard = Arc::new(Mutex::new(String::new()));
    let log = Arc::clone(&heard);
    let port = serve(move |stream, port| {
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&tls)).unwrap(), stream);
        log.lock().unwrap().push_str(&read_request(&mut stream));
        let cluster = serde_json::json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": BASE64_STANDARD.encode(&claimed)});
        let kubeconfig = serde_json::json!({"clusters": [{"cluster": cluster}]}).to_string();
        let body =
            serde_json::json!({"data": {"kubeconfig": kubeconfig, "jws-kubeconfig-abcdef": "forged"}}).to_string();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
    });
    (port, heard)
}

/// A machine that is a node judges a server by its own CA, and has no use for a token.
fn is_a_node() -> bool {
    std::path::Path::new("/etc/kubernetes/kubelet.conf").exists()
}

#[test]
fn a_closed_port_plain_http_and_a_hang_up_are_told_apart() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let plain = serve(|mut stream, _| {
        drop(stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")))
    });
    let hanging_up = serve(|mut stream, _| drop(stream.read(&mut [0; 4096])));
    for (port, words) in [(closed, "refused"), (plain, "does not speak TLS"), (hanging_up, "hangs up")] {
        let said = check(port, &identity().1);
        assert!(
            is_a_node() || said.code == 1 && said.finding("cluster.reachable")["summary"].to_string().contains(words),
            "{}",
            said.stdout
        );
    }
}

#[test]
fn no_impostor_gets_the_token() {
    let ((real, pin), (fake, fake_pin)) = (identity(), identity());
    for (claimed, pin, id, words) in [
        (fake.cert.pem(), &pin, "cluster.ca", "does not match the given CA"),
        (real.cert.pem(), &pin, "cluster.ca", "another CA signed it"),
        (real.cert.pem() + &fake.cert.pem(), &pin, "cluster.ca", "another CA signed it"),
        (fake.cert.pem(), &fake_pin, "cluster.token", "a different secret"),
    ] {
        let (port, heard) = impostor(&fake, claimed);
        let said = check(port, pin);
        assert!(is_a_node() || said.finding(id)["summary"].to_string().contains(words), "{}", said.finding(id));
        let heard = heard.lock().unwrap();
        assert!(
            heard.contains("cluster-info")
                && !heard.contains("0123456789abcdef")
                && !said.stdout.contains("0123456789abcdef")
        );
    }
}

/// Checks against a cluster that states cgroupfs, and meets the requests for `path` with these heads first. An empty
/// one hangs up.
fn check_with_setbacks(path: &'static str, setbacks: Vec<&'static str>) -> Said {
    let (own, setbacks) = (identity().0, Mutex::new(setbacks));
    let tls = tls_config(&own);
    let port = serve(move |stream, _| {
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&tls)).unwrap(), stream);
        let setback = read_request(&mut stream).contains(path).then(|| setbacks.lock().unwrap().pop()).flatten();
        let data = serde_json::json!({"ClusterConfiguration": "{}", "kubelet": "cgroupDriver: cgroupfs"});
        let body = serde_json::json!({"data": data, "gitVersion": "v1.34.3"}).to_string();
        let (head, body) = setback.map_or(("200 OK", &*body), |head| (head, ""));
        if !head.is_empty() {
            write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok();
        }
    });
    let cluster = serde_json::json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": BASE64_STANDARD.encode(own.cert.pem())});
    let kubeconfig = serde_json::json!({"clusters": [{"cluster": cluster}], "users": [{"user": {"token": "t"}}]});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let args = "check --format json --config /dev/null --profile kubeadm --only cluster.settings --discovery-file";
    run(nodeready(args).arg(file.path()))
}

#[test]
fn a_server_that_stumbles_is_asked_again() {
    const SETBACKS: [&str; 5] =
        ["429 Slow Down\r\nRetry-After: 0", "429 Slow Down", "500 Error", "503 Unavailable", ""];
    const PATHS: [&str; 5] = ["cluster-info", "/version", "kubeadm-config", "kubelet-config", "kube-proxy"];
    for seed in 0..PATHS.len() {
        let mut chance = fastrand::Rng::with_seed(seed as u64);
        let said = check_with_setbacks(PATHS[seed], vec![SETBACKS[seed], SETBACKS[chance.usize(..SETBACKS.len())]]);
        let driver = &said.json()["wanted"]["cgroup_driver"]["value"];
        assert!(is_a_node() || said.code == 0 && driver == "cgroupfs", "seed {seed}: {}", said.stdout);
    }
}

#[test]
fn a_server_that_stays_busy_leaves_no_verdict() {
    let said = check_with_setbacks("kubelet-config", vec!["429 Slow Down\r\nRetry-After: 3600"]);
    assert!(is_a_node() || said.code == 1 && said.json()["verdict"] == "cannot-tell", "{}", said.stdout);
}

/// Asks a k3s server by a name that its certificate does not list. Gives `cluster.ca`, and what the server heard.
fn check_k3s_by_an_alias(own: &CertifiedKey<KeyPair>, ca: String, flags: &str) -> (serde_json::Value, String) {
    let hash: String = Sha256::digest(&ca).iter().map(|byte| format!("{byte:02x}")).collect();
    let (tls, heard) = (tls_config(own), Arc::new(Mutex::new(String::new())));
    let log = Arc::clone(&heard);
    let port = serve(move |stream, _| {
        let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(Arc::clone(&tls)).unwrap(), stream);
        let request = read_request(&mut stream).to_lowercase();
        log.lock().unwrap().push_str(&request);
        write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{ca}", ca.len()).ok();
    });
    let args = format!(
        "check --format json --config /dev/null --only cluster.ca -- k3s {flags} --server https://localhost:{port}"
    );
    let said = run(nodeready(&args).env("NODEREADY_TOKEN", format!("K10{hash}::server:pw")));
    (said.finding("cluster.ca").clone(), heard.lock().unwrap().clone())
}

#[test]
fn a_k3s_agent_verifies_the_server_as_loopback_and_by_the_pinned_ca_alone() {
    if std::path::Path::new("/var/lib/rancher/k3s").exists() {
        return;
    }
    let (own, other) = (identity().0, identity().0);
    let named = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    for (holder, ca, flags, status) in [
        (&own, &own, "agent", "pass"),
        (&own, &other, "agent", "fail"),
        (&named, &named, "agent", "fail"),
        (&own, &own, "agent --disable-apiserver-lb", "fail"),
        (&own, &own, "server", "fail"),
        (&named, &named, "server", "pass"),
    ] {
        let (finding, heard) = check_k3s_by_an_alias(holder, ca.cert.pem(), flags);
        assert_eq!(finding["status"], status, "{flags}: {finding}");
        assert_eq!(heard.contains("authorization"), status == "pass", "{flags}");
    }
}
