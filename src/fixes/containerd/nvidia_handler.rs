//! The `nvidia` handler in containerd's config: what is wrong with it, and the edits that mend it.

use super::edits::{self, handler_key, key};
use crate::facts::programs;
use crate::findings::prelude::*;
use crate::node::containerd::{self, Config, CriEntry, CriSettings, Entry, Handler};
use crate::node::gpu::{HANDLER, Toolkit};
use crate::plan::{Scalar, TomlEdit};
use crate::settings::CgroupDriver;
use crate::values::path;

fn is_nvidias(program: &str) -> bool {
    path::name(program).starts_with(Toolkit::RUNTIME)
}

/// The key by which the first shim, and so every handler on it, runs NVIDIA's runtime.
fn first_shims_runtime(config: &Config) -> Option<&Entry> {
    let tables = ["linux", Handler::FIRST_SHIM];
    let entry = config.entries().rfind(|entry| tables.iter().any(|table| entry.is(&["plugins", table, "runtime"])))?;
    let default = config.settings.handler(&config.settings.default_handler.value)?;
    (default.runtime_type.value == Handler::FIRST_SHIM && entry.value.as_str().is_some_and(is_nvidias)).then_some(entry)
}

pub fn judge(facts: &Facts, config: &Config, settings: &CriSettings) -> View {
    let default = &settings.default_handler;
    let runs_nvidias = |handler: &Handler| handler.binary_name.as_ref().is_some_and(|name| is_nvidias(&name.value));
    let Some(handler) = settings.handler(HANDLER) else {
        return match (first_shims_runtime(config), settings.handlers.iter().find(|handler| runs_nvidias(handler))) {
            (Some(entry), _) => View::fail("NVIDIA's runtime is set on containerd's old v1 shim, and has no handler")
                .citing([entry.evidence.clone()]),
            (None, Some(other)) => {
                View::warn(format!("the handler of NVIDIA's runtime is called {}, not nvidia", other.name))
                    .citing([other.runtime_type.evidence.clone()])
            }
            (None, None) => View::fail("containerd has no nvidia handler, so no pod can get a GPU")
                .citing([Evidence::new(&config.root_path, "defines no handler called nvidia")]),
        };
    };
    let kind = &handler.runtime_type;
    let search_path = containerd::installation(facts).map(|containerd| containerd.search_path).unwrap_or_default();
    let view = match (kind.value.as_str(), &handler.binary_name) {
        ("", _) => View::fail("the nvidia handler has no runtime_type"),
        (Handler::FIRST_SHIM, _) => {
            View::fail("the nvidia handler is on containerd's old v1 shim, which does not support cgroup v2")
        }
        (_, Some(name)) if runs_nvidias(handler) && programs::find_in(facts, &name.value, &search_path).is_none() => {
            View::fail(format!("the nvidia handler runs {}, which does not exist", name.value))
        }
        (_, None) => View::fail("the nvidia handler has no BinaryName, so it runs plain runc"),
        (_, Some(name)) if path::name(&name.value) == "runc" => View::fail("the nvidia handler runs plain runc"),
        _ if facts.settings.gpus.is_default_runtime && default.value != HANDLER => {
            return View::fail("nvidia is not the default handler").citing([default.evidence.clone()]);
        }
        (Handler::RUNC_V2, _) => View::pass("containerd has the nvidia handler"),
        (old, _) => {
            View::new(Status::fault(config.rules.major >= 2), format!("the nvidia handler has the old type {old}"))
        }
    };
    view.citing([kind.evidence.clone()]).citing(handler.binary_name.iter().map(|name| name.evidence.clone()))
}

pub fn edits(facts: &Facts, config: &Config, toolkit: &Toolkit, driver: CgroupDriver) -> Vec<Change> {
    let systemd = || Scalar::Flag(driver == CgroupDriver::Systemd);
    let existing = config.settings.handler(HANDLER);
    let mut changes = if existing.is_none() { copy_of_runc(config) } else { Vec::new() };
    let moved = leave_the_first_shim(config, HANDLER, &mut changes);
    let search_path = containerd::installation(facts).map(|containerd| containerd.search_path).unwrap_or_default();
    let program = moved.or(existing.and_then(|handler| Some(handler.binary_name.clone()?.value)));
    if program.is_none_or(|name| path::name(&name) == "runc" || programs::find_in(facts, &name, &search_path).is_none())
    {
        changes.extend(edits::set_option(config, HANDLER, "BinaryName", Scalar::Text(toolkit.runtime.clone())));
    }
    if existing.is_none_or(|handler| handler.runtime_type.value != Handler::RUNC_V2) {
        changes.extend(edits::set_option(config, HANDLER, "SystemdCgroup", systemd()));
    }
    let default = config.settings.default_handler.value.as_str();
    let was_everywhere = first_shims_runtime(config).is_some();
    if was_everywhere && default != HANDLER {
        leave_the_first_shim(config, default, &mut changes);
        changes.extend(edits::set_option(config, default, "SystemdCgroup", systemd()));
    }
    let becomes_default = was_everywhere || facts.settings.gpus.is_default_runtime;
    if becomes_default {
        changes.extend(edits::set(config, &key(&["containerd", "default_runtime_name"]), Scalar::Text(HANDLER.into())));
    }
    // Beside a default handler of the runc v2 type, this key keeps CRI from loading.
    if becomes_default || default == HANDLER {
        changes.extend(config.in_effect(&["systemd_cgroup"]).map(edits::remove));
    }
    // On containerd 1, a first handler drops the built-in runc.
    if config.rules.major < 2 && config.in_effect(&["containerd", "runtimes"]).is_none() {
        changes.extend(edits::set_runc_v2(config, "runc"));
    }
    changes
}

/// A handler inherits nothing, so what the operator has set for runc is set again.
fn copy_of_runc(config: &Config) -> Vec<Change> {
    const OWN: &[&str] = &["runtime_type", "runtime_engine", "runtime_root", "BinaryName", "SystemdCgroup", "Runtime"];
    let copy = |entry: &CriEntry| {
        let rest = entry.key.strip_prefix(&handler_key("runc", &[])[..])?;
        let value =
            Scalar::of(&entry.entry.value).filter(|_| rest.last().is_some_and(|name| !OWN.contains(&name.as_str())))?;
        let changes = edits::set(config, &[&handler_key(HANDLER, &[]), rest].concat(), value);
        let origin = Origin::File(entry.file().to_owned());
        Some(changes.into_iter().map(move |change| change.carrying([origin.clone()])))
    };
    config.all_in_effect().filter(|entry| entry.entry.says_something()).filter_map(copy).flatten().collect()
}

/// Gives a handler the runc v2 type. The program that an old key named moves to `BinaryName`, comments and all.
fn leave_the_first_shim(config: &Config, handler: &str, changes: &mut Vec<Change>) -> Option<String> {
    let given = |rest: &[&str]| config.given(&handler_key(handler, rest));
    let mut program = None;
    for old in [given(&["runtime_engine"]), given(&["options", "Runtime"])].into_iter().flatten() {
        if given(&["options", "BinaryName"]).is_some() || program.is_some() {
            changes.push(edits::remove(old));
            continue;
        }
        let table = &old.entry.key[..old.entry.key.len() - (old.key.len() - 3)];
        let to = [table, &key(&["options", "BinaryName"])].concat();
        changes.push(Change::edit(old.file(), TomlEdit::Move { from: old.entry.key.clone(), to }));
        program = old.entry.value.as_str().map(str::to_owned);
    }
    let old_roots = [given(&["runtime_root"]), given(&["options", "RuntimeRoot"])];
    changes.extend(old_roots.into_iter().flatten().map(edits::remove));
    if given(&["runtime_type"]).is_none_or(|entry| entry.entry.value.as_str() != Some(Handler::RUNC_V2)) {
        changes.extend(edits::set_runc_v2(config, handler));
    }
    program
}
