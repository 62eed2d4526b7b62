use super::{Finding, Scope, Status};
use crate::apply::Stage;
use crate::facts::{Facts, machine};
use crate::node::Wanted;
use crate::targets;
use crate::values::Known;

#[derive(Clone, Copy)]
pub struct Check {
    pub id: &'static str,
    /// What holds when it passes.
    pub title: &'static str,
    pub scope: Scope,
    /// Only a check that can fail keeps a host from READY when it cannot tell.
    pub worst: Status,
    /// The checks whose faults can block or cause this one's.
    pub needs: &'static [&'static str],
    /// Why it matters and how to mend it by hand, in paragraphs.
    pub explain: &'static str,
    pub run: Run,
}

/// An error makes the finding `unknown`.
#[derive(Clone, Copy)]
pub enum Run {
    Read(fn(&Facts, &Wanted) -> Known<Finding>),
    /// It needs nothing of `Wanted`, so it runs while the cluster is still being asked for that.
    Early(fn(&Facts) -> Known<Finding>),
    /// It creates something on the stage.
    Rehearse(fn(&Facts, &Wanted, &Stage) -> Known<Finding>),
}

impl Check {
    pub fn area(&self) -> &'static str {
        self.id.split('.').next().unwrap_or_default()
    }

    pub fn targets(&self) -> Vec<&'static str> {
        let tables = targets::ALL.iter().map(|target| target.table());
        tables.filter(|table| (self.scope.targets)(table)).map(|table| table.name).collect()
    }

    pub fn is_rehearsal(&self) -> bool {
        matches!(self.run, Run::Rehearse(_))
    }

    /// Without a stage, a rehearsal is skipped.
    pub fn evaluate(&self, facts: &Facts, wanted: &Wanted, stage: Option<&Stage>) -> Finding {
        match (self.run, stage) {
            (Run::Read(run), _) => Finding::of(|| run(facts, wanted)),
            (Run::Early(run), _) => Finding::of(|| run(facts)),
            (Run::Rehearse(run), Some(stage)) => Finding::of(|| run(facts, wanted, stage)),
            _ if facts.is_running_system() && !machine::is_image(facts) => {
                Finding::skip("it runs before a join, and with `check --rehearse`")
            }
            _ => Finding::skip("it needs the running node"),
        }
    }
}
