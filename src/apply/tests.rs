use super::*;
use crate::facts::services::Init;
use crate::host::{Content, Node};
use crate::node::fixture::Fixture;
use crate::plan::{Action, Planned, Service, Step};
use crate::settings::Settings;

const JOURNAL: &str = "/var/lib/nodeready/runs/000001.jsonl";

fn file(text: &str) -> Node {
    Node::File(Content::default().with_text(text.to_owned()))
}

fn write(path: &str, before: Node, after: Node) -> Planned {
    Planned { checks: vec!["a.b".to_owned()], step: Step::Write { path: path.to_owned(), before, after } }
}

fn run(tree: &Fixture, rounds: &[&[Planned]]) -> Result<(), Failure> {
    let settings = Settings::from_flags(&[]).unwrap();
    let mut session = Session::open(tree.host(), &settings, "fix", &|_| {}).unwrap();
    let result = rounds.iter().try_for_each(|round| session.round(round));
    session.close(result.as_ref().err()).unwrap();
    result
}

fn undo(tree: &Fixture, force: bool) -> Result<Reverted, Refusal> {
    Undo::prepare(tree.host(), &Settings::from_flags(&[]).unwrap(), None, force).unwrap().map(|undo| undo.take(&|_| {}))
}

/// A file edited in two rounds, and a new one in a new folder.
fn changed() -> Fixture {
    let tree = Fixture::empty().file("/a", "0");
    let folder = write("/d", Node::Absent, Node::Folder);
    let first = [write("/a", file("0"), file("1")), folder, write("/d/b", Node::Absent, file("new"))];
    run(&tree, &[&first, &[write("/a", file("1"), file("2"))]]).unwrap();
    tree
}

#[test]
fn undo_goes_back_through_every_round_once() {
    let tree = changed();
    assert_eq!(undo(&tree, false).unwrap().done, ["remove /d/b", "remove /d", "edit /a"]);
    assert_eq!((tree.text("/a").as_str(), tree.host().node("/d")), ("0", Ok(Node::Absent)));
    assert!(matches!(undo(&tree, false), Err(Refusal::NothingToUndo)));
}

#[test]
fn undo_spares_what_others_have_done_since() {
    let tree = changed().file("/a", "theirs").file("/d/other", "");
    assert!(matches!(undo(&tree, false), Err(Refusal::EditedSince(1, edits)) if edits.len() == 1));
    assert_eq!(tree.text("/d/b"), "new");
    assert!(undo(&tree, true).unwrap().left[0].starts_with("the folder /d"));
    assert_eq!(tree.text("/a"), "0");
}

#[test]
fn a_run_clears_up_after_those_before_it_and_not_after_itself() {
    let (tree, settings) = (Fixture::empty(), Settings::from_flags(&[]).unwrap());
    let open = || Session::open(tree.host(), &settings, "upgrade", &|_| {}).unwrap();
    let mut killed = open();
    killed.round(&[write("/a", Node::Absent, file("1"))]).unwrap();
    assert_eq!(killed.recover(), Ok(vec![]));
    drop(killed);
    assert_eq!(open().recover(), Ok(vec![1]));
}

#[test]
fn undo_stops_at_a_join() {
    assert!(matches!(undo(&changed().file("/etc/kubernetes/kubelet.conf", ""), true), Err(Refusal::Joined(1))));
}

#[test]
fn a_file_that_is_rolled_back_gets_its_old_time() {
    let tree = Fixture::empty().file("/a", "0").aged("/a", 600).file("/b", "theirs");
    let time = || tree.host().stat("/a").unwrap().unwrap().modified;
    let old = time();
    run(&tree, &[&[write("/a", file("0"), file("1")), write("/b", file("0"), file("1"))]]).unwrap_err();
    assert_eq!(time(), old);
}

#[test]
fn a_file_that_changed_after_planning_fails_the_round_and_is_kept() {
    let tree = Fixture::empty().file("/a", "0").file("/b", "theirs");
    let failure = run(&tree, &[&[write("/a", file("0"), file("1")), write("/b", file("0"), file("1"))]]).unwrap_err();
    assert!(failure.error.contains("/b has changed"));
    assert_eq!((failure.rolled_back.done, failure.rolled_back.errors), (vec!["edit /a".to_owned()], vec![]));
    assert_eq!([tree.text("/a"), tree.text("/b")], ["0", "theirs"]);
    assert!(history(tree.host()).unwrap().is_empty());
}

#[test]
fn a_journal_cut_at_any_byte_can_be_undone() {
    let whole = changed().text(JOURNAL);
    for length in (0..whole.len()).step_by(7) {
        // As the host would be if the last whole record's step had not been taken yet.
        let mut tree = Fixture::empty().file("/a", "0").file(JOURNAL, &whole[..length]);
        let journalled = history(tree.host()).unwrap().pop().map_or(0, |run| run.steps.len());
        tree = if journalled > 1 { tree.file("/a", "1") } else { tree };
        assert_eq!(undo(&tree, false).is_ok_and(|reverted| reverted.errors.is_empty()), journalled > 0);
        assert_eq!(tree.text("/a"), "0");
        assert!(history(tree.host()).unwrap().iter().all(|run| run.undone.is_some()));
    }
}

#[test]
fn a_record_torn_within_a_character_spoils_no_other() {
    let tree = Fixture::empty().file("/a", "é");
    run(&tree, &[&[write("/a", file("é"), file("1"))]]).unwrap();
    let tree = tree.append_bytes(JOURNAL, b"\n{\"end\":{\"failed\":\"\xc3");
    undo(&tree, false).unwrap();
    assert_eq!(tree.text("/a"), "é");
}

#[test]
fn no_run_that_stands_is_forgotten_and_failures_push_out_only_failures() {
    let (tree, mut random) = (Fixture::empty().file("/a", "0"), fastrand::Rng::with_seed(1));
    let (mut standing, mut undone) = (Vec::new(), Vec::new());
    for id in 1..=360 {
        let edit = write("/a", file(&tree.text("/a")), file(&id.to_string()));
        match random.u8(..3) {
            0 => drop(run(&tree, &[&[edit, write("/b", file("gone"), file("1"))]]).unwrap_err()),
            1 => standing.extend(run(&tree, &[&[edit]]).map(|()| id)),
            _ => undone.extend(run(&tree, &[&[edit]]).map(|()| undo(&tree, false).map(|_| id).unwrap())),
        }
    }
    journal::prune(&tree.host().lock(std::time::Duration::ZERO).unwrap()).unwrap();
    let kept = |is_undone: bool| -> Vec<u32> {
        history(tree.host()).unwrap().iter().filter(|run| run.undone.is_some() == is_undone).map(|run| run.id).collect()
    };
    assert!(standing.len() > 100 && undone.len() > 100);
    assert_eq!((kept(false), &kept(true)[..]), (standing.clone(), &undone[undone.len() - 100..]));
    assert_eq!(tree.host().list("/var/lib/nodeready/runs").unwrap().len(), standing.len() + 200);
}

#[test]
fn what_somebody_else_made_after_planning_is_not_undone() {
    let tree = Fixture::empty().folder("/d");
    run(&tree, &[&[write("/d", Node::Absent, Node::Folder), write("/d/b", Node::Absent, file("new"))]]).unwrap();
    assert_eq!(undo(&tree, false).unwrap().done, ["remove /d/b"]);
}

#[test]
fn a_download_that_was_replaced_since_is_not_removed() {
    let tree = Fixture::empty().file("/ours", "1.0").file("/upgraded", "1.0");
    let paths = ["/ours", "/upgraded"].map(String::from);
    let stamp = |path: &String| (path.clone(), journal::Stamp::of(tree.host(), path).unwrap());
    let mut run = Run::default();
    run.installed = paths.iter().map(stamp).collect();
    let mut steps = paths.map(|path| Step::Do { action: Action::RemoveFile { path }, undo: Vec::new() }).to_vec();
    let tree = tree.file("/upgraded", "1.10");
    assert_eq!(undo::spare_what_was_replaced(tree.host(), &run, &mut steps), ["/upgraded"]);
    assert_eq!(steps.iter().map(Step::to_string).collect::<Vec<_>>(), ["remove /ours"]);
}

#[test]
fn a_later_format_and_a_damaged_record_are_refused() {
    let error = |tree: Fixture| history(tree.host()).unwrap_err().to_string();
    assert!(error(changed().file("/var/lib/nodeready/format", "2\n")).contains("newer nodeready"));
    assert!(error(changed().append(JOURNAL, "\n{oops}")).starts_with(&format!("{JOURNAL}:8:")));
}

#[test]
fn a_service_goes_back_to_its_first_state() {
    let service = || Service::new("containerd", Init::Systemd);
    let act = |action, undo| Step::Do { action, undo: vec![undo] };
    let mount = Action::Mount { file_system: "cgroup".into(), options: String::new(), path: "/m".into() };
    let steps = [
        act(Action::Start(service()), Action::Stop(service())),
        act(mount, Action::Unmount { path: "/m".into() }),
        write("/a", file("0"), file("1")).step,
        act(Action::Restart(service()), Action::Restart(service())),
    ];
    let inverse = |same_boot| revert::inverse(steps.iter(), same_boot).iter().map(Step::to_string).collect::<Vec<_>>();
    assert_eq!(inverse(true), ["stop containerd", "edit /a", "unmount /m"]);
    assert_eq!(inverse(false), ["stop containerd", "edit /a"]);
}
