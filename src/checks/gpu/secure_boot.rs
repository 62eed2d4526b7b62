use crate::facts::modules::Module;
use crate::facts::{containers, machine};
use crate::findings::prelude::*;
use crate::node::gpu::{self, Signature};
use crate::settings::Operated;

pub const CHECK: Check = Check {
    id: "gpu.secure-boot",
    title: "Secure Boot accepts the NVIDIA module",
    scope: Scope::GPU,
    worst: Status::Fail,
    needs: &[],
    explain: "Under Secure Boot the kernel loads only modules that are signed with a key that it trusts. DKMS signs \
        with a key of its own, which is not enrolled, so modprobe says \"Key was rejected by service\".\n\
        By hand: install your distribution's signed module package; or run `mokutil --import` on DKMS's key \
        (/var/lib/dkms/mok.pub), reboot, and confirm at the console. nodeready cannot do that for you.",
    run: Run::Read(|facts, _| super::on_a_gpu_node(facts, || run(facts))),
};

fn run(facts: &Facts) -> Known<Finding> {
    let has_no_card = super::lacks_a_gpu(facts) || gpu::is_integrated(facts);
    if has_no_card || containers::is_container(facts) || machine::is_image(facts) {
        return Ok(Finding::skip("this host loads no NVIDIA module"));
    }

    let Some(enforced) = gpu::signatures_enforced_by(facts) else {
        return Ok(View::pass("the kernel does not require signed modules").into());
    };
    let installed = gpu::installed_module(facts)?.map(|module| View::or_unknown(judge(facts, &module)));
    let finding = match (gpu::loaded_driver(facts), installed) {
        (Some(driver), later) => Finding {
            after_reboot: later,
            ..View::pass("the kernel has accepted the NVIDIA module").citing([driver.evidence]).into()
        },
        (None, Some(view)) => view.into(),
        (None, None) if gpu::operator_owns(facts, Operated::Driver) => {
            View::warn("the kernel will refuse a module that the GPU Operator builds").citing([enforced]).into()
        }
        (None, None) => {
            let why = Error::failed("the kernel requires signed modules, and no NVIDIA module is installed yet");
            View::unknown(why).into()
        }
    };
    Ok(finding.advise("use a signed, prebuilt module, or enrol the signer's key with `mokutil --import`"))
}

pub fn judge(facts: &Facts, module: &Module) -> Known<View> {
    let Some(enforced) = gpu::signatures_enforced_by(facts) else { return Ok(View::pass("")) };
    let view = match gpu::signature(facts, &module.name)? {
        Signature::Trusted(signer) => View::pass(format!("the kernel trusts the module's signer, {signer}")),
        Signature::Untrusted(signer) => View::fail(format!("the kernel does not trust the module's signer, {signer}")),
        Signature::Missing => View::fail("the kernel requires signed modules, and the NVIDIA module is not signed"),
    };
    Ok(view.citing([enforced]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locked() -> Fixture {
        Fixture::gpu_node()
            .file("/sys/kernel/security/lockdown", "none [integrity] confidentiality\n")
            .file("/proc/keys", "1 I------ 1 perm 1f010000 0 0 asymmetri Vendor Key: 6ccece: X509.rsa []\n")
    }

    #[test]
    fn the_signer_must_be_among_the_kernels_keys() {
        let signed_by = |signer| locked().prints("modinfo -F signer nvidia", signer);
        CHECK.on(signed_by("Vendor Key\n").unloaded(None)).is(Status::Pass, "trusts");
        CHECK.on(signed_by("DKMS module signing key\n").unloaded(None)).is(Status::Fail, "signer, DKMS");
        CHECK.on(signed_by("\n")).is(Status::Warn, "not signed");
        CHECK.on(locked().unloaded(None)).is(Status::Unknown, "running host");
        let unlocked = signed_by("").file("/sys/kernel/security/lockdown", "[none] integrity");
        CHECK.on(unlocked).is(Status::Pass, "not require");
    }
}
