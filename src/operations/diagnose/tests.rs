use super::*;
use crate::node::logs::Reader;

fn reading(log: &str) -> Reader {
    let mut reader = Reader::new(None).unwrap();
    log.lines().for_each(|line| reader.read(line));
    reader
}

fn diagnose(log: &str) -> Diagnosis {
    reading(log).finish().into()
}

fn present(log: &str) -> Vec<String> {
    diagnose(log).present().map(|cause| cause.summary.clone()).collect()
}

const SWAP: &str = "Dec 25 07:00:00 a kubelet[1]: \"command failed\" err=\"running with swap on is not supported\"\n";
const KUBELET: &str =
    "\"Creating Container Manager object based on Node Config\" nodeConfig={\"CgroupDriver\":\"systemd\"}\n";

#[test]
fn a_new_start_or_a_long_silence_makes_a_cause_past() {
    assert_eq!(present(&format!("{SWAP}Dec 25 07:00:10 a systemd[1]: Started kubelet.service\n")).len(), 1);
    assert!(present(&format!("{SWAP}Dec 25 07:00:10 a kubelet[2]: \"Started kubelet\"\n")).is_empty());
    assert!(present(&format!("{SWAP}Dec 25 08:00:00 a kubelet[2]: all is well\n")).is_empty());
    assert_eq!(present(&format!("{SWAP}\"Started kubelet\"\n{SWAP}")).len(), 1);
}

#[test]
fn the_drivers_are_told_by_the_handlers_and_not_by_the_old_key() {
    let one = |value: &str| {
        format!(
            "msg=\"Start cri plugin with config {{DefaultRuntimeName:runc Options:map[{value}]}} EnableSelinux:false SystemdCgroup:false\"\n"
        )
    };
    let two = r#"msg="starting cri plugin" config="{\"defaultRuntimeName\":\"runc\",\"SystemdCgroup\":true},\"enableSelinux\":false}""#;
    for (runtime, clashes) in
        [(one("SystemdCgroup:true"), 0), (one("SystemdCgroup:false"), 1), (one(""), 1), (format!("{two}\n"), 0)]
    {
        assert_eq!(present(&(runtime.clone() + KUBELET)).len(), clashes, "{runtime}");
    }
    assert!(present(&(one("") + KUBELET + &one("SystemdCgroup:true"))).is_empty());
}

#[test]
fn loops_name_their_pod_and_once_is_no_loop() {
    let uid = "e1d9cbfc-4a1d-4d05-9cdc-63eafc2d6d5d";
    let sandbox = |attempt| {
        format!("RunPodSandbox for &PodSandboxMetadata{{Name:web,Uid:{uid},Namespace:shop,Attempt:{attempt},}}\n")
    };
    let cgroup =
        format!("/kubepods.slice/kubepods-burstable-pod{}.slice/cri-containerd-1.scope", uid.replace('-', "_"));
    let oom = format!("kernel: oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg={cgroup},task=java,pid=7,uid=0\n");
    let crash = format!("err=\"back-off 10s restarting failed container=app pod=web_shop({uid})\"\n");
    assert!(present(&[sandbox(0), sandbox(1), oom.clone()].concat()).is_empty());
    let three_attempts = [0, 1, 2].map(sandbox).concat();
    assert_eq!(present(&three_attempts), ["the sandbox of the pod shop/web is killed again and again"]);
    let diagnosis = diagnose(&[sandbox(0), oom.repeat(2), crash.repeat(2)].concat());
    assert_eq!(diagnosis.causes[0].summary, "java of the pod shop/web runs out of memory again and again");
    assert_eq!(diagnosis.causes[0].symptoms[0].summary, "the container app of the pod shop/web keeps crashing");
}

#[test]
fn an_unknown_death_is_quoted_without_its_token() {
    let death = "\"command failed\" err=\"abcdef.0123456789abcdef is odd\"\n";
    let unknown = diagnose(&format!("all is well\n{death}")).unknown.unwrap().first;
    assert!(unknown.line == Some(2) && unknown.text.contains("is odd") && !unknown.text.contains("0123"));
    assert_eq!([2, 3].map(|times| reading(&death.repeat(times)).reason_to_stop().is_some()), [false, true]);
}

#[test]
fn a_failing_check_confirms_a_root_and_explains_a_symptom() {
    let (failing, passing) = (Finding::from(View::fail("it is off")), Finding::from(View::pass("it is on")));
    let confirmed = |finding| diagnose(SWAP).confirmed_by(&[("host.swap", finding)]).causes;
    assert!(matches!(&confirmed(&failing)[..], [only] if only.is_confirmed()));
    assert!(!confirmed(&passing)[0].is_confirmed());
    let causes = diagnose("unknown service runtime.v1").confirmed_by(&[("containerd.cri", &failing)]).causes;
    assert!(matches!(&causes[..], [only] if only.summary == "it is off" && only.symptoms.len() == 1));
}

#[test]
fn k3s_dies_in_many_words_and_the_first_time_counts() {
    let forms = [
        r#"time="2026-12-25T07:00:00Z" level=error msg="Shutdown request received: \"kubelet exited: WHY\"""#,
        r#"level=error msg="Shutdown request received: failed to start networking: WHY""#,
        r#"level=error msg="kubelet exited: WHY""#,
        r#"level=error msg="flannel exited: WHY""#,
        r#"level=fatal msg="kube-proxy exited: WHY""#,
        r#"level=fatal msg="Error: WHY""#,
        "FATA[0001] WHY",
    ];
    for form in forms {
        let stop = |why| reading(&form.replace("WHY", why)).reason_to_stop().map(|cause| cause.summary);
        let summary = stop("it is odd").unwrap();
        assert!(summary.ends_with(" it is odd") && !summary.contains("level"), "{form}");
        assert_eq!(stop("inotify_init: too many open files").unwrap(), "inotify instances are used up");
        assert_eq!(stop("context canceled"), None);
        assert!(diagnose(form).unknown.is_some(), "{form}");
    }
    let flag = reading("Error: failed to parse kubelet flag: unknown flag: --no-such").reason_to_stop().unwrap();
    assert!(flag.seen.first.text.contains("--no-such"));
    let stopped = reading("level=info msg=\"Shutdown request received\"");
    assert!(stopped.reason_to_stop().is_none() && stopped.finish().faults.is_empty());
}
