//! SELinux and AppArmor.

use super::boot;
use crate::facts::Facts;
use crate::facts::system::env_file;
use crate::values::{Error, Evidence, Known};

const SELINUX_CONFIG: &str = "/etc/selinux/config";

pub fn apparmor_is_on(facts: &Facts) -> Known<bool> {
    facts.kernel_file("/proc/cmdline")?;
    Ok(facts.value("/sys/module/apparmor/parameters/enabled").as_deref() == Some("Y"))
}

pub fn selinux_enforces(facts: &Facts) -> Option<Evidence> {
    let file = "/sys/fs/selinux/enforce";
    (facts.value(file)? == "1").then(|| Evidence::new(file, "1"))
}

pub fn selinux_will_enforce(facts: &Facts) -> Option<Evidence> {
    let is_off = ["selinux", "enforcing"].iter().any(|name| boot::next_argument_with(facts, name, "0").is_some());
    let is_in_the_kernel = !facts.is_booted() || facts.exists("/sys/fs/selinux/enforce");
    let mode = env_file::variable(facts, SELINUX_CONFIG, "SELINUX").ok()??;
    (mode.value.eq_ignore_ascii_case("enforcing") && !is_off && is_in_the_kernel).then_some(mode.evidence)
}

pub fn has_selinux_module(facts: &Facts, name: &str) -> Known<bool> {
    let policy =
        env_file::variable(facts, SELINUX_CONFIG, "SELINUXTYPE")?.map_or("targeted".to_owned(), |policy| policy.value);
    let stores = ["/var/lib", "/etc"].map(|base| format!("{base}/selinux/{policy}/active/modules"));
    let modules = |name: &str| facts.glob_all(stores.iter().map(|store| format!("{store}/[0-9]*/{name}")));
    if modules("*")?.is_empty() {
        return Err(Error::failed("the SELinux policy module store cannot be found"));
    }
    Ok(!modules(name)?.is_empty())
}
