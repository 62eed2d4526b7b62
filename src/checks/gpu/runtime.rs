use crate::checks::containerd::cgroup_driver;
use crate::facts::containers;
use crate::findings::prelude::*;
use crate::fixes::containerd::{nvidia_handler, setting};
use crate::node::containerd::{self, CriSettings, Handler};
use crate::node::gpu::{self, HANDLER};
use crate::node::runtime;

pub const CHECK: Check = Check {
    id: "gpu.runtime",
    title: "containerd has an up-to-date nvidia runtime handler, which is the default if you asked for that",
    scope: Scope { needs_containerd: true, ..Scope::GPU },
    worst: Status::Fail,
    needs: &[
        "gpu.toolkit",
        "containerd.installed",
        "containerd.config",
        "containerd.service",
        "containerd.k3s-template",
    ],
    explain: "A pod gets a GPU only if containerd starts it through nvidia-container-runtime. Today that is a handler \
        called nvidia, of the type io.containerd.runc.v2, with the program in `options.BinaryName` and the cgroup \
        driver of runc. Old guides use the v1 shim (io.containerd.runtime.v1.linux) and `runtime_engine` or \
        `plugins.linux`, which do not support cgroup v2. k3s writes the handler by itself if it finds the program \
        when it starts.\n\
        By hand: `nvidia-ctk runtime configure --runtime=containerd`, then restart containerd. Unless nvidia is the \
        default (--gpu-default-runtime), the cluster needs a RuntimeClass, which the device plugin and GPU pods name.",
    run: Run::Read(|facts, wanted| super::with_the_toolkit(facts, || run(facts, wanted))),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let toolkit = gpu::toolkit(facts).ok_or(Error::absent("the container toolkit is not installed"))?;
    let config = containerd::config(facts)?;
    let rule = |settings: &CriSettings| nvidia_handler::judge(facts, &config, settings);
    let finding = setting::both_views(facts, &config, &[HANDLER], rule);
    if let Some(embedded) = runtime::embedded(facts) {
        return (embedded.judge_nvidia_handler)(facts, wanted, finding);
    }
    let driver = cgroup_driver::of_the_kubelet(facts, wanted, &config);
    let summary = "configure containerd's nvidia handler with io.containerd.runc.v2 and nvidia-container-runtime";
    let fix = setting::mend(facts, &finding, summary, || nvidia_handler::edits(facts, &config, &toolkit, driver));
    let is_legacy = config.settings.handlers.iter().any(|handler| handler.runtime_type.value == Handler::FIRST_SHIM);
    let hazard =
        (is_legacy && containers::pods_run(facts)).then_some("running pods stay on the old shim; drain the node first");
    Ok(finding.fix(fix.risking(Risk::Destructive, hazard)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_handler(release: &str, config: &str) -> Fixture {
        Fixture::ready().with_gpu_stack().containerd(release).file(CONTAINERD_CONFIG, config)
    }

    /// Each handler, with its type, its program and whether it has the systemd driver; then the default.
    fn handlers(host: &Fixture) -> String {
        let config = host.with_facts("", |facts| containerd::config(facts).unwrap());
        assert!(crate::checks::find("containerd.config").unwrap().holds_on(host), "{}", host.text(CONTAINERD_CONFIG));
        let describe = |handler: &Handler| {
            let program = handler.binary_name.as_ref().map_or("-", |name| crate::values::path::name(&name.value));
            let kind = &handler.runtime_type.value["io.containerd.".len()..];
            format!("{} {kind} {program} {}, ", handler.name, handler.systemd_cgroup.value)
        };
        config.settings.handlers.iter().map(describe).collect::<String>() + &config.settings.default_handler.value
    }

    #[test]
    fn the_handler_is_added_to_each_config_version_and_runc_stays() {
        for (release, config) in [
            ("1.7.24", "version = 2\n"),
            ("1.6.20", ""),
            ("2.1.4", "version = 2\n"),
            ("2.1.4", "version = 3\n"),
            ("2.3.0", "version = 4\nimports = ['conf.d/*.toml']\n"),
        ] {
            let fixed = CHECK.on(without_handler(release, config)).is(Status::Fail, "no nvidia handler").fixed();
            // With containerd 2 the kubelet follows runc, so nvidia must too.
            let systemd = release.starts_with('1');
            let expected = format!("nvidia runc.v2 nvidia-container-runtime {systemd}, runc runc.v2 - false, runc");
            assert_eq!(handlers(&fixed), expected, "{release}");
        }
        CHECK.on(Fixture::gpu_node().remove("/usr/bin/nvidia-container-runtime")).is(Status::Unknown, "toolkit");
    }

    #[test]
    fn old_forms_are_migrated_with_their_comments() {
        let old = format!(
            "[{CRI}.containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runtime.v1.linux'\n# from the guide\nruntime_engine = '/usr/bin/nvidia-container-runtime' # 2019\n"
        );
        let host = Fixture::ready().with_gpu_stack().append(CONTAINERD_CONFIG, &old);
        let fixed = CHECK.on(host).is(Status::Fail, "old v1 shim").fixed();
        assert_eq!(handlers(&fixed), "nvidia runc.v2 nvidia-container-runtime true, runc runc.v2 - true, runc");
        let text = fixed.text(CONTAINERD_CONFIG);
        assert!(text.contains("# from the guide\nBinaryName = '/usr/bin/nvidia-container-runtime' # 2019"));

        let older = "[plugins.cri]\nsystemd_cgroup = true\n[plugins.cri.containerd.runtimes.runc]\nruntime_type = 'io.containerd.runtime.v1.linux'\n[plugins.linux]\nruntime = 'nvidia-container-runtime'\n";
        let fixed = CHECK.on(without_handler("1.6.20", older)).is(Status::Fail, "config.toml:6").fixed();
        assert_eq!(handlers(&fixed), "nvidia runc.v2 nvidia-container-runtime true, runc runc.v2 - true, nvidia");
    }

    #[test]
    fn what_nvidia_ctk_wrote_is_left_alone_when_right_and_edited_where_it_wins() {
        let drop_in = "/etc/containerd/conf.d/99-nvidia.toml";
        let written = || {
            let host = Fixture::gpu_node();
            let copy = host.text(CONTAINERD_CONFIG);
            host.file(drop_in, &copy)
                .file(CONTAINERD_CONFIG, "version = 2\nimports = ['/etc/containerd/conf.d/*.toml']\n")
        };
        CHECK.on(written()).is(Status::Pass, "99-nvidia.toml");
        let fixed = CHECK.with(written(), "gpu-default-runtime = true").is(Status::Fail, "not the default").fixed();
        assert!(fixed.text(drop_in).contains("default_runtime_name = \"nvidia\""));
    }

    #[test]
    fn k3s_finds_the_runtime_unless_a_template_replaces_its_own() {
        let k3s = || Fixture::ready_for_k3s().with_gpu_stack();
        let folder = "/var/lib/rancher/k3s/agent/etc/containerd";
        CHECK.on(k3s().file(&format!("{folder}/config.toml"), "version = 3\n")).is(Status::Pass, "when it starts");
        let templated = k3s().file(&format!("{folder}/config.toml.tmpl"), "version = 2\n");
        CHECK.on(templated).is(Status::Fail, "containerd.k3s-template");
        let fixed = CHECK.with(k3s(), "gpu-default-runtime = true").is(Status::Fail, "default").fixed();
        let drop_in = fixed.text("/etc/rancher/k3s/config.yaml.d/91-nodeready-gpu.yaml");
        assert!(drop_in.ends_with("default-runtime: \"nvidia\"\n"));
        CHECK.with(k3s(), "kubernetes-version = '1.28.3+k3s1'").is(Status::Fail, "+k3s2");
    }
}
