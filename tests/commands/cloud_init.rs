//! The user-data. The lab gives it to the real cloud-init.

use std::io::Read;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::tree::{Said, Tree, nodeready, run};

const TOKEN: &str = "abcdef.0123456789abcdef";

fn write(further: &[&str]) -> Said {
    run(nodeready(&format!("cloud-init --server api.example --ca-cert-hash sha256:{}", "0".repeat(64))).args(further))
}

/// The mode and the text of the file whose path ends so.
fn file(user_data: &Said, end: &str) -> (String, String) {
    let whole: Value = serde_saphyr::from_str(&user_data.stdout).unwrap();
    let file =
        whole["write_files"].as_array().unwrap().iter().find(|file| file["path"].as_str().unwrap().ends_with(end));
    let [mode, content] = ["permissions", "content"].map(|key| file.unwrap()[key].as_str().unwrap().to_owned());
    if file.unwrap()["encoding"].is_null() {
        return (mode, content);
    }
    let mut text = String::new();
    flate2::read::GzDecoder::new(&BASE64_STANDARD.decode(content).unwrap()[..]).read_to_string(&mut text).unwrap();
    (mode, text)
}

#[test]
fn the_token_is_in_one_private_file_and_text_stays_text() {
    let argument = "host.swap: é \"'$(x) #";
    let said = write(&["--token", TOKEN, "--skip", argument]);
    assert!(said.stdout.starts_with("#cloud-config\n") && said.stdout.matches(TOKEN).count() == 1);
    assert_eq!(file(&said, "token-file"), ("0600".to_owned(), format!("{TOKEN}\n")));
    let (mode, settings) = file(&said, "config.toml");
    assert_eq!((mode.as_str(), settings.parse::<toml::Table>().unwrap()["skip"][0].as_str()), ("0600", Some(argument)));
    assert!(
        said.stdout.contains("power_state")
            && !write(&["--token", TOKEN, "--no-reboot"]).stdout.contains("power_state")
    );
}

#[test]
fn it_names_each_secret_that_it_holds_and_shows_none() {
    let tree = Tree::stock();
    tree.write("login", "user:canary\n");
    let login = format!("--registry-auth=r.example={}", tree.path("login").display());
    tree.write("proxy.toml", "proxy = 'http://u:a/canary@p.example'");
    let proxy = format!("--config={}", tree.path("proxy.toml").display());
    tree.write("key", &"c".repeat(64));
    let key = format!("--certificate-key-file={}", tree.path("key").display());
    let binary = ["--binary-url=https://a.example/b?sig=canary", &format!("--binary-sha256={}", "0".repeat(64))];
    let secrets: [(&[&str], &str); 6] = [
        (&[&login], "registry login for r.example"),
        (&["--role=control-plane", &key], "certificate key"),
        (&[&proxy], "proxy login"),
        (&["--kubelet-arg=manifest-url-header=a:canary"], "--kubelet-arg manifest-url-header"),
        (&["--download-mirror=https://canary@d.example"], "--download-mirror"),
        (&binary, "--binary-url"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..16 {
        let (given, has_token) = (secrets.map(|_| random.bool()), random.bool());
        let mut flags = vec![if has_token { "--token=abcdef.canary0123456789" } else { "--token-command=fetch it" }];
        flags.extend(secrets.iter().zip(given).filter(|(_, is_given)| *is_given).flat_map(|((flags, _), _)| *flags));
        let said = write(&flags);
        let note = said.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.code == 0 && !note.contains("canary") && !note.contains("cccc"), "{note}");
        assert_eq!(
            (secrets.map(|(_, name)| note.contains(name)), note.contains("join token")),
            (given, has_token),
            "{note}"
        );
    }
    let harmless = [
        "--token-command=aws ssm get-parameter --name join-token --with-decryption",
        "--download-mirror=https://d.example",
    ];
    assert_eq!(write(&harmless).stderr, "");
}

#[test]
fn the_need_for_a_reboot_is_a_failure_where_nobody_makes_one() {
    let code = |further: &[&str]| {
        let script = file(&write(&[&["--token", TOKEN], further].concat()), "first-boot").1;
        run(Command::new("sh").arg("-c").arg(format!("nodeready() {{ return 3; }}\n{script}"))).code
    };
    assert_eq!((code(&[]), code(&["--no-reboot", "--allow=reboot"])), (0, 3));
}

#[test]
fn a_token_command_is_left_for_the_host_to_run() {
    let said = write(&["--token-command", "/no/such/program 'a b'"]);
    assert!(file(&said, "config.toml").1.contains("/no/such/program 'a b'") && !said.stdout.contains("token-file"));
}

#[test]
fn mistakes_are_refused_before_any_host_boots() {
    let tree = Tree::stock();
    tree.write("large.crt", &std::iter::repeat_with(fastrand::alphanumeric).take(30_000).collect::<String>());
    let large = format!("--token={TOKEN} --registry-ca=r.example={}", tree.path("large.crt").display());
    for (flags, words) in [
        ("", "no token"),
        ("--token-file=/nonexistent", "/nonexistent"),
        ("--token=a --allow=hots.swap", "host.swap"),
        ("--token=a --binary-url=https://a/b", "--binary-sha256"),
        ("--token=a", "not a kubeadm bootstrap token"),
        ("--token-command=a --binary-url=https://a/b --binary-sha256=12", "64 hexadecimal"),
        (&large, "clouds allow 16384"),
    ] {
        let said = write(&flags.split_whitespace().collect::<Vec<_>>());
        assert!(said.code == 2 && said.stderr.contains(words) && said.stdout.is_empty(), "{flags}: {}", said.stderr);
    }
}

#[test]
fn a_download_with_another_checksum_is_not_installed() {
    let tree = Tree::stock();
    // A stand-in for curl, and no way on to the host's own programs.
    let stubs = "curl() { echo other >\"$7\"; }; install() { exit 9; }; nodeready() { exit 9; }\n";
    let said =
        write(&["--token", TOKEN, "--binary-url", "https://a.example/$(x)@SUM@'", "--binary-sha256", &"0".repeat(64)]);
    tree.write("script", &(stubs.to_owned() + &file(&said, "first-boot").1));
    let ran = run(Command::new("sh").arg(tree.path("script")));
    assert!(ran.code == 1 && ran.stderr.starts_with("nodeready: the download's checksum is"), "{}", ran.stderr);
}
