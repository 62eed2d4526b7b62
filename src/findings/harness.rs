//! Runs one check on a made-up host, and its fix too.

use super::{Check, Finding, Status};
use crate::facts::Facts;
use crate::node::Wanted;
use crate::plan::{self, Change, Fix, Risk, Step};
use crate::settings::Settings;

pub use crate::node::fixture::*;

pub struct Trial<'a> {
    check: &'a Check,
    pub host: Fixture,
    settings: String,
    pub finding: Finding,
}

impl Check {
    pub fn on(&self, host: Fixture) -> Trial<'_> {
        self.with(host, "")
    }

    pub fn holds_on(&self, host: &Fixture) -> bool {
        host.with_facts("", |facts| self.evaluate(facts, &Wanted::resolve(facts), None)).status() == Status::Pass
    }

    /// `settings` is TOML. The version is 1.34.3 unless it gives another.
    pub fn with(&self, host: Fixture, settings: &str) -> Trial<'_> {
        let version = if settings.contains("kubernetes-version") { "" } else { "kubernetes-version = '1.34.3'" };
        let settings = format!("{version}\n{settings}");
        let finding = host.with_facts(&settings, |facts| self.evaluate(facts, &Wanted::resolve(facts), None));
        assert!(finding.status() <= self.worst, "{finding:#?}");
        let has_a_way_out = finding.fix.is_some() || finding.advice.is_some() || finding.cause.is_some();
        assert!(
            finding.status() != Status::Fail || has_a_way_out,
            "it fails with neither fix nor advice: {finding:#?}"
        );
        self.holds_in_a_snapshot(&host, &settings);
        Trial { check: self, host, settings, finding }
    }

    /// Every test of a check is also one of the excerpts: they have to keep all that it goes by.
    fn holds_in_a_snapshot(&self, host: &Fixture, settings: &str) {
        let mut found = Vec::new();
        let mut look = |host: &_| {
            let settings = Settings::from_toml(settings).unwrap().on(host);
            let facts = Facts::new(host, &settings);
            let finding = self.evaluate(&facts, &Wanted::resolve(&facts), None);
            let views = finding.now.iter().chain(&finding.after_reboot);
            let places: Vec<_> = views.flat_map(|view| &view.evidence).map(|piece| piece.place()).collect();
            found.push((finding.status(), finding.summary().to_owned(), places));
        };
        let snapshot = host.snapshot(&mut look);
        look(&snapshot);
        assert_eq!(found[1], found[0], "a snapshot is judged otherwise than its host: src/excerpt/ drops too much");
    }
}

impl Trial<'_> {
    /// Asserts the status, and that the finding mentions `text`.
    #[track_caller]
    pub fn is(self, status: Status, text: &str) -> Self {
        let Finding { now, after_reboot, advice, cause, .. } = &self.finding;
        let evidence = now.iter().chain(after_reboot).flat_map(|view| &view.evidence);
        let cited: Vec<_> = evidence.map(|evidence| format!("{} {}", evidence.place(), evidence.text)).collect();
        let said = format!("{} {} {advice:?} {cause:?}", self.finding.summary(), cited.join(" "));
        let finding = &self.finding;
        assert!(finding.status() == status && said.contains(text), "expected {status:?} with {text:?}: {finding:#?}");
        self
    }

    #[track_caller]
    pub fn risks(self, risk: Risk) -> Self {
        assert_eq!(self.finding.fix.as_ref().map(|fix| fix.risk), Some(risk), "{:#?}", self.finding);
        self
    }

    #[track_caller]
    pub fn has_no_fix(self) {
        assert!(self.finding.fix.is_none(), "{:#?}", self.finding);
    }

    /// The fix's live changes, in words.
    pub fn actions(&self) -> Vec<String> {
        let live = |change: &Change| if let Change::Live(action) = change { Some(action.to_string()) } else { None };
        self.finding.fix.iter().flat_map(|fix| &fix.changes).filter_map(live).collect()
    }

    /// Makes the fix's lasting changes, and asserts that the check then holds after a reboot with none left to make.
    #[track_caller]
    pub fn fixed(self) -> Fixture {
        let steps = self.lasting_steps();
        assert!(!steps.is_empty(), "there is nothing to write: {:#?}", self.finding);
        write(&self.host, steps);
        let again = self.check.with(self.host, &self.settings);
        assert_eq!(again.finding.lasting_status(), Status::Pass, "{:#?}", again.finding);
        assert_eq!(again.lasting_steps(), []);
        again.host
    }

    fn lasting_steps(&self) -> Vec<Step> {
        let fixes = self.finding.fix.iter().map(|fix| (self.check.id, fix));
        let planned = self.host.with_facts(&self.settings, |facts| plan::fold(facts, fixes).unwrap());
        planned.into_iter().map(|planned| planned.step).collect()
    }
}

impl Fixture {
    /// The host with a fix's lasting changes made.
    pub fn applying(self, fix: impl FnOnce(&Facts) -> Fix) -> Self {
        let planned = self.with_facts("", |facts| plan::fold(facts, [("", &fix(facts))]).unwrap());
        write(&self, planned.into_iter().map(|planned| planned.step).collect());
        self
    }
}

fn write(host: &Fixture, steps: Vec<Step>) {
    let guard = host.host().lock(std::time::Duration::ZERO).unwrap();
    for step in steps {
        let Step::Write { path, after, .. } = step else { panic!("a live step under a root") };
        guard.put(&path, &after).unwrap();
    }
}
