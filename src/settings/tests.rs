use proptest::prelude::*;

use super::*;
use crate::values::ErrorKind;

fn error(text: &str) -> String {
    Settings::from_toml(text).unwrap_err().into()
}

#[test]
fn a_typo_is_named_with_its_line_and_the_nearest_key() {
    assert_eq!(
        error("# ours\n\nkubernetes_verison = \"1.34\"\n"),
        "test.toml:3: unknown key `kubernetes_verison`; the nearest valid key is `kubernetes-version`"
    );
    assert!(error("profiles = []").ends_with("`profile`"));
}

#[test]
fn a_bad_value_is_named_but_a_token_is_not_quoted() {
    assert_eq!(error("\nwait = 'soon'"), "test.toml:2: invalid wait `soon`: expected one of ready, registered, none");
    assert_eq!(error("server = ['a', 'b']"), "test.toml:1: `server` takes one value, not a list");
    let unclosed = error("server = 'a'\ntoken = \"abcdef.0123456789abcdef");
    assert!(unclosed.starts_with("test.toml:2: ") && !unclosed.contains("abcdef"), "{unclosed}");
}

#[test]
fn a_file_is_read_as_editors_save_it() {
    let settings =
        Settings::from_toml("\u{feff}profile = 'K3s, flannel'\r\n  kubernetes-version = 1.30 # pinned\r\n").unwrap();
    assert_eq!(settings.kubernetes_version.unwrap().value.series(), (1, 30));
    assert_eq!(settings.target.unwrap().value.0, "k3s");
}

#[test]
fn flags_beat_the_environment_which_beats_the_file_which_beats_profiles() {
    let source = |key: &str| Source::Flag(key.to_owned());
    let file = b"profile = 'ipvs'\nproxy-mode = 'nftables'\nnode-name = 'file'\nwait = 'none'\nskip = ['a']";
    let file = layer::parse_file("f", file).unwrap();
    let environment = |name: &str| match name {
        "NODEREADY_NODE_NAME" => Some("variable".to_owned()),
        "NODEREADY_WAIT" => Some("registered".to_owned()),
        _ => None,
    };
    let flags = [Entry::new("node-name", "flag", source("node-name")), Entry::new("skip", "b,c", source("skip"))];
    let settings = Settings::fold(file, Vec::new(), &environment, &flags).unwrap();
    assert_eq!(settings.proxy_mode.unwrap().value, ProxyMode::Nftables);
    assert_eq!(settings.wait, Wait::Registered);
    assert_eq!(&*settings.node_name.unwrap(), "flag");
    assert_eq!(settings.skip.iter().map(|skip| &skip.value.pattern).collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[test]
fn profiles_are_valid_and_compose() {
    for (name, _) in profiles::BUILT_IN {
        Settings::from_toml(&format!("profile = '{name}'")).unwrap();
    }
    let settings = Settings::from_toml("profile = ['kubeadm', 'flannel', 'wireguard']").unwrap();
    assert_eq!(settings.bridge_netfilter, Need::Required);
    assert_eq!(settings.modules.iter().map(|module| &**module).collect::<Vec<_>>(), ["bridge", "vxlan", "wireguard"]);
    assert!(error("profile = 'kubeadm,k3s'").contains("different targets"));
    assert!(error("profile = 'flanel'").contains("flannel"));
}

#[test]
fn two_equal_sources_of_the_token_are_refused() {
    assert!(error("token = 'a'\ntoken-file = '/b'").contains("both give the token"));
    let settings = Settings::from_toml("token-command = \"echo ' a b '\"").unwrap();
    assert_eq!(settings.token.unwrap().get().unwrap().expose(), "a b");
}

#[test]
fn a_token_that_cannot_be_had_is_the_operators_mistake_or_the_commands_failure() {
    for (setting, kind) in [
        ("token = '${TOKEN}'", ErrorKind::Usage),
        ("token-file = '/dev/null'", ErrorKind::Usage),
        ("token-file = '/'", ErrorKind::Usage),
        ("token-command = '\"open'", ErrorKind::Usage),
        ("token-command = 'true'", ErrorKind::Failed),
        ("token-command = '/no/such/program'", ErrorKind::Failed),
    ] {
        assert_eq!(Settings::from_toml(setting).unwrap().token.unwrap().get().unwrap_err().kind, kind, "{setting}");
    }
}

proptest! {
    #![proptest_config(crate::values::seeded())]
    #[test]
    fn an_error_always_has_a_place(text in "((wait|skip|é|\\[x\\]|\"|=| |\\[|\\]|1\\.5|'a'|\r?\n|#)){0,12}") {
        if let Err(error) = Settings::from_toml(&text) {
            prop_assert!(error.to_string().starts_with("test.toml:"), "{error}");
        }
    }
}

#[test]
fn commas_part_a_list_but_not_a_reason() {
    let given = "leave-alone = ['/etc/a,/etc/b', '/etc/c: ours, really']\nignore-preflight = 'NumCPU, Mem'";
    let settings = Settings::from_toml(given).unwrap();
    assert_eq!((settings.leave_alone.len(), settings.ignore_preflight.len()), (3, 2));
}

#[test]
fn keys_are_unique_and_declarations_name_only_known_ones() {
    for setting in ALL.iter() {
        assert_eq!(ALL.iter().filter(|other| other.key == setting.key).count(), 1, "{}", setting.key);
        assert!(setting.after.iter().chain(&setting.conflicts_with).all(|key| Setting::named(key).is_some()));
    }
}

#[test]
fn a_bad_version_gets_an_example_of_the_same_program() {
    for (key, example) in
        [("gpu-toolkit", "1.20.0"), ("containerd", "2.0.11"), ("runc", "1.3.3"), ("kubernetes", "1.34.3")]
    {
        let error = error(&format!("{key}-version = 'latest'"));
        assert!(error.ends_with(&format!("expected a version such as {example}")), "{error}");
    }
}
