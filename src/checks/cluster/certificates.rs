use crate::findings::prelude::*;
use crate::node::control_plane;

pub const CHECK: Check = Check {
    id: "cluster.certificates",
    title: "A control-plane node's certificates are valid, and not about to expire",
    scope: Scope::EVERY_NODE,
    worst: Status::Fail,
    needs: &[],
    explain: "The control plane's certificates last for a year, and nothing renews them while it runs. kubeadm renews \
        them at an upgrade, and k3s at a start. Once one has expired, the API server, etcd or a controller stops \
        working. This warns in the last twelfth of a certificate's life: 30 days of a year, and 10 months of a CA's \
        ten years.\n\
        By hand: run `kubeadm certs renew all` and restart the static pods, or restart k3s.",
    run: Run::Read(|facts, wanted| Finding::or_malformed(run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if !control_plane::runs_here(facts)? {
        return Ok(Finding::skip("the host runs no control plane"));
    }
    let ((files, renewal), now) = (wanted.target.value.certificates(facts), facts.host.now());
    let (mut views, mut ends) = (Vec::new(), Vec::new());
    for file in files {
        let Some((from, until)) = control_plane::validity(facts, &file)? else { continue };
        let (day, left) = (until.strftime("%F"), until.duration_since(now));
        let view = match () {
            _ if now > until => View::fail(format!("certificates of the control plane expired on {day}")),
            _ if left < until.duration_since(from) / 12 => {
                View::warn(format!("certificates of the control plane expire on {day}"))
            }
            _ => View::pass(""),
        };
        views.push(view.citing([Evidence::new(file, format!("is valid until {until}"))]));
        ends.push(until);
    }
    let Some(first) = ends.iter().min() else {
        return Ok(Finding::skip("the control plane's certificates are not in the default directory"));
    };
    let view =
        View::combined(views, format!("the control plane's certificates are valid until {}", first.strftime("%F")));
    Ok(Finding::from(view).advise(renewal).suspecting(["host.clock"]))
}

#[test]
fn an_expired_certificate_fails_and_one_near_its_end_warns() {
    let with = |from: i64, until: i64| {
        let day = |days: i64| {
            rcgen::date_time_ymd(1970, 1, 1)
                + std::time::Duration::from_secs((Fixture::ready().host().now().as_second() + days * 86400) as u64)
        };
        let mut params = rcgen::CertificateParams::default();
        (params.not_before, params.not_after) = (day(from), day(until));
        let pem = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        Cluster::new().joined(Fixture::ready()).file("/etc/kubernetes/pki/apiserver.crt", &pem)
    };
    let on = |from, until| CHECK.on(with(from, until).file("/etc/kubernetes/manifests/kube-apiserver.yaml", ""));
    on(-300, 65).is(Status::Pass, "valid until");
    on(-1, 6).is(Status::Pass, "");
    on(-340, 25).is(Status::Warn, "kubeadm certs renew");
    on(-366, -1).is(Status::Fail, "apiserver.crt");
    CHECK.on(with(-366, -1)).is(Status::Skip, "no control plane");
}
