//! Regenerating grub.cfg. The new one replaces the old only if its default entry has just the intended changes.

use super::perform::Executor;
use crate::excerpt;
use crate::facts::boot::{self, Entry};
use crate::host::{Node, Program, STAGED};
use crate::plan::BootChange;
use crate::values::{Error, Known, path, text};

pub fn regenerate(executor: &Executor, config: &str, meant: Option<&BootChange>) -> Known<()> {
    let facts = executor.facts();
    let generator = boot::grub_generator(&facts).ok_or(Error::absent("grub-mkconfig is not installed"))?;
    let (old, aside) =
        (boot::grub_by(&facts, config)?.next, path::join(path::parent(config), &format!("{STAGED}grub.cfg")));
    let result = executor.run_to_its_end(&Program::new(generator, ["-o", &aside])).and_then(|()| {
        let new = boot::grub_by(&executor.facts(), &aside)?.next;
        meant.map_or(Ok(()), |meant| verify(&old, &new, meant))?;
        executor.guard.move_over(&aside, config)
    });
    if result.is_err() {
        executor.guard.put(&aside, &Node::Absent).ok();
    }
    result
}

fn verify(old: &Entry, new: &Entry, meant: &BootChange) -> Known<()> {
    if new.release != meant.release.clone().or(old.release.clone()) {
        return Err(Error::failed(format!(
            "the new default entry would boot {}",
            new.kernel.as_deref().unwrap_or("no kernel")
        )));
    }
    let kept = meant.arguments.remainders(&old.arguments).into_iter().flatten();
    let (expected, got): (Vec<_>, _) = (kept.chain(meant.arguments.add.clone()).collect(), &new.arguments);
    // The operator's own arguments may hold secrets.
    let shown = |word: &String| match meant.arguments.add.contains(word) {
        true => word.clone(),
        false => excerpt::kernel_argument(word).unwrap_or("another argument".to_owned()),
    };
    let gained = got.iter().filter(|word| !expected.contains(word)).map(|word| format!("have {}", shown(word)));
    let lost = expected.iter().filter(|word| !got.contains(word)).map(|word| format!("be missing {}", shown(word)));
    match text::and_list(gained.chain(lost)) {
        none if none.is_empty() => Ok(()),
        others => Err(Error::failed(format!(
            "the new entry would {others}, which is not intended: grub.cfg and /etc/default/grub disagree"
        ))),
    }
}

#[test]
fn somebody_elses_pending_edit_is_not_let_through() {
    let entry = |line: &str| Entry { arguments: line.split(' ').map(str::to_owned).collect(), ..Entry::default() };
    let meant = BootChange { arguments: crate::values::Arguments::setting("a", "1"), release: None };
    let verify = |old, new| verify(&entry(old), &entry(new), &meant);
    assert_eq!(verify("ro a=0 quiet", "ro a=1 quiet"), Ok(()));
    assert!(verify("ro", "ro a=1 nomodeset").unwrap_err().to_string().contains("have nomodeset"));
    assert!(verify("ro", "ro").unwrap_err().to_string().contains("be missing a=1"));
}
