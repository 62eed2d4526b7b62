//! Starting and stopping services under systemd and OpenRC.

use std::time::Duration;

use super::perform::Executor;
use crate::facts::services::{self, Init};
use crate::host::clock;
use crate::host::cri::{Answer, Health};
use crate::node::kubelet;
use crate::plan::Service;
use crate::values::{Error, Known, text};

/// A containerd with many containers takes a while to find them again.
const CRI_DEADLINE: Duration = Duration::from_secs(120);
const KUBELET_DEADLINE: Duration = Duration::from_secs(60);

pub fn restart(executor: &Executor, service: &Service) -> Known<()> {
    if service.init == Init::Systemd {
        // A unit that has used up its start limit refuses to start. One that has not failed needs no reset.
        executor.run("systemctl", &["reset-failed", &unit(service)]).ok();
    }
    control(executor, service, "restart").map_err(|why| with_log(executor, service, why))?;
    service.cri_socket.iter().try_for_each(|socket| await_cri(executor, service, socket))?;
    await_the_kubelet(executor, service);
    Ok(())
}

/// The kubelet counts as started before it listens, so without this wait the next round would restart it again.
/// A timeout is no error here: the next round reports it.
fn await_the_kubelet(executor: &Executor, service: &Service) {
    let is_coming = || {
        let facts = executor.facts();
        kubelet::service(&facts) == service.name
            && kubelet::is_member(&facts) == Ok(true)
            && services::activity(&facts, &service.name).is_ok_and(|activity| activity.running)
            && matches!(kubelet::complaint(&facts), Ok(Some(_)))
    };
    clock::retry(KUBELET_DEADLINE, is_coming, |is_coming| !is_coming);
}

fn await_cri(executor: &Executor, service: &Service, socket: &str) -> Known<()> {
    let ask = || executor.guard.host().ask(&Health { socket: socket.to_owned() });
    let settled = |answer: &Known<Answer>| match answer {
        Ok(Answer::NotReady(_) | Answer::Hung(_)) => false,
        Ok(Answer::Down(_)) => {
            services::activity(&executor.facts(), &service.name).is_ok_and(|activity| !activity.running)
        }
        _ => true,
    };
    match clock::retry(CRI_DEADLINE, ask, settled)? {
        Answer::Ready { .. } => Ok(()),
        Answer::NoCri(_) | Answer::NotReady(_) if !service.must_answer => Ok(()),
        Answer::NoCri(Some(why)) => Err(Error::failed(why).context("its CRI plugin failed to load")),
        Answer::NoCri(None) => Err(Error::failed("it restarted, but does not serve the CRI API")),
        Answer::NotReady(why) | Answer::Hung(why) | Answer::Down(why) => {
            Err(with_log(executor, service, Error::failed(why).context("it does not answer over CRI")))
        }
    }
}

/// k3s counts as started only once it has joined, and tries for ever, so waiting is left to the caller.
pub fn launch(executor: &Executor, service: &Service) -> Known<()> {
    match service.init {
        Init::Systemd => executor.run("systemctl", &["restart", "--no-block", &unit(service)]),
        _ => control(executor, service, "restart"),
    }
}

fn unit(service: &Service) -> String {
    format!("{}.service", service.name)
}

pub fn control(executor: &Executor, service: &Service, verb: &str) -> Known<()> {
    match service.init {
        Init::Systemd => executor.run("systemctl", &[verb, &unit(service)]),
        Init::OpenRc => executor.run("rc-service", &[&service.name, verb]),
        Init::Other => Err(Error::absent("the init system is neither systemd nor OpenRC")),
    }
}

/// systemd says only that a start failed; the last lines of the service's log say why.
fn with_log(executor: &Executor, service: &Service, why: Error) -> Error {
    let own_lines = format!("_SYSTEMD_UNIT={}", unit(service));
    match executor.stdout_of("journalctl", &["--boot", "--lines=2", "--output=cat", "--quiet", &own_lines]) {
        Ok(log) if !log.trim().is_empty() => {
            why.reworded(|why| format!("{why}\n{}", text::redact(&text::tail(&log, 2))))
        }
        _ => why,
    }
}
