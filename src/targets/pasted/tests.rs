use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::host::{Host, Program};
use crate::values::{ErrorKind, command_line};

const CURL: &str = "curl -sfL https://get.k3s.io |";

/// The settings after the target, sorted, and then the flags that are passed on.
fn parse(words: &[&str]) -> Known<String> {
    let words: Vec<_> = words.iter().map(ToString::to_string).collect();
    let pasted = Pasted::parse(&words, vec![Entry::new("node-name", "ours", Source::Assumed)])?;
    let mut settings: Vec<_> =
        pasted.settings[2..].iter().map(|entry| format!("{}={}", entry.key, entry.text)).collect();
    settings.sort();
    Ok([settings, pasted.flags].concat().join(" "))
}

fn refused(line: &str) -> String {
    let error = parse(&[line]).expect_err(line);
    assert_eq!(error.kind, ErrorKind::Usage, "{line}");
    error.to_string()
}

#[test]
fn kubeadms_line_is_read_however_it_was_pasted() {
    let expected = "ca-cert-hash=x,y server=a:1 token=t --v=5";
    let line = "sudo /usr/bin/kubeadm join a:1 --token t \\\r\n\t--discovery-token-ca-cert-hash=x,y --v 5 ";
    assert_eq!(parse(&line.split_whitespace().collect::<Vec<_>>()).unwrap(), expected);
    for line in [
        line.to_owned(),
        line.replace("\r\n", " "),
        line.replace("\r\n", " \n\n> "),
        line.replace("\\\r", ""),
        line.replace(" --token", "\u{a0}--token"),
        format!("$ {line} 2>&1 | tee join.log"),
        format!("# {line}"),
        format!("# On each worker:\n{line} # as root"),
        format!("[root@node ~]# {line}"),
        format!("pi@node:~ $ sudo -E env PATH=$PATH {line}"),
        "kubeadm --v=5 join --token=old --token t --discovery-token t --dry-run=0 --discovery-token-ca-cert-hash x,y -- a:1".into(),
    ] {
        assert_eq!(parse(&[&line]).as_deref(), Ok(expected), "{line}");
    }
}

#[test]
fn the_installers_line_is_read_in_each_form_that_guides_use() {
    for form in [
        "CURL VARIABLES sh",
        "CURL VARIABLES bash -",
        "CURL VARIABLES sh -s agent",
        "CURL VARIABLES sudo -E sh -",
        "CURL sudo VARIABLES sh -s -",
        "CURL sudo -u root --preserve-env env VARIABLES /bin/sh -xs -- agent",
        "CURL sh -s - agent FLAGS",
        "CURL INSTALL_K3S_EXEC='agent FLAGS' sh -s -",
        "CURL INSTALL_K3S_EXEC=agent sh -s - FLAGS",
        "CURL INSTALL_K3S_EXEC='agent \\\n  -s \"https://a\"' K3S_TOKEN=old sh -s - -token t",
        "CURL VARIABLES INSTALL_K3S_EXEC=agent K3S_KUBECONFIG_MODE=644 INSTALL_K3S_CHANNEL=stable sh -s - agent",
        "sudo wget -qO- https://get.k3s.io|VARIABLES sh - ",
        "curl -sfL https://rancher-mirror.rancher.cn/k3s/k3s-install.sh |\r\n INSTALL_K3S_MIRROR=cn \\\r\n VARIABLES sh -",
        "export VARIABLES; CURL sh -",
        "$ export K3S_URL=\"https://a\"\n$ export K3S_TOKEN=t\n$ CURL sh -",
        "K3S_HOST=a && T=t && CURL K3S_URL=https://${K3S_HOST} K3S_TOKEN=\"$T\" sh -",
        "VARIABLES CURL sh -",
        "INSTALL_K3S_SKIP_DOWNLOAD=true VARIABLES ./install.sh",
        "curl -o k3s.sh https://get.k3s.io && chmod +x k3s.sh && sudo sh k3s.sh agent FLAGS",
        "bash <(curl -sfL https://get.k3s.io) agent FLAGS",
        "VARIABLES sh -c \"$(curl -sfL https://get.k3s.io)\"",
        "sudo bash -c 'CURL VARIABLES sh -'",
        "sudo VARIABLES k3s agent &",
    ] {
        let line = (form.replace("CURL", CURL).replace("VARIABLES", "K3S_URL=https://a K3S_TOKEN=t"))
            .replace("FLAGS", "--server https://a --token t");
        let role = if form.contains("agent") { "role=worker " } else { "" };
        assert_eq!(parse(&[&line]), Ok(format!("{role}server=https://a token=t")), "{form}");
    }
}

#[test]
fn k3s_flags_become_settings_or_lines_of_the_drop_in() {
    let line = "K3S_KUBECONFIG_MODE=644 k3s --debug server -t -pw --selinux --docker=F --disable traefik -i 10.0.0.2 \
        --node-ip=fd00::2 --kubelet-arg --max-pods=9 --cluster-init=false -v 2";
    assert_eq!(
        parse(&[line]).unwrap(),
        "k3s-arg=--debug k3s-arg=--disable=traefik k3s-arg=--docker=false k3s-arg=--selinux k3s-arg=--v=2 \
        k3s-arg=--write-kubeconfig-mode=644 kubelet-arg=--max-pods=9 node-ip=10.0.0.2,fd00::2 role=control-plane token=-pw"
    );
}

#[test]
fn each_switch_takes_gos_booleans_and_no_others() {
    for (words, is_on) in [("1 t T true TRUE True", true), ("0 f F false FALSE False", false)] {
        for word in words.split(' ') {
            let kubeadm =
                format!("kubeadm join --control-plane={word} --discovery-token-unsafe-skip-ca-verification={word}");
            let role = if is_on { "control-plane" } else { "worker" };
            assert_eq!(parse(&[&kubeadm]), Ok(format!("role={role} unsafe-skip-ca-verification={is_on}")));
            assert_eq!(parse(&[&format!("K3S_SELINUX={word} sh -")]).unwrap().ends_with("=false"), !is_on);
        }
    }
    for end in ["=no", "=fALSE", "=", "=2", " false"] {
        refused(&format!("kubeadm join a:1 --control-plane{end}"));
        refused(&format!("k3s agent --selinux{end}"));
    }
}

#[test]
fn what_cannot_be_carried_over_is_refused() {
    for (line, error) in [
        ("kubeadm join a:1 --dry-run", "--dry-run cannot"),
        ("k3s agent -d /x", "-d cannot"),
        ("K3S_DATA_DIR=/x sh -", "K3S_DATA_DIR cannot"),
        ("INSTALL_K3S_CHANNEL=latest sh -", "--kubernetes-version"),
        ("INSTALL_K3S_SKIP_START=true sh -", "INSTALL_K3S_SKIP_START cannot"),
        ("kubeadm join a:1 --token", "no value"),
        ("k3s agent --token --selinux", "--token has no value"),
        ("k3s agent --token ''", "is empty"),
        ("kubeadm join a:1 --token a --tls-bootstrap-token b", "two different tokens"),
        ("kubeadm join a:1 --node-name theirs", "twice"),
        ("K3S_TOKEN=t sh -s - --server https://a", "would set up a server"),
        ("INSTALL_K3S_EXEC='-s https://a' sh -", "would set up a server"),
        ("INSTALL_K3S_EXEC=--selinux sh -s agent", "nothing but flags"),
        ("kubeadm init", "`kubeadm join`"),
        ("curl https://get.docker.com | sh -", "and nothing else"),
        ("k3s agent --token a;b", "and nothing else"),
        ("k3s agent\nk3s server", "and nothing else"),
        ("k3s agent --token 'a", "unclosed"),
    ] {
        assert!(refused(line).contains(error), "{line}: {}", refused(line));
    }
}

proptest! {
    #![proptest_config(crate::values::seeded())]

    #[test]
    fn what_nothing_fills_in_is_refused_as_any_value(
        open in select(&["${TOKEN}", "$TOKEN", "$(cat /run/s3cret)", "`cat /run/s3cret`", "<token>", "<your token>", "{{ token }}", "s3cret:${TOKEN}"][..]),
        quote in select(&["", "\"", "'"][..]),
        form in select(&[
            "CURL K3S_URL=https://a K3S_TOKEN=@ sh -",
            "export K3S_TOKEN=@; CURL sh -",
            "CURL sh -s - agent --node-label=a=@",
            "CURL INSTALL_K3S_VERSION=@ sh -",
            "k3s agent --flannel-iface @ --token s3cret",
            "kubeadm join @ --token s3cret",
            "kubeadm join a:1 --certificate-key @",
        ][..]),
    ) {
        let error = refused(&form.replace("CURL", CURL).replace('@', &format!("{quote}{open}{quote}")));
        prop_assert!(error.contains("placeholder") && !error.contains("s3cret"), "{error}");
        prop_assert!(parse(&["k3s", "agent", "--token", open]).is_err());
        let in_exec = format!("INSTALL_K3S_EXEC='agent --token {open}' sh -");
        prop_assert!(!refused(&in_exec).contains("s3cret"));
    }

    #[test]
    fn a_quoted_password_stays_as_it_is(password in "[a-z0-9]{2}[a-zA-Z0-9$!#&;|*\\\\\"<]{0,9}\\$[a-z0-9]{0,4}") {
        let expected = Ok(format!("role=worker token={password}"));
        prop_assert_eq!(&parse(&[&format!("{CURL} K3S_TOKEN='{password}' sh -s agent")]), &expected);
        prop_assert_eq!(&parse(&["k3s", "agent", "--token", &password]), &expected);
    }

    #[test]
    fn no_error_repeats_a_secret(
        line in "(kubeadm join|k3s agent|sh -s -|s3cret123=|K3S_TOKEN=s3cret123)( ?(a:1|--token|--token=|s3cret123|--certificate-key=|--x|'|-v|;|\\$|--selinux=|-)){0,8}",
    ) {
        prop_assert!(parse(&[&line]).err().is_none_or(|error| !error.to_string().contains("s3cret")));
    }

    #[test]
    fn words_are_those_that_sh_makes(
        text in r#"([a-cé=,%]|\\[ a$"'\\\n]|'[a $"\\#;]{0,3}'|"([a '#;|]|\\[a$"\\\n]|\$\{A\}){0,3}"|\$\{A\}| ){0,10}"#,
    ) {
        let script = format!("printf '[%s]' x {text}");
        let printed = Host::live().ask(&Program::new("sh", ["-c", &script]).with("A", "a")).unwrap().stdout;
        let words = &command_line::commands(&script).unwrap()[0].words[2..];
        let ours: String = words.iter().map(|word| format!("[{}]", word.expand(&|_| Some("a".into())).unwrap())).collect();
        prop_assert_eq!(ours, printed);
    }
}
