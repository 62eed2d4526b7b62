//! `kubeadm init`. It always gets a config file, so that no token is on its command line.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::control_plane::ADMIN_KUBECONFIG;
use super::join::{self, configuration};
use super::{Kubeadm, run};
use crate::facts::{Facts, programs};
use crate::formats::yaml;
use crate::node::cluster::{self, certificates};
use crate::node::{Wanted, containerd};
use crate::settings::Settings;
use crate::targets::{Init, Join, Step};
use crate::values::{Error, Known, Secret, Version};

impl Init for Kubeadm {
    fn validate_init(&self, facts: &Facts, wanted: &Wanted) -> Known<()> {
        let settings = facts.settings;
        join::validate_node(settings).and(self.validate_token(settings))?;
        if wanted.version.as_ref().is_none_or(|version| version.value.patch.is_none()) && run::program(facts).is_err() {
            return Err(Error::usage("kubeadm is not installed: pass a full --kubernetes-version, such as 1.34.3"));
        }
        let is_for_the_node = settings.node_name.is_some()
            || settings.node_ip.is_some()
            || settings.advertise_address.is_some()
            || settings.token.is_some()
            || settings.certificate_key.is_some()
            || !(settings.node_labels.is_empty()
                && settings.node_taints.is_empty()
                && settings.kubelet_args.is_empty());
        match &settings.kubeadm_config {
            Some(file) if is_for_the_node && has(settings, "InitConfiguration")? => Err(Error::usage(format!(
                "{} has an InitConfiguration: put the node's name, addresses, labels, flags and token there",
                file.path
            ))),
            _ => Ok(()),
        }
    }

    fn init(&self, facts: &Facts, wanted: &Wanted, flags: &[String]) -> Known<Vec<Step>> {
        let (settings, kubeadm, (ignored, note)) = (facts.settings, run::program(facts)?, run::ignored(facts, wanted));
        let (version, mut flags) = (programs::version_of(facts, &kubeadm)?, flags.to_vec());
        let token = settings.token.as_ref().map(|token| token.get().cloned()).transpose()?;
        let mut documents = Vec::from_iter(settings.kubeadm_config.as_ref().map(|file| file.text.expose().to_owned()));
        if !has(settings, "InitConfiguration")? {
            let mut node = json!({
                "apiVersion": configuration::api_version(&version),
                "kind": "InitConfiguration",
                "bootstrapTokens": [{"token": token.as_ref().map(Secret::expose), "ttl": take(&mut flags, "--token-ttl").pop()}],
                "certificateKey": settings.certificate_key.as_ref().map(Secret::expose),
                "localAPIEndpoint": {"advertiseAddress": settings.advertise_address, "bindPort": settings.bind_port},
                "nodeRegistration": configuration::registration(settings, &version, &containerd::cri_socket(facts), &[]),
            });
            join::add_the_hosts_own(facts, &mut node)?;
            documents.push(node.to_string());
        }
        if !has(settings, "ClusterConfiguration")? {
            let release = wanted.version.as_ref().map(|version| &version.value).filter(|own| own.patch.is_some());
            documents
                .push(cluster_configuration(settings, &version, release.unwrap_or(&version), &mut flags).to_string());
        }
        flags.extend((!ignored.is_empty()).then(|| format!("--ignore-preflight-errors={}", ignored.join(","))));
        // The marker in front makes kubeadm read YAML, and not one JSON value.
        let config = documents.iter().map(|text| format!("---\n{}\n", text.trim_start_matches("---\n"))).collect();
        let secrets = Vec::from_iter(token.into_iter().chain(settings.certificate_key.clone()));
        let init = run::step(kubeadm, [vec!["init".to_owned()], flags].concat(), Some(config), secrets);
        Ok(note.into_iter().chain([Step::Begin, init]).collect())
    }

    fn join_flags(&self, facts: &Facts) -> Known<(Vec<String>, String)> {
        let own = cluster::member(facts)?.ok_or(Error::absent("the host has not joined a cluster"))?;
        // The kubelet's kubeconfig may name this node, where the administrator's names the cluster.
        let server = admin(facts)?.server().trim_start_matches("https://").to_owned();
        let pins = certificates::pins(&own.ca).into_iter().flat_map(|pin| ["--ca-cert-hash".to_owned(), pin]);
        Ok((["--server".to_owned(), server].into_iter().chain(pins).collect(), "kubeadm token create".to_owned()))
    }

    fn join_token(&self, facts: &Facts) -> Known<Secret> {
        let path = "/api/v1/namespaces/kube-system/secrets?fieldSelector=type%3Dbootstrap.kubernetes.io%2Ftoken";
        let token = |secret: &Value| {
            let field = |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
            let has_expired =
                field("expiration").and_then(|time| time.parse().ok()).is_some_and(|end| facts.host.now() > end);
            let joins =
                ["signing", "authentication"].iter().all(|usage| field(&format!("usage-bootstrap-{usage}")).is_some());
            (joins && !has_expired).then_some(Secret::new(format!("{}.{}", field("token-id")?, field("token-secret")?)))
        };
        admin(facts)?.list(path)?.iter().find_map(token).ok_or(Error::absent("the cluster has no valid token"))
    }
}

fn admin<'a>(facts: &Facts<'a>) -> Known<cluster::Admin<'a>> {
    let text = facts.host.text(ADMIN_KUBECONFIG)?.ok_or(Error::absent(format!("{ADMIN_KUBECONFIG} does not exist")))?;
    cluster::admin(facts, ADMIN_KUBECONFIG, &text)
}

/// Whether the operator's config has a document of this kind.
fn has(settings: &Settings, kind: &str) -> Known<bool> {
    let documents =
        settings.kubeadm_config.as_ref().map(|file| yaml::parse_all(&file.path, file.text.expose())).transpose()?;
    Ok(documents.into_iter().flatten().any(|document| document["kind"] == kind))
}

/// Removes a flag, and gives its values. One that stays is refused by kubeadm, as it would be beside a config.
fn take(flags: &mut Vec<String>, name: &str) -> Vec<String> {
    let start = format!("{name}=");
    let own: Vec<_> = flags.extract_if(.., |flag| flag.starts_with(&start)).collect();
    own.iter().flat_map(|flag| flag[start.len()..].split(',')).map(str::to_owned).collect()
}

fn cluster_configuration(settings: &Settings, kubeadm: &Version, release: &Version, flags: &mut Vec<String>) -> Value {
    let list = |ranges: &[ipnet::IpNet]| ranges.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    json!({
        "apiVersion": configuration::api_version(kubeadm),
        "kind": "ClusterConfiguration",
        "kubernetesVersion": format!("v{release}"),
        "imageRepository": settings.image_repository.as_ref().map(|repository| &*repository.value),
        "controlPlaneEndpoint": take(flags, "--control-plane-endpoint").pop(),
        "apiServer": {"certSANs": take(flags, "--apiserver-cert-extra-sans")},
        "networking": {
            "podSubnet": list(&settings.pod_ranges),
            "serviceSubnet": list(&settings.service_ranges),
            "dnsDomain": take(flags, "--service-dns-domain").pop(),
        },
    })
}

#[test]
fn a_pasted_inits_flags_go_into_its_config() {
    use crate::targets::pasted::Pasted;

    let line = "sudo kubeadm init --pod-network-cidr=10.244.0.0/16,fd00::/48 --control-plane-endpoint k8s.example:6443 \
        --apiserver-cert-extra-sans a,b --apiserver-cert-extra-sans=c --upload-certs";
    let Pasted { settings, mut flags, .. } = Pasted::parse_init(&[line.to_owned()], Vec::new()).unwrap();
    let version = "1.34.3".parse().unwrap();
    let config = cluster_configuration(&Settings::from_flags(&settings).unwrap(), &version, &version, &mut flags);
    assert_eq!(config["networking"]["podSubnet"], "10.244.0.0/16,fd00::/48");
    assert_eq!(
        [&config["controlPlaneEndpoint"], &config["apiServer"]["certSANs"]],
        [&json!("k8s.example:6443"), &json!(["a", "b", "c"])]
    );
    assert_eq!(flags, ["--upload-certs=true"]);
    assert!(Pasted::parse_init(&["kubeadm join a:6443".to_owned()], Vec::new()).is_err());
    assert!(Pasted::parse(&[line.to_owned()], Vec::new()).err().unwrap().to_string().contains("nodeready init"));
}
