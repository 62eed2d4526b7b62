use proptest::prelude::*;
use serde_json::json;

use super::diff::{Author, hunks};
use super::*;

#[rustfmt::skip]
const SHAPES: &[Shape] = &[
    Shape::NodeUnit, Shape::Unit, Shape::Variables, Shape::Ini, Shape::Tuned, Shape::Toml, Shape::Json, Shape::Yaml, Shape::Certificates,
    Shape::Nftables, Shape::Xml, Shape::Ufw, Shape::Sysctl, Shape::Modprobe, Shape::Modules, Shape::Fstab, Shape::Hosts,
    Shape::Resolvers, Shape::Names, Shape::MachineId, Shape::BootMenu, Shape::KernelArguments, Shape::KernelConfig,
    Shape::Mounts, Shape::Sockets, Shape::Packages, Shape::KernelTable, Shape::Searched, Shape::Template,
];
const SOUP: &str = r#"(ExecStart=|Environment=|HTTP_PROXY=|--config|root|kind: |- |menuentry |install |\{\{|\}\}|"""|<a |://|[ \n\n"'\\=:,.#@$<>\[\]{}aé]){0,24}"#;

fn cut(shape: Shape, file: &str) -> String {
    text(shape, file, &Sought::new())
}

proptest! {
    #![proptest_config(crate::values::seeded())]

    #[test]
    fn any_text_has_an_excerpt_with_no_more_lines(file in SOUP, other in SOUP) {
        for shape in SHAPES {
            prop_assert!(cut(*shape, &file).lines().count() <= file.split('\n').count(), "{shape:?}");
        }
        prop_assert_eq!(hunks("/a.toml", &file, &other, Author::Other).is_empty(), file == other);
        prop_assert!(!log_line(&file).contains('\0'));
    }

    #[test]
    fn toml_is_malformed_where_it_was(file in r#"((\[a\]|\[b\.c\]|a = |b\.c = |root = |"x"|'y'|"\\q"|"""|1979-05-27|12345|z|\[|\]|\{|\}|,|#){1,4}\n){1,4}"#) {
        prop_assume!(!file.contains("{{"));
        let is_sound = |text: &str| text.parse::<toml::Table>().is_ok();
        prop_assert_eq!(is_sound(&cut(Shape::Toml, &file)), is_sound(&file), "{}", cut(Shape::Toml, &file));
    }

    #[test]
    fn a_yaml_key_stays_on_its_line_in_any_layout(
        before in r#"(a: SECRET\n|b:\n  - SECRET\n  - c: SECRET\n|e: \[SECRET,\n  SECRET\]\n|# SECRET\n){0,4}(d: \|\n  maxPods: SECRET\n)?"#,
        own in r#"(maxPods: 7|'maxPods': 7 # SECRET|maxPods: &n 7)"#,
        after in r#"(|\nkubeReserved: \{cpu: 1,\n  memory: 1Gi\}|\nkubelet-arg: \[a=SECRET\])"#,
    ) {
        let kept = cut(Shape::Yaml, &format!("{before}{own}{after}"));
        prop_assert!(!kept.contains("SECRET"), "{kept}");
        prop_assert!(kept.lines().nth(before.lines().count()).is_some_and(|line| line.contains("maxPods")), "{kept}");
        prop_assert_eq!(&serde_saphyr::from_str::<serde_json::Value>(&kept).unwrap()["maxPods"], 7);
    }

    #[test]
    fn no_answer_keeps_what_no_check_uses(secret in "[a-z]{12}") {
        let kubeadm = format!("imageRepository: r\napiServer:\n  extraArgs:\n  - value: {secret}\n");
        for (url, reply, used) in [
            ("/configmaps/kubeadm-config", json!({"data": {"ClusterConfiguration": kubeadm, "a": secret}}), "imageRepository: r"),
            ("/configmaps/cluster-info", json!({"data": {"jws-kubeconfig-abcdef": secret}}), "abcdef"),
            ("/nodes/a", json!({"metadata": {"annotations": {"a": secret}}, "spec": {"unschedulable": true}}), "true"),
            ("/v1-k3s/config", json!({"IPSECPSK": secret, "FlannelBackend": "vxlan"}), "vxlan"),
            ("/blobs/sha256:1", json!({"os": "linux", "config": {"Env": [secret]}}), "linux"),
            ("/login?scope=a", json!({"token": secret, "a": secret}), "token"),
        ] {
            let kept = answers::body(url, 200, &reply.to_string());
            prop_assert!(kept.contains(used) && !kept.contains(&secret), "{kept}");
        }
        for (program, said, used) in [
            ("iptables-nft-save", format!("-A FORWARD -m comment --comment {secret} -j DROP"), "-A FORWARD -j DROP"),
            ("nft", format!("tcp dport 22 accept comment \"a {secret}\""), "dport 22 accept"),
            ("firewall-cmd", format!("\trule port port=\"1\" log prefix=\"{secret}\" accept"), "port=\"1\""),
            ("apt-get", format!("Get:1 https://a/{secret}\nInst a"), "Inst a"),
            ("other", secret.clone(), ""),
        ] {
            let kept = answers::output(program, &[], true, [&said, &secret]).concat();
            prop_assert!(kept.contains(used) && !kept.contains(&secret), "{kept}");
        }
    }
}

#[test]
fn a_malformed_document_goes_wrong_on_the_same_line() {
    let yaml = serde_saphyr::from_str::<serde_json::Value>(&cut(Shape::Yaml, "a: 1\n\nb: c: d\n")).unwrap_err();
    let json = cut(Shape::Json, "{\n\"a\": 1,\n}").parse::<serde_json::Value>().unwrap_err();
    assert_eq!((yaml.location().unwrap().line(), json.line()), (3, 3));
}

#[test]
fn a_template_keeps_its_logic_and_none_of_its_secrets() {
    for (template, kept) in [
        ("{{- /* }} SECRET\n */ -}} # SECRET {{ template \"base\" . }}", "{{- /*\n*/ -}} # {{ template `base` . }}"),
        ("{{ if and $a (ne $b `nvidia`) }}", "{{ if and $a (ne $b `nvidia`) }}"),
        ("root = {{ printf \"%q\" \"/a\" }}", "root = {{ printf \"%q\" \"/a\" }}"),
        ("password = {{ printf \"%q\" \"}} .SECRET\" }}", "password = {{ printf \"%q\" \"hidden\" }}"),
        ("a = \"SECRET{{ printf \"%dSECRET\" 1234 }}\"", "a = \"hidden{{ printf `hidden%v` 1 }}\""),
        ("password = \"{{ or .A \"SECRET\" }}\"", "password = \"hidden\""),
        ("a = \"{{.SECRET\"", "a = \"hidden{{ }}\""),
        ("{{ $a := \"SECRET\" }}{{ SECRET }}", "{{ $a := (call \"hidden\") }}{{ hidden }}"),
    ] {
        assert_eq!(cut(Shape::Template, template).trim_end(), kept);
    }
    assert_eq!(cut(Shape::Toml, "password = '{{$SECRET}}' # {{ .SECRET }}"), "password = 'hidden'\n");
}

#[test]
fn a_diff_shows_our_words_but_not_those_that_we_carry_over() {
    let [old, new] = ["", " --a=1"].map(|more| format!("A=b\nKUBELET_EXTRA_ARGS=\"--c d{more}\"\n"));
    let diff = hunks("/etc/default/kubelet", &old, &new, Author::Nodeready);
    assert_eq!(diff, "@@ -2 +2 @@\n-KUBELET_EXTRA_ARGS=\"(hidden)\"\n+KUBELET_EXTRA_ARGS=\"(hidden) --a=1\"\n");
    assert!(!hunks("/etc/default/kubelet", &old, &new, Author::Other).contains("--a"));
}

#[test]
fn a_log_line_loses_a_quoted_value_a_short_flags_and_a_password_taken_for_a_port() {
    for line in
        [r#"msg="x --key=\"one SECRET\" failed""#, "k3s agent -t SECRET failed", r#"invalid port ":SECRET" failed"#]
    {
        let kept = log_line(line);
        assert!(!kept.contains("SECRET") && kept.contains("failed"), "{kept}");
    }
    assert_eq!(log_line("listen tcp :10250: bind"), "listen tcp :10250: bind");
}
