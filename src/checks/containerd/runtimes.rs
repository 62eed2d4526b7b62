use super::cgroup_driver;
use crate::facts::programs;
use crate::findings::prelude::*;
use crate::fixes::containerd::edits::{self, handler_key, key};
use crate::fixes::containerd::setting;
use crate::node::containerd::{self, Config, CriSettings, Handler};
use crate::node::runtime;
use crate::plan::Scalar;
use crate::settings::CgroupDriver;
use crate::values::path;

pub const CHECK: Check = Check {
    id: "containerd.runtimes",
    title: "The default runtime handler exists, and so does each handler's program",
    scope: Scope::RUNTIME,
    worst: Status::Fail,
    needs: &["containerd.installed", "containerd.config", "containerd.service"],
    explain: "A runtime handler is a table under `containerd.runtimes` that says how to start a container. CRI does \
        not load when default_runtime_name names no defined handler, and on containerd 1 defining any handler drops \
        the built-in runc. A handler without runtime_type, or whose shim or BinaryName is not installed, fails each \
        pod that uses it.\n\
        By hand: define the handler with `runtime_type = \"io.containerd.runc.v2\"`, install its program, or set \
        default_runtime_name back to \"runc\". Then restart containerd.",
    run: Run::Read(|facts, wanted| {
        let refused = runtime::embedded(facts).map_or(Ok(None), |embedded| (embedded.judge_default_handler)(facts))?;
        refused.map_or_else(|| setting::for_any_target(facts, || run(facts, wanted)), Ok)
    }),
};

fn run(facts: &Facts, wanted: &Wanted) -> Known<Finding> {
    let config = containerd::config(facts)?;
    let search_path = containerd::installation(facts)?.search_path;
    // The target unpacks these when it first starts.
    let is_bundled = |name: &str| runtime::is_embedded(facts) && ["runc", "containerd-shim-runc-v2"].contains(&name);
    let installed = |name: &str| is_bundled(name) || programs::find_in(facts, name, &search_path).is_some();
    let rule = |settings: &CriSettings| judge(facts, settings, &config, &installed);
    let finding = setting::both_views(facts, &config, &["default_runtime_name", "runtime_type", "BinaryName"], rule);
    let (summary, edits) = repair(facts, &config, wanted, &installed);
    let default = config.settings.handler(&config.settings.default_handler.value);
    let lacks_runc = !installed("runc") && default.is_some_and(|handler| handler.binary_name.is_none());
    let fix = setting::mend(facts, &finding, &summary, || edits);
    let finding = finding.fix(fix).caused_by(lacks_runc.then_some("containerd.installed"));
    let mut faulty = config.settings.handlers.iter().filter(|handler| problem(handler, &config, &installed).is_some());
    let advice = faulty.find_map(|handler| setting::advice_on_the_operators(facts, handler));
    let advice = advice.unwrap_or("install the missing program, or remove the runtime handler".to_owned());
    Ok(if finding.fix.is_none() { finding.advise(advice) } else { finding })
}

fn judge(facts: &Facts, settings: &CriSettings, config: &Config, installed: &dyn Fn(&str) -> bool) -> View {
    let default = &settings.default_handler;
    let mut views = Vec::new();
    if settings.handler(&default.value).is_none() {
        let defined = settings.handlers.iter().map(|handler| handler.runtime_type.evidence.clone());
        let view = View::fail(format!("the default handler {} is not defined", default.value));
        views.push(view.citing([default.evidence.clone()]).citing(defined));
    }
    for handler in settings.handlers.iter().filter(|handler| !handler.runtime_type.value.contains("runhcs")) {
        if let Some((problem, evidence)) = problem(handler, config, installed) {
            let status = Status::fault(handler.name == default.value);
            views.push(View::new(status, format!("the handler {} {problem}", handler.name)).citing([evidence]));
        }
    }
    // CRI reads every handler's spec when it loads.
    let specs = settings.handlers.iter().filter_map(|handler| handler.base_runtime_spec.as_ref());
    views.extend(specs.filter(|spec| !facts.exists(&spec.value)).map(|spec| {
        View::fail(format!("CRI does not load without the base_runtime_spec {}", spec.value))
            .citing([spec.evidence.clone()])
    }));
    View::combined(views, format!("each handler has its programs; {} is the default", default.value))
}

fn problem(handler: &Handler, config: &Config, installed: &dyn Fn(&str) -> bool) -> Option<(String, Evidence)> {
    let runtime_type = &handler.runtime_type;
    if runtime_type.value.is_empty() {
        return Some(("has no runtime_type".to_owned(), runtime_type.evidence.clone()));
    }
    if is_retired(handler, config) {
        let problem = format!("has the type {}, which containerd 2 dropped", runtime_type.value);
        return Some((problem, runtime_type.evidence.clone()));
    }
    let shim = match (&handler.runtime_path, runtime_type.value.rsplit('.').collect::<Vec<_>>().as_slice()) {
        (Some(path), _) => (path.value.clone(), &path.evidence),
        (None, ["linux", "v1", ..]) => ("containerd-shim".to_owned(), &runtime_type.evidence),
        (None, [version, name, ..]) if !runtime_type.value.starts_with('/') => {
            (format!("containerd-shim-{name}-{version}"), &runtime_type.evidence)
        }
        (None, _) => (runtime_type.value.clone(), &runtime_type.evidence),
    };
    let runtime = match &handler.binary_name {
        Some(name) => (name.value.clone(), &name.evidence),
        None => ("runc".to_owned(), &runtime_type.evidence),
    };
    let mut needed = [shim].into_iter().chain(handler.is_runc_based().then_some(runtime));
    let (program, evidence) = needed.find(|(program, _)| !installed(program))?;
    Some((format!("needs {program}, which is not installed"), evidence.clone()))
}

fn is_retired(handler: &Handler, config: &Config) -> bool {
    config.rules.major >= 2 && handler.is_runc_based() && handler.runtime_type.value != Handler::RUNC_V2
}

fn repair(facts: &Facts, config: &Config, wanted: &Wanted, installed: &dyn Fn(&str) -> bool) -> (String, Vec<Change>) {
    let settings = &config.settings;
    let (mut steps, mut changes) = (Vec::new(), Vec::new());
    for handler in settings.handlers.iter().filter(|handler| setting::is_ours(facts, handler)) {
        if handler.runtime_type.value.is_empty() || is_retired(handler, config) {
            steps.push(format!("set the runtime_type of {} to {}", handler.name, Handler::RUNC_V2));
            let type_key = handler_key(&handler.name, &["runtime_type"]);
            changes.extend(edits::set(config, &type_key, Scalar::Text(Handler::RUNC_V2.into())));
        }
        // The program has moved, as when a package replaces a copy in /usr/local.
        let missing = handler.binary_name.as_ref().filter(|name| !installed(&name.value));
        if let Some(name) = missing.map(|name| path::name(&name.value)).filter(|name| installed(name)) {
            steps.push(format!("set the BinaryName of {} to {name}, which is in PATH", handler.name));
            changes.extend(edits::set_option(config, &handler.name, "BinaryName", Scalar::Text(name.to_owned())));
        }
    }
    let default = settings.default_handler.value.as_str();
    if settings.handler(default).is_none() {
        let program = [default.to_owned(), format!("{default}-container-runtime")]
            .into_iter()
            .find(|name| ["crun", "youki", "nvidia-container-runtime"].contains(&name.as_str()) && installed(name));
        let name = if program.is_some() { default } else { "runc" };
        if name != default {
            steps.push("make runc the default handler".to_owned());
            let default_key = key(&["containerd", "default_runtime_name"]);
            changes.extend(edits::set(config, &default_key, Scalar::Text(name.into())));
        }
        // On containerd 1, a first handler drops the built-in runc, which a RuntimeClass may name.
        let drops_runc =
            name != "runc" && config.rules.major < 2 && config.in_effect(&["containerd", "runtimes"]).is_none();
        for name in settings.handler(name).is_none().then_some(name).into_iter().chain(drops_runc.then_some("runc")) {
            steps.push(format!("define the handler {name}"));
            let is_systemd = cgroup_driver::of_the_kubelet(facts, wanted, config) == CgroupDriver::Systemd;
            changes.extend(edits::set_option(config, name, "SystemdCgroup", Scalar::Flag(is_systemd)));
        }
        if let Some(program) = program {
            changes.extend(edits::set_option(config, name, "BinaryName", Scalar::Text(program)));
        }
    }
    (and_list(steps), changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adding(table: &str, lines: &str) -> Fixture {
        Fixture::ready().append(CONTAINERD_CONFIG, &format!("[{CRI}.containerd{table}]\n{lines}\n"))
    }

    #[test]
    fn an_undefined_default_is_defined_if_its_program_is_there() {
        let crun = || adding("", "default_runtime_name = 'crun'");
        let without = CHECK.on(crun()).is(Status::Fail, "crun is not defined").fixed();
        assert!(without.text(CONTAINERD_CONFIG).contains("_name = \"runc\""));
        let with = CHECK.on(crun().program("/usr/bin/crun")).fixed();
        assert!(with.text(CONTAINERD_CONFIG).contains("BinaryName = \"crun\""));
    }

    #[test]
    fn another_handler_drops_the_built_in_one_on_containerd_1_only() {
        let renamed = || Fixture::ready().replace(CONTAINERD_CONFIG, "runtimes.runc", "runtimes.other");
        CHECK.on(renamed()).is(Status::Fail, "runc is not defined").fixed();
        CHECK.on(renamed().containerd("2.1.9")).is(Status::Pass, "");
    }

    #[test]
    fn nvidia_ctks_drop_in_leaves_containerd_1_without_runc() {
        let host = Fixture::ready()
            .file(CONTAINERD_CONFIG, "version = 2\nimports = ['/etc/containerd/conf.d/*.toml']\n")
            .file(
                "/etc/containerd/conf.d/99-nvidia.toml",
                include_str!("../../../tests/recorded/nvidia-ctk-drop-in.toml"),
            )
            .program("/usr/bin/nvidia-container-runtime");
        let fixed = CHECK.on(host).is(Status::Fail, "runc is not defined").fixed();
        assert!(fixed.text("/etc/containerd/conf.d/99-nvidia.toml").contains("runtimes.runc]"));
    }

    #[test]
    fn k3s_needs_to_find_its_default_runtime() {
        let host = || Fixture::ready_for_k3s().file("/etc/rancher/k3s/config.yaml", "default-runtime: nvidia\n");
        CHECK.on(host()).is(Status::Fail, "config.yaml:1").has_no_fix();
        CHECK.on(host().program("/usr/bin/nvidia-container-runtime")).is(Status::Pass, "");
    }

    #[test]
    fn a_handler_needs_a_type_that_exists() {
        let untyped = Fixture::ready().drop_lines(CONTAINERD_CONFIG, "runtime_type");
        CHECK.on(untyped).is(Status::Fail, "no runtime_type").fixed();
        let retired = Fixture::ready().containerd("2.1.9").replace(CONTAINERD_CONFIG, "runc.v2", "runc.v1");
        CHECK.on(retired).is(Status::Fail, "dropped").fixed();
    }

    #[test]
    fn a_missing_program_fails_only_the_default() {
        let kata = adding(".runtimes.kata", "runtime_type = 'io.containerd.kata.v2'");
        CHECK.on(kata).is(Status::Warn, "containerd-shim-kata-v2").has_no_fix();
        let spec = "  base_runtime_spec = '/gone.json'\n  runtime_type";
        CHECK.on(Fixture::ready().replace(CONTAINERD_CONFIG, "  runtime_type", spec)).is(Status::Fail, "/gone.json");
        CHECK.on(adding(".runtimes.win", "runtime_type = 'io.containerd.runhcs.v1'")).is(Status::Pass, "");
        let moved = Fixture::ready().append(CONTAINERD_CONFIG, "BinaryName = '/usr/local/sbin/runc'");
        CHECK.on(moved).is(Status::Fail, "/usr/local/sbin/runc").fixed();
        CHECK.on(Fixture::ready().append(CONTAINERD_CONFIG, "oops")).is(Status::Unknown, "not valid TOML");
    }
}
