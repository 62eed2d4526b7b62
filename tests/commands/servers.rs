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

/// A server that holds `own` key, and names `claimed` as its CA. It keeps every request.
fn impostor(own: &CertifiedKey<KeyPair>, claimed: String) -> (u16, Arc<Mutex<String>>) {
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let tls = Arc::new(
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key)
            .unwrap(),
    );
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
        (fake.cert.pem(), &pin, "cluster.ca", "does not match the pin"),
        (real.cert.pem(), &pin, "cluster.ca", "another CA signed it"),
        (real.cert.pem() + &fake.cert.pem(), &pin, "cluster.ca", "another CA signed it"),
        (fake.cert.pem(), &fake_pin, "cluster.token", "another secret"),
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
