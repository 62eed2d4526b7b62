use super::Stop;
use super::flags::Common;
use crate::engine::{Engine, Exit, Mode};
use crate::host::clock;
use crate::host::lines::Lines;
use crate::node::kubelet;
use crate::node::logs::{self, Reader};
use crate::operations::diagnose::Diagnosis;
use crate::report::diagnosis;
use crate::settings::Settings;
use crate::values::{Error, Known};

#[derive(clap::Args)]
pub struct Args {
    /// A saved log, plain or gzip; `-` is standard input. With --root, the cause is confirmed by
    /// checking that host. Can be repeated
    #[arg(long, value_name = "FILE")]
    log: Vec<String>,
}

pub fn run(common: &Common, Args { log }: &Args) -> Result<Exit, Stop> {
    let saved = log.iter().map(|path| Ok((path.clone(), Lines::of_the_operator(path)?))).collect::<Known<Vec<_>>>()?;
    // A saved log may be any machine's, so this one has no say in it.
    let found = if !saved.is_empty() && common.root.is_none() {
        read(Reader::new(None).map_err(Stop::failed)?, saved)?
    } else {
        let host = common.host_as_root("diagnose")?;
        let settings = Settings::load(&host, common.config.as_deref(), &common.entries())?;
        let engine = Engine::new(&host, &settings)?;
        let mut reader = Reader::new(kubelet::is_member(&engine.facts).ok()).map_err(Stop::failed)?;
        logs::pods_by_uid(&engine.facts).into_iter().for_each(|(uid, pod)| reader.meet_pod(&uid, pod));
        let logged = read(reader, if saved.is_empty() { logs::of_node(&engine.facts)? } else { saved })?;
        let outcome = engine.check(Mode::Check);
        let findings: Vec<_> = outcome.findings.iter().map(|one| (one.check.id, &one.finding)).collect();
        logged.confirmed_by(&findings)
    };
    if found.lines == 0 && !log.is_empty() {
        return Err(Error::usage(format!("{} is empty", log.join(", "))).into());
    }
    // The suggested command names its own checks.
    let flags: Vec<_> = common.entries().into_iter().filter(|entry| entry.key != "only").collect();
    common.print(|| diagnosis::text(&found, common.quiet, &common.again(&flags)), || diagnosis::json(&found))?;
    Ok(if found.is_clean() { Exit::Done } else { Exit::NotReady })
}

fn read(mut reader: Reader, logs: Vec<(String, Lines)>) -> Known<Diagnosis> {
    for (name, lines) in logs {
        reader.open(&name);
        lines.each(|line| {
            reader.read(line);
            true
        })?;
        if name == logs::JOURNAL {
            reader.reach(clock::now());
        }
    }
    Ok(reader.finish().into())
}
