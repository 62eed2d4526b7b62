use crate::facts::machine::{self, MACHINE_ID};
use crate::findings::prelude::*;

pub const CHECK: Check = Check {
    id: "host.machine-id",
    title: "The machine id is set; in an image that will be cloned, it is empty",
    scope: Scope::PODS,
    worst: Status::Warn,
    needs: &[],
    explain: "The kubelet reports the machine id, log agents mount it, and udev and DHCP derive addresses from it. Clones \
        that share one get the same MAC address on their overlay links, and so lose each other's traffic.\n\
        By hand: `systemd-machine-id-setup`. In an image, `truncate -s 0 /etc/machine-id` as the last step of its build. The \
        fix does not do that, since a mounted disk of a real host looks just like an image.",
    run: Run::Early(run),
};

fn run(facts: &Facts) -> Known<Finding> {
    Ok(match (machine::id(facts)?, machine::is_image(facts)) {
        (Some(_), true) => {
            let view = View::warn("the image has a machine id, which all its clones would share");
            Finding::from(view.citing([Evidence::new(MACHINE_ID, "is set")]))
                .advise(format!("empty {MACHINE_ID} as the last step of the build"))
        }
        (None, true) => View::pass("each clone will make its own machine id").into(),
        (Some(_), false) => View::pass("the machine id is set").into(),
        (None, false) => {
            let view =
                View::warn("the host has no machine id").citing([Evidence::new(MACHINE_ID, "is missing or empty")]);
            let edit = Edit::Whole(Grammar::Value, machine::new_id(facts) + "\n");
            Finding::from(view)
                .fix(Fix::new("write a random machine id to /etc/machine-id", [Change::edit(MACHINE_ID, edit)]))
        }
    })
}

#[test]
fn a_host_needs_one_and_an_image_none() {
    let fixed =
        CHECK.on(Fixture::ready().file(MACHINE_ID, "uninitialized\n")).is(Status::Warn, "no machine id").fixed();
    CHECK.with(fixed, "image-build = true").is(Status::Warn, "clones").has_no_fix();
    CHECK.on(Fixture::empty()).is(Status::Pass, "each clone");
    CHECK.on(Fixture::ready().folder(MACHINE_ID)).is(Status::Unknown, "not a plain file");
}
