//! The questions on a terminal. They go to standard error, so the report can still be piped.

use std::cell::{Cell, RefCell};

use super::Stop;
use crate::engine::{Answer, Assessed, Exit, Operator, Outcome};
use crate::facts::Facts;
use crate::host::terminal;
use crate::plan::Step;
use crate::report::{catalogue, questions};
use crate::settings::{Entry, Server, Source};
use crate::targets;
use crate::targets::pasted::Pasted;
use crate::values::{Error, Known};

#[derive(Default)]
pub struct Prompts {
    has_begun: Cell<bool>,
    shown: RefCell<Vec<Step>>,
}

impl Prompts {
    pub fn if_anybody_is_there(&self) -> Option<&dyn Operator> {
        terminal::is_interactive().then_some(self)
    }

    fn begin(&self, preview: &Outcome) {
        if !self.has_begun.replace(true) {
            terminal::eprint(&questions::opening(preview));
        }
    }
}

impl Operator for Prompts {
    fn choose(&self, preview: &Outcome, one: &Assessed, place: (usize, usize), is_usual: bool) -> Answer {
        self.begin(preview);
        terminal::eprint(&questions::fix(preview, one, place, &mut self.shown.borrow_mut()));
        loop {
            let question = "Apply? (y)es, (s)kip, (e)xplain, (a)ll safe ones, (q)uit";
            let Some(answer) = terminal::ask(question, Some(if is_usual { "y" } else { "s" })) else {
                return Answer::Quit;
            };
            match answer.to_lowercase().as_str() {
                "y" | "yes" | "apply" => return Answer::Apply,
                "s" | "skip" | "n" | "no" => return Answer::Skip,
                "a" | "all" => return Answer::AllSafe,
                "q" | "quit" => return Answer::Quit,
                "e" | "explain" | "?" => terminal::eprint(&format!("\n{}\n", catalogue::explain_text(one.check))),
                _ => terminal::eprint("Type one of those letters, then press Enter.\n"),
            }
        }
    }

    fn confirm_work(&self, plan: &Outcome) -> bool {
        terminal::eprint(&questions::work(plan));
        terminal::confirm("Go ahead?")
    }

    fn confirm_join(&self, preview: &Outcome) -> bool {
        self.begin(preview);
        terminal::eprint(&questions::join(preview));
        terminal::confirm("Go ahead?")
    }
}

/// Asks for the next thing that a join lacks, and says whether there was one.
pub fn fill_one_gap(facts: &Facts, pasted: &mut Pasted) -> Known<bool> {
    let settings = facts.settings;
    let given = |answer: Option<String>| {
        answer.filter(|text| !text.is_empty()).ok_or(Error::usage("no answer; nothing was changed"))
    };
    let lacks_pin = settings.pins.is_empty() && !settings.skip_ca_verification;
    let (key, text) = match settings {
        _ if settings.discovery_file.is_some() => return Ok(false),
        _ if settings.server.is_none() => {
            let line = given(terminal::ask_unseen("Paste the join command, or type the server's address (not shown)"))?;
            if line.contains(char::is_whitespace) {
                let again = Pasted::parse(&[line], std::mem::take(&mut pasted.settings))?;
                pasted.settings = again.settings;
                pasted.flags.extend(again.flags);
                return Ok(true);
            }
            ("server", line)
        }
        _ if settings.token.is_none() => {
            let token = given(terminal::ask_unseen("The token (not shown)"))?;
            let target = targets::find(|table| table.token_prefix.is_some_and(|prefix| token.starts_with(prefix)));
            let target = target.filter(|_| settings.target.is_none());
            pasted.settings.extend(target.map(|target| Entry::new("target", target.to_string(), Source::Pasted)));
            ("token", token)
        }
        _ if lacks_pin && targets::table(facts).token_prefix.is_none() => {
            ("ca-cert-hash", given(terminal::ask("The cluster's CA certificate hash, as sha256:HEX", None))?)
        }
        _ => return Ok(false),
    };
    // What was typed for the server may be a token, which an error would repeat.
    if key == "server" && text.parse::<Server>().is_err() {
        return Err(Error::usage("that is neither a join command nor an address, such as 10.0.0.1:6443"));
    }
    pasted.settings.push(Entry::new(key, text, Source::Pasted));
    Ok(true)
}

/// Shows a plan, and asks once.
pub fn agree_to(plan: &str, verb: &str) -> Result<(), Stop> {
    terminal::eprint(plan);
    if !terminal::is_interactive() {
        return Err(Error::usage(format!("there is no terminal to ask on: pass --yes to {verb}")).into());
    }
    terminal::confirm("Go ahead?").then_some(()).ok_or(Stop(Exit::NotReady, "declined; nothing was changed".to_owned()))
}
