use crate::findings::prelude::*;
use crate::node::{cluster, kubelet};
use crate::targets::Advice;

pub const CHECK: Check = Check {
    id: "kubelet.certificate",
    title: "A member's client certificate is valid",
    scope: Scope { settles: true, ..Scope::PODS },
    worst: Status::Fail,
    needs: &[],
    explain: "The kubelet renews its certificate when 70 to 90 percent of its life has passed, but only while it runs \
        and the cluster approves the request. A node that was off for too long comes back with an expired one and is \
        rejected. k3s renews its certificates when it starts.\n\
        By hand: check the clock first. For k3s, restart it. For kubeadm, point kubelet.conf at \
        kubelet-client-current.pem if that is valid, or else give the kubelet a bootstrap kubeconfig with a fresh \
        token.",
    run: Run::Read(run),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    if !kubelet::is_member(facts)? {
        return Ok(Finding::skip("the host has not joined a cluster"));
    }
    let [from, until, now] = cluster::member_validity(facts)?;
    let Advice { certificate_expires, certificate_has_expired, .. } = wanted.table().advice;
    let (view, advice) = if now < from {
        let summary = format!("the kubelet's certificate is not valid before {from}, and this clock says {now:.0}");
        (View::fail(summary), "set the clock")
    } else if now > until {
        (View::fail(format!("the kubelet's certificate expired at {until}")), certificate_has_expired)
    } else if until.duration_since(now) < until.duration_since(from) / 20 {
        let summary = format!("the kubelet's certificate expires at {until}, and should have been renewed by now");
        (View::warn(summary), certificate_expires)
    } else {
        (View::pass(format!("the kubelet's certificate is valid until {until}")), "")
    };
    let view = view.citing([Evidence::new(kubelet::kubeconfig(facts), "names the certificate")]);
    let target = wanted.target.value;
    if let Some(fix) = target.clear_up_after_renewal(facts).filter(|_| !view.is_fault()) {
        return Ok(Finding::from(View::warn(
            "the certificate is renewed, and the bootstrap kubeconfig is still there",
        ))
        .fix(fix));
    }
    // By a wrong clock, a good certificate looks expired.
    let finding = Finding::from(view).suspecting(["host.clock"]);
    Ok(match (now > until).then(|| target.renew_credentials(facts)).flatten() {
        Some(fix) => finding.fix(fix),
        None => finding.advise(advice),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn valid(from: i32, until: i32) -> Fixture {
        let mut params = rcgen::CertificateParams::default();
        (params.not_before, params.not_after) = (rcgen::date_time_ymd(from, 1, 1), rcgen::date_time_ymd(until, 1, 1));
        let client = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        Cluster { client, ..Cluster::new() }.joined(Fixture::ready())
    }

    #[test]
    fn both_ends_of_its_life_count() {
        CHECK.on(valid(2020, 3000)).is(Status::Pass, "3000");
        CHECK.on(valid(2019, 2020)).is(Status::Fail, "expired at 2020");
        CHECK.on(valid(2999, 3000)).is(Status::Fail, "set the clock");
        CHECK.on(valid(2020, 3000).file("/pki/client.pem", "")).is(Status::Unknown, "holds no certificate");
    }
}
