use crate::checks::prelude::*;

pub const CHECK: Check = Check {
    id: "kubelet.k3s-config",
    title: "k3s can read its config.yaml and the drop-ins",
    targets: K3S,
    needs: &[],
    explain: "k3s reads /etc/rancher/k3s/config.yaml and config.yaml.d before all else, and exits if one of them is not \
        YAML. Its service then restarts without end. Until the file is mended, the other checks see none of k3s's \
        settings either.\n\
        The usual causes are a tab, an open quote or bracket, and the fence of a pasted code block.",
    run,
};

fn run(facts: &Facts, _: &Wanted) -> Known<Finding> {
    Ok(match facts.k3s_config_fault()? {
        Some(fault) => Finding::from(View::fail(format!("k3s will not start: {fault}"))).advise("correct that line"),
        None => View::pass("k3s can read its settings").into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::harness::*;
    use crate::facts::k3s::DROP_IN;

    #[test]
    fn only_what_k3s_refuses_fails() {
        let with = |text| CHECK.on(Fixture::ready_for_k3s().file(DROP_IN, text));
        with("\u{feff}# twice\r\nnode-name: a\r\nnode-name: b\r\n").is(Status::Pass, "");
        with("").is(Status::Pass, "");
        with("```yaml\nnode-name: a\n```\n").is(Status::Fail, "90-nodeready.yaml:1: not valid YAML");
        with("node-label: [a\nnode-name: b\n").is(Status::Fail, "not valid YAML");
    }

    #[test]
    fn an_unreadable_file_is_no_fault() {
        CHECK.on(Fixture::ready_for_k3s().link(DROP_IN, DROP_IN)).is(Status::Unknown, "cannot read");
    }
}
