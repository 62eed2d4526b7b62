//! What k3s's uninstall script removes. The one on the host is read, since releases differ and operators edit it.

use std::collections::HashMap;

use crate::facts::{Facts, mounts, programs};
use crate::targets::erasure::Reach;
use crate::values::command_line::{self, Command, Word};
use crate::values::{Error, Known, path};

/// The scripts' own functions, each of which acts on the path that it is given.
const CLEAN: &str = "clean_mounted_directory";
const UNMOUNTS: &[&str] = &["do_unmount_and_remove", "do_unmount"];
/// What may stand before a command.
const LEADS: &[&str] = &[
    "if", "then", "elif", "else", "while", "until", "do", "!", "{", "sudo", "${SUDO}", "exec", "export", "sh", "bash",
];
const ERASERS: &[&str] = &["rm", "unlink", "shred", "truncate", "dd", "wipefs", "mkfs", "-delete", "--delete"];

/// All that `script` and those that it calls name, and all that upstream's do. `data_dir` is what it will find in
/// K3S_DATA_DIR: it never reads k3s's config. A line that erases what cannot be worked out is an error.
pub fn removed_by(facts: &Facts, script: &str, data_dir: &str) -> Known<Vec<(String, Reach)>> {
    let mut reader = Reader { facts, removed: Vec::new(), scripts: Vec::new() };
    // install.sh: create_killall and create_uninstall.
    for folder in ["/etc/rancher/k3s", "/run/k3s", "/run/flannel", "/var/lib/kubelet", "/var/lib/cni/"] {
        reader.remove("rm", folder)?;
    }
    reader.remove(CLEAN, super::DATA_DIR)?;
    reader.read(script, &mut HashMap::from([("K3S_DATA_DIR".to_owned(), data_dir.to_owned())]))?;
    reader.removed.sort();
    reader.removed.dedup();
    Ok(reader.removed)
}

struct Reader<'a> {
    facts: &'a Facts<'a>,
    removed: Vec<(String, Reach)>,
    /// Those that have been read.
    scripts: Vec<String>,
}

type Variables = HashMap<String, String>;

impl Reader<'_> {
    /// Every line counts, whatever condition it stands under.
    fn read(&mut self, script: &str, variables: &mut Variables) -> Known<()> {
        if self.scripts.iter().any(|other| other == script) {
            return Ok(());
        }
        self.scripts.push(script.to_owned());
        variables.insert("0".to_owned(), script.to_owned());
        let unclear = |line: usize, why: &str| Error::failed(format!("{script}:{line}: {why}"));
        let text = self.facts.host.text(script)?.unwrap_or_default();
        let commands = command_line::commands(&text).map_err(|line| unclear(line, "a quote is not closed"))?;
        // The function that is being defined, and the last `for`.
        let (mut function, mut each) = (String::new(), (String::new(), Vec::new()));
        for Command { words, line, end } in &commands {
            let rest = past_assignments(words, variables);
            let (program, arguments) = rest.split_first().map_or((String::new(), rest), |(first, rest)| {
                (first.expand(&|name| variables.get(name).cloned()).unwrap_or(first.spelling()), rest)
            });
            let is_a_helper = |name: &str| name == CLEAN || UNMOUNTS.contains(&name);
            let cannot_tell = || unclear(*line, "cannot tell what this line erases without running it");
            match (path::name(&program), arguments) {
                (name, []) if *end == '(' && !name.is_empty() => function = name.to_owned(),
                ("}", _) => function.clear(),
                ("for", [name, _, items @ ..]) => {
                    let items = items.iter().map(|item| item.expand(&|name| variables.get(name).cloned()));
                    each = (name.spelling(), items.collect());
                }
                (name, _) if name == "rm" || is_a_helper(name) => {
                    for operand in arguments.iter().filter(|word| !word.spelling().starts_with('-')) {
                        match paths(operand, variables, &each) {
                            Some(paths) => paths.iter().try_for_each(|path| self.remove(name, path))?,
                            None if is_a_helper(&function) => {}
                            None => return Err(cannot_tell()),
                        }
                    }
                }
                _ if words.iter().any(names_an_eraser) && !is_a_helper(&function) => return Err(cannot_tell()),
                _ if program == "." || program == "source" => {
                    let file = arguments.first().and_then(|file| paths(file, variables, &each)?.pop());
                    self.read(&file.ok_or_else(cannot_tell)?, variables)?;
                    variables.insert("0".to_owned(), script.to_owned());
                }
                (name, _) if name.ends_with(".sh") => {
                    let called =
                        programs::find(self.facts, &program).or(program.starts_with('/').then(|| program.clone()));
                    self.read(&called.ok_or_else(cannot_tell)?, &mut variables.clone())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn remove(&mut self, program: &str, operand: &str) -> Known<()> {
        let folder = ["/", "/*"].iter().find_map(|end| operand.strip_suffix(end));
        let reach = match program {
            _ if UNMOUNTS.contains(&program) => Reach::Mounts,
            _ if folder.is_some() => Reach::Contents,
            // It looks for the path anywhere in /proc/mounts, and if it is there, goes through it entry by entry.
            CLEAN if mounts::points(self.facts)?.iter().any(|point| point.starts_with(operand)) => Reach::Contents,
            _ => Reach::Whole,
        };
        let pattern = folder.unwrap_or(operand);
        let paths =
            if pattern.contains(['*', '?', '[']) { self.facts.glob(pattern)? } else { vec![pattern.to_owned()] };
        self.removed.extend(paths.iter().map(|path| (path::join("/", path), reach)));
        Ok(())
    }
}

/// The program and its arguments. A variable that cannot be worked out is forgotten.
fn past_assignments<'a>(mut words: &'a [Word], variables: &mut Variables) -> &'a [Word] {
    while let Some((first, rest)) = words.split_first() {
        match first.assignment() {
            Some((name, value)) => match value.expand(&|name| variables.get(name).cloned()) {
                Some(value) => drop(variables.insert(name, value)),
                None => drop(variables.remove(&name)),
            },
            None if LEADS.contains(&first.spelling().as_str()) => {}
            None => break,
        }
        words = rest;
    }
    words
}

/// The absolute paths that a word stands for: one, or one for each round of the loop.
fn paths(word: &Word, variables: &Variables, (counter, items): &(String, Vec<Option<String>>)) -> Option<Vec<String>> {
    let rounds = if word.variables().any(|name| name == counter) { &items[..] } else { &[None] };
    let path = |item: &Option<String>| {
        let path = word.expand(&|name| if name == counter { item.clone() } else { variables.get(name).cloned() })?;
        (path.starts_with('/') && !path.contains('{') && !path.contains("..")).then_some(path)
    };
    rounds.iter().map(path).collect()
}

fn names_an_eraser(word: &Word) -> bool {
    word.spelling().split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').any(|part| ERASERS.contains(&part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::fixture::Fixture;

    /// What goes under /x.
    fn removed(script: &str, data_dir: &str) -> Known<String> {
        let host = (Fixture::ready().file("/u.sh", script).file("/x/a.repo", "").file("/env", "D=/x/sourced")).file(
            "/kill.sh",
            "do_unmount_and_remove() {\n xargs sh -c 'rm -rf \"$0\"'\n}\ndo_unmount_and_remove '/x/run'\n/u.sh",
        );
        let removed = host.with_facts("", |facts| removed_by(facts, "/u.sh", data_dir))?;
        let own = removed.iter().filter(|(path, _)| path.starts_with("/x"));
        Ok(own.map(|(path, reach)| format!("{path} {reach:?}")).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn variables_loops_patterns_and_other_scripts_are_followed() {
        let clean =
            "clean_mounted_directory() {\n rm -rf \"$1\"\n}\nD=${K3S_DATA_DIR:-/x/k3s}\nclean_mounted_directory ${D}";
        for (script, data_dir, expected) in [
            (clean, "", "/x/k3s Whole"),
            (clean, "/x/given", "/x/given Whole"),
            ("for c in a b; do\n if [ -L /x/$c ]; then rm -f /x/$c; fi\ndone", "", "/x/a Whole, /x/b Whole"),
            ("sudo /bin/rm -rf /x/*.repo /x/in/* 2>/dev/null # rm /x/no", "", "/x/a.repo Whole, /x/in Contents"),
            ("/kill.sh\n. /env\nrm -r \"$D\"/", "", "/x/run Mounts, /x/sourced Contents"),
        ] {
            assert_eq!(removed(script, data_dir).as_deref(), Ok(expected), "{script}");
        }
    }

    #[test]
    fn a_line_that_cannot_be_worked_out_is_named() {
        for line in [
            "rm -rf $UNSET/data",
            "rm -rf data",
            "rm -rf /x/{a,b}",
            "D=$(cat /d); rm -rf $D",
            "wipe() { rm -rf \"$1\"; }; wipe /x",
            "find /x -delete",
            "ls /x | xargs rm",
            "$HERE/more.sh",
            "echo 'open",
        ] {
            let error = removed(&format!("set -x\n{line}\n"), "").expect_err(line).to_string();
            assert!(error.starts_with("/u.sh:2: "), "{error}");
        }
    }
}
