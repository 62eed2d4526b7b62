//! One run that changes the host, under one lock and one journal.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::journal::{self, Ending, Record, Stamp};
use super::originals::Originals;
use super::perform::{Executor, has_changed};
use super::pulls::{self, is_pull};
use super::{Event, Progress, Reverted, recover, revert};
use crate::host::{Attributes, Guard, Host, Node, Output, Program, failpoint, interrupt};
use crate::plan::{Action, Planned, Step};
use crate::settings::Settings;
use crate::values::{Error, Known};

#[derive(Clone, Debug)]
pub struct Failure {
    pub error: String,
    pub rolled_back: Reverted,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error: error.into(), rolled_back: Reverted::default() }
    }
}

pub struct Session<'a> {
    executor: Arc<Executor<'a>>,
    progress: Progress<'a>,
    id: u32,
    /// Written with the first step, so that a run that changes nothing leaves no journal.
    begin: Option<Record>,
    /// By their number in the journal; `None` for those that failed or were rolled back.
    steps: Vec<Option<Planned>>,
    has_joined: bool,
}

impl<'a> Session<'a> {
    pub fn open(host: &'a Host, settings: &'a Settings, command: &str, progress: Progress<'a>) -> Known<Self> {
        let executor = Arc::new(Executor::lock(host, settings)?);
        let begin = Some(Record::begin(&executor.facts(), command)?);
        Ok(Self { id: journal::next_id(host)?, executor, progress, begin, steps: Vec::new(), has_joined: false })
    }

    /// Whether this run had to wait for the lock, so that another may have changed the host since the checks ran.
    pub fn has_waited(&self) -> bool {
        self.executor.guard.has_waited
    }

    /// Clears up after the runs that were cut short, and gives their numbers.
    pub fn recover(&self) -> Known<Vec<u32>> {
        recover::all(&self.executor, self.id, self.progress)
    }

    /// Takes a round's steps. If one fails, the round is rolled back, unless it is only an image pull that failed.
    pub fn round(&mut self, steps: &[Planned]) -> Result<(), Failure> {
        let first = self.steps.len();
        let mut originals = Originals::for_a_rollback();
        let mut rest = steps;
        while let Some((planned, after)) = rest.split_first() {
            check_for_a_signal()?;
            let (beside, pulls) = pulls::next(rest);
            if pulls.is_empty() {
                self.take_next(planned, after, first, &mut originals)?;
                rest = after;
                continue;
            }
            let (at, executor, progress) = (self.steps.len(), Arc::clone(&self.executor), self.progress);
            pulls.iter().try_for_each(|planned| self.record(planned, None))?;
            let has_failed = AtomicBool::new(false);
            let pull = |step: &Step| match has_failed.load(Ordering::Relaxed) {
                true => Err(Error::failed("it was not tried, since another step has failed")),
                false => take(&executor, progress, step),
            };
            let (taken, pulled) = std::thread::scope(|scope| {
                let pulling = scope.spawn(|| pulls::take_all(pulls, progress, pull));
                let taken = beside.iter().try_for_each(|planned| {
                    check_for_a_signal()?;
                    self.take_next(planned, &[], first, &mut originals)
                });
                has_failed.store(taken.is_err(), Ordering::Relaxed);
                (taken, pulling.join().unwrap_or_else(|panic| resume_unwind(panic)))
            });
            let failed = (at..).zip(pulled).filter_map(|(at, result)| Some((at, String::from(result.err()?))));
            let (void, errors): (Vec<_>, Vec<_>) = failed.unzip();
            let not_pulled = Vec::from_iter(revert::remainders(void.iter().map(|number| &pulls[number - at].step)));
            self.void(void)?;
            if let Err(mut failure) = taken {
                failure.rolled_back.left.retain(|left| !not_pulled.contains(left));
                return Err(Failure { error: [vec![failure.error], errors].concat().join("\n"), ..failure });
            }
            if !errors.is_empty() {
                return Err(Error::failed(errors.join("\n")).into());
            }
            rest = &rest[beside.len() + pulls.len()..];
        }
        Ok(())
    }

    /// `first` is the number of the round's first step, back to which a failure rolls.
    fn take_next(
        &mut self,
        planned: &Planned,
        later: &[Planned],
        first: usize,
        originals: &mut Originals,
    ) -> Result<(), Failure> {
        let is_a_download = |planned: &Planned| matches!(planned.step.action(), Some(Action::Install { .. }));
        // Not before the first of them: the files that a round writes may be what lets the host reach the server.
        if is_a_download(planned) && !self.steps[first..].iter().flatten().any(is_a_download) {
            self.executor.start_downloads(later);
        }
        let number = self.steps.len();
        if let Err(why) = self.record_and_take(planned, originals) {
            let rolled_back = self.roll_back(first, self.steps.len() > number, originals);
            return Err(Failure { error: planned.step.failure(why), rolled_back });
        }
        Ok(())
    }

    /// Takes a step that is never rolled back or undone.
    pub fn take_for_good(&mut self, action: Action) -> Known<()> {
        interrupt::check()?;
        let planned = Planned { checks: Vec::new(), step: Step::Do { action, undo: Vec::new() } };
        self.record(&planned, None)?;
        self.take(&planned.step).or_else(|why| {
            self.void(vec![self.steps.len() - 1]).and(Err(why.reworded(|why| planned.step.failure(why))))
        })
    }

    /// Runs the operator's own command, however long it takes.
    pub fn run_command(&mut self, program: &str, args: &[String]) -> Known<()> {
        interrupt::check()?;
        let step = Step::Do { action: Action::Command { program: program.to_owned() }, undo: Vec::new() };
        (self.progress)(Event::Started(step.to_string()));
        self.record(&Planned { checks: Vec::new(), step }, None)?;
        self.executor.guard.run_attended(program, args)
    }

    /// For work that leaves nothing on the host: a rehearsal, or a request to the cluster.
    pub fn guard(&self) -> &Guard<'a> {
        &self.executor.guard
    }

    /// Notes that the target's own programs take over from here.
    pub fn begin_join(&mut self, server: &str) -> Known<()> {
        interrupt::check()?;
        self.append(&Record::Join { server: server.to_owned() })?;
        self.has_joined = true;
        Ok(())
    }

    pub fn has_joined(&self) -> bool {
        self.has_joined
    }

    /// Runs one of the target's programs. `program` is given the path of a root-only file that holds `text`.
    pub fn delegate(&self, text: &str, program: impl FnOnce(String) -> Program) -> Known<Output> {
        let file = self.executor.guard.private_file(text)?;
        self.executor.guard.run(&program(file.path()))
    }

    /// The steps that were taken, and not rolled back.
    pub fn applied(&self) -> Vec<Planned> {
        self.steps.iter().flatten().cloned().collect()
    }

    /// Ends the run, and gives its number if it changed anything.
    pub fn close(mut self, failure: Option<&Failure>) -> Known<Option<u32>> {
        // A run that a signal has stopped stays open, so that the next one clears up after it.
        if self.begin.is_none() && (failure.is_none() || interrupt::check().is_ok()) {
            self.append(&Record::End(failure.map_or(Ending::Done, |failure| Ending::Failed(failure.error.clone()))))?;
            // An old run that cannot be removed harms nothing.
            journal::prune(&self.executor.guard).ok();
        }
        // Without them, the next run only takes longer.
        self.executor.guard.keep_self_reports().ok();
        Ok((self.has_joined || self.steps.iter().any(Option::is_some)).then_some(self.id))
    }

    fn record_and_take(&mut self, planned: &Planned, originals: &mut Originals) -> Known<()> {
        let host = self.executor.guard.host();
        let Step::Write { path, after, .. } = &planned.step else {
            self.record(planned, None)?;
            self.take(&planned.step)?;
            return self.note_what_was_installed(&planned.step);
        };
        // Somebody else has made this very change since the plan was made, so it is not ours to take back.
        if host.node(path)? == *after {
            return Ok(());
        }
        let found = host.attributes(path)?;
        originals.note(&planned.step, found.clone());
        self.record(planned, found.clone())?;
        if host.hard_links(path)? > 0 || *after == Node::Absent && host.attributes(path)? != found {
            return Err(has_changed(path));
        }
        self.take(&planned.step)
    }

    fn note_what_was_installed(&mut self, step: &Step) -> Known<()> {
        let Some(Action::Install { files, .. }) = step.action() else { return Ok(()) };
        let stamp = |file: &String| Some((file.clone(), Stamp::of(self.executor.guard.host(), file)?));
        self.append(&Record::Installed(files.iter().filter_map(stamp).collect()))
    }

    fn take(&self, step: &Step) -> Known<()> {
        take(&self.executor, self.progress, step)
    }

    /// `last_has_failed` is false where the step that failed did not get as far as the journal.
    fn roll_back(&mut self, first: usize, last_has_failed: bool, originals: &Originals) -> Reverted {
        let (pulls, round): (Vec<_>, Vec<_>) =
            (first..self.steps.len()).partition(|at| self.steps[*at].as_ref().is_some_and(is_pull));
        let steps = |numbers: &[usize]| {
            numbers.iter().filter_map(|at| Some(self.steps[*at].as_ref()?.step.clone())).collect::<Vec<_>>()
        };
        let mut taken = steps(&round);
        taken.pop_if(|step| match step {
            _ if !last_has_failed => false,
            // A write that was refused left somebody else's content, which is not ours to take back.
            Step::Write { path, after, .. } => self.executor.guard.host().node(path).as_ref() != Ok(after),
            // The program that has just failed would only fail again.
            Step::Do { action, .. } => {
                matches!(action, Action::Run(_) | Action::RebuildInitramfs { .. } | Action::RegenerateGrub { .. })
            }
        });
        (self.progress)(Event::Started("roll back".to_owned()));
        let mut reverted = revert::take(&self.executor, &revert::inverse(taken.iter(), true), originals, self.progress);
        // The step that failed has left nothing.
        reverted.left.extend(revert::remainders(
            steps(&pulls).iter().chain(steps(&round).iter().rev().skip(last_has_failed.into())),
        ));
        // What could not be taken back stays in the journal, for `undo` to try again.
        if reverted.errors.is_empty() {
            reverted.errors.extend(self.void(round).err().map(String::from));
        }
        reverted
    }

    fn record(&mut self, planned: &Planned, found: Option<Attributes>) -> Known<()> {
        self.append(&Record::Step { checks: planned.checks.clone(), step: planned.step.clone(), found })?;
        failpoint::pass(format_args!("about to {}", planned.step));
        self.steps.push(Some(planned.clone()));
        Ok(())
    }

    fn void(&mut self, steps: Vec<usize>) -> Known<()> {
        steps.iter().for_each(|at| self.steps[*at] = None);
        if steps.is_empty() { Ok(()) } else { self.append(&Record::Void { steps }) }
    }

    fn append(&mut self, record: &Record) -> Known<()> {
        for record in self.begin.iter().chain([record]) {
            journal::append(&self.executor.guard, self.id, record)?;
        }
        self.begin = None;
        Ok(())
    }
}

fn take(executor: &Executor, progress: Progress, step: &Step) -> Known<()> {
    let is_slow =
        |action: &Action| action.remainder().is_some() || action.lasts() || matches!(action, Action::SwapOff { .. });
    if step.action().is_some_and(is_slow) {
        progress(Event::Started(step.to_string()));
    }
    match step {
        Step::Write { path, before, after } => executor.write(path, before, after, None),
        Step::Do { action, .. } => executor.act(action),
    }?;
    failpoint::pass(format_args!("did {step}"));
    progress(Event::Finished(step.to_string()));
    Ok(())
}

fn check_for_a_signal() -> Known<()> {
    interrupt::check()
        .map_err(|why| why.reworded(|why| format!("{why}; run `fix` again to continue, or `undo` to roll back")))
}
