use super::Stop;
use super::flags::{CheckOnly, Cluster, Common, Format, ImageBuild, JoinCommand, Lock, Sources};
use crate::apply::Session;
use crate::engine::{Engine, Exit, Mode, Outcome};
use crate::host::{clock, operator};
use crate::node::outline;
use crate::operations;
use crate::report::{drift, markdown};
use crate::settings::Span;
use crate::values::Error;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    own: CheckOnly,
    /// How long the labels written by --format nfd stay valid
    #[arg(long, value_name = "TIME", default_value = "15m")]
    label_expiry: Span,
    /// Check again and again until the host is ready, for up to this long
    #[arg(long, value_name = "TIME", conflicts_with = "upgrade-to")]
    wait: Option<Span>,
    /// Also write the verdict and its cause to the Node object, as the condition NodereadyChecks. Needs root
    #[arg(long, conflicts_with = "upgrade-to")]
    publish: bool,
    #[command(flatten)]
    image: ImageBuild,
    #[command(flatten)]
    lock: Lock,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    join: JoinCommand,
}

pub fn run(common: &Common, args: &Args) -> Result<Exit, Stop> {
    let own = [args.own.entries(), args.image.entries(), args.lock.entries()].concat();
    let flags = [common.entries(), args.cluster.entries(), args.sources.entries(), own].concat();
    let host = common.host()?.for_a_report();
    let (settings, flags) = args.join.settings(common, &host, flags)?;
    let mut engine = Engine::new(&host, &settings)?;
    if args.publish {
        if !common.host_as_root("check --publish")?.is_this_machine() {
            return Err(
                Error::usage("--publish writes to this machine's Node, so it cannot be used with --root").into()
            );
        }
        // A part of the checks would pass for all of them.
        if !settings.only.is_empty() || settings.upgrade_to.is_some() {
            return Err(Error::usage(
                "--publish gives the verdict of all checks, so it cannot be used with `only` or `upgrade-to`",
            )
            .into());
        }
    }
    let outcome = match &settings.upgrade_to {
        Some(version) => engine.check_upgrade(version)?,
        None => {
            let rehearses = settings.rehearse && host.is_this_machine();
            rehearses.then(|| common.host_as_root("check --rehearse")).transpose()?;
            let outcome = match &args.wait {
                Some(limit) => engine.check_until_ready(limit.0),
                None => engine.check(Mode::Check),
            };
            if rehearses { rehearsed(common, &engine, outcome)? } else { outcome }
        }
    };
    let outcome = if args.publish { published(&engine, outcome) } else { outcome };
    let (now, exit) = (clock::now(), outcome.exit());
    let (report, exit) = match common.format {
        Format::Text | Format::Json | Format::Html => return common.report(&outcome, &flags),
        Format::Markdown => {
            (markdown::render(&common.text(&outcome, &flags), &outline::of_host(&engine.facts, &engine.wanted)), exit)
        }
        Format::Prometheus => (drift::prometheus(&outcome, now), exit),
        Format::Npd => drift::npd(&outcome),
        Format::Nfd => {
            let earlier = common.output.as_deref().and_then(operator::earlier_output).unwrap_or_default();
            let expiry =
                now.checked_add(args.label_expiry.0).map_err(|_| Error::usage("--label-expiry is too long"))?;
            (drift::nfd(&outcome, &earlier, now, expiry), exit)
        }
    };
    common.deliver(&report).map(|()| exit)
}

fn rehearsed(common: &Common, engine: &Engine, outcome: Outcome) -> Result<Outcome, Stop> {
    let progress = common.progress();
    let session = Session::open(engine.host, engine.settings, "check", &progress).map_err(Stop::failed)?;
    Ok(engine.rehearse(outcome, &session, &progress))
}

fn published(engine: &Engine, outcome: Outcome) -> Outcome {
    let publish = || {
        outcome.is_member.then_some(()).ok_or(Error::absent("the host has not joined a cluster"))?;
        let session = Session::open(engine.host, engine.settings, "check", &drop)?;
        operations::publish(&engine.facts, session.guard(), drift::condition(&outcome))
    };
    publish().err().into_iter().fold(outcome, |outcome, why| outcome.failed(why.context("cannot publish the verdict")))
}
