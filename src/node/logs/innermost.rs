//! Unwraps a chain of Go errors, `a: b: c`, to its innermost cause, and says that in plain words.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::line::field;

/// A chain in plain words.
pub struct Plain {
    pub words: String,
    /// `None` where the innermost error is of no known kind, and is only quoted.
    pub kind: Option<&'static Innermost>,
}

pub struct Innermost {
    /// As Go words it, in lower case.
    piece: &'static str,
    /// `{}` is what it was about: a path, an address or a name.
    words: &'static str,
    pub advice: &'static str,
    pub checks: &'static [&'static str],
    /// It is a fault of this host's, whatever was being done.
    pub is_the_hosts: bool,
}

const fn any(
    piece: &'static str,
    words: &'static str,
    advice: &'static str,
    checks: &'static [&'static str],
) -> Innermost {
    Innermost { piece, words, advice, checks, is_the_hosts: false }
}

const fn hosts(
    piece: &'static str,
    words: &'static str,
    advice: &'static str,
    checks: &'static [&'static str],
) -> Innermost {
    Innermost { is_the_hosts: true, ..any(piece, words, advice, checks) }
}

const ON_THE_WAY: &str = "check the address, the routes, the proxy settings, and the firewalls on the way";
const REACH: &[&str] = &["iptables.firewall", "cluster.reachable", "net.proxy"];
const RESOLVERS: &str = "check the DNS servers in /etc/resolv.conf";
const RESTORE: &str = "restore the damaged file, or move it away if its program can recreate it";

/// The first that fits counts, so the narrower of two comes first.
#[rustfmt::skip]
const KINDS: &[Innermost] = &[
    hosts("is not yet valid: current time…is before", "this host's clock is behind the start of a certificate", "set the clock, and turn on time synchronisation", &["host.clock"]),
    any("certificate has expired", "the certificate of {} has expired, or this host's clock is wrong", "check the clock, then renew the certificate", &["host.clock", "kubelet.certificate"]),
    hosts("signed by unknown authority", "this host does not trust the CA that signed the certificate of {}", "give the host that CA certificate. A proxy may be intercepting TLS, or the server's CA has changed", &["cluster.ca", "images.registry"]),
    any("x509: certificate is valid for", "the certificate of {} is for other names or addresses", "use a name that the certificate lists, or add this one to its SANs", &["cluster.ca"]),
    any("x509: cannot validate certificate for", "the certificate of {} lists no IP address (SAN)", "use its name, or add the address to its SANs", &["cluster.ca"]),
    any("tls: bad certificate", "{} rejects this host's TLS certificate", "check that both sides have the same CA, and the clock", &["kubelet.certificate"]),
    any("tls: expired certificate", "{} finds this host's TLS certificate expired", "check the clock, then renew the certificate", &["kubelet.certificate"]),
    any("failed to find any pem data", "a certificate or key file is empty or damaged", RESTORE, &["kubelet.config"]),
    any("server gave http response to https client", "{} speaks plain HTTP, and not TLS", "give its endpoint with http:// in the registry's or the proxy's settings", &["containerd.registry"]),
    any("does not look like a tls handshake", "{} speaks plain HTTP, and not TLS", "check the port, and that a proxy's URL starts with http://", &["net.proxy"]),
    any("tls handshake timeout", "the TLS handshake with {} times out", "check the path's MTU, the proxy, and the server's load", &["net.mtu", "cluster.reachable"]),
    hosts("proxyconnect", "the proxy cannot be reached at {}", "correct HTTPS_PROXY in the service's unit, or add the server to NO_PROXY", &["net.proxy"]),
    hosts("proxy authentication required", "the proxy requires authentication (a login) for {}", "put the login into HTTPS_PROXY, or add the server to NO_PROXY", &["net.proxy"]),
    any("lookup…no such host", "DNS does not know the name {}", "check the name, /etc/hosts and the DNS servers in /etc/resolv.conf", &["net.resolv-conf"]),
    hosts("dial tcp: lookup …: ", "DNS fails: the resolver does not answer for {}", RESOLVERS, &["net.resolv-conf"]),
    hosts("temporary failure in name resolution", "DNS fails: the resolver does not answer for {}", RESOLVERS, &["net.resolv-conf"]),
    any("dial unix…connect: ", "nothing listens on the socket {}", "start the service that owns the socket, or correct its path", &["containerd.service"]),
    any("connection refused", "{} refuses the connection: nothing listens there", "start what should listen there, or correct the address", &["cluster.reachable"]),
    any("no route to host", "{} cannot be reached: it is down, or a firewall rejects the connection", ON_THE_WAY, REACH),
    hosts("network is unreachable", "this host has no route to {}", "add a route, or use an address of a family that the host has", &["net.default-route"]),
    any("connection reset by peer", "{} resets the connection", ON_THE_WAY, REACH),
    any("i/o timeout", "the connection to {} times out", ON_THE_WAY, REACH),
    any("connection timed out", "the connection to {} times out", ON_THE_WAY, REACH),
    any("client.timeout exceeded", "{} does not answer in time", ON_THE_WAY, REACH),
    any("address already in use", "another program already listens on the port of {}", "stop it, or choose another port; `ss -lntup` names it", &["net.ports"]),
    any("cannot assign requested address", "{} is not an address of this host", "correct the address in the settings", &["net.default-route"]),
    hosts("address family not supported", "the kernel has IPv6 turned off", "remove ipv6.disable=1 from the kernel's arguments, or use IPv4 alone", &["net.cidr-overlap"]),
    hosts("inotify…no space left on device", "inotify watches are used up", "raise fs.inotify.max_user_watches", &["sysctl.inotify"]),
    hosts("no space left on device", "the disk that holds {} is full, in bytes or inodes", "free some space there", &["storage.space"]),
    hosts("disk quota exceeded", "a disk or keyring quota is used up at {}", "raise the quota, or kernel.keys.maxkeys", &["sysctl.limits"]),
    any("read-only file system", "{} is on a read-only file system", "mount it writable. After a disk error, run fsck", &["storage.exec"]),
    hosts("input/output error", "the disk that holds {} gives I/O errors", "check the disk and its file system", &[]),
    hosts("structure needs cleaning", "the file system that holds {} is corrupt", "unmount it, and run fsck", &[]),
    hosts("stale file handle", "{} is on a stale NFS mount", "unmount it, and check the NFS server", &[]),
    hosts("stale nfs file handle", "{} is on a stale NFS mount", "unmount it, and check the NFS server", &[]),
    hosts("transport endpoint is not connected", "{} is on a FUSE mount whose program has died", "unmount it, and restart that driver", &[]),
    hosts("too many open files", "the limit on open files or inotify instances is reached", "raise LimitNOFILE, or fs.inotify.max_user_instances", &["sysctl.inotify", "host.rlimits"]),
    hosts("cannot allocate memory", "the kernel is out of memory for {}", "free memory, and look for leaked cgroups in /proc/cgroups", &["sysctl.limits"]),
    hosts("resource temporarily unavailable", "process ids or threads are used up, or a lock is held", "raise kernel.pid_max or the unit's TasksMax, and find what leaks processes", &["sysctl.limits", "host.rlimits"]),
    any("executable file not found", "the program {} is not installed, or not on the PATH", "install it", &["host.commands"]),
    any("exec format error", "{} is for another CPU architecture, or is damaged", "install the build for this architecture", &["host.platform"]),
    any("no such file or directory", "{} does not exist", "restore it, or correct the setting that names it", &[]),
    any("is a directory", "{} is a folder where a file is expected", "move it away, and restore the file", &[]),
    any("not a directory", "a part of {} is a file where a folder is expected", "move that file away", &[]),
    any("permission denied", "permission is denied for {}", "check its owner and mode, a noexec mount, and denials by SELinux or AppArmor", &["storage.exec", "host.selinux"]),
    any("operation not permitted", "the kernel does not permit the operation on {}", "in a container, give it the privilege. Else look for SELinux, AppArmor, seccomp or an immutable file", &["cgroup.delegation"]),
    any("device or resource busy", "{} is busy: something else has it mounted or open", "find the process or mount that holds it with `fuser -m` or `lsblk`", &[]),
    any("operation not supported", "the kernel does not support the operation on {}; a module may be missing", "install the kernel's extra modules", &["kernel.modules"]),
    any("protocol not supported", "the kernel does not support the protocol; a module may be missing", "install the kernel's extra modules", &["kernel.modules"]),
    any("no such device", "the kernel is missing the device or the file system for {}; a module may be missing", "load its module, or correct the name", &["kernel.modules"]),
    any("toomanyrequests", "the registry limits this host's rate of pulls", "log in to it, or use a mirror", &["images.registry"]),
    any("429 too many requests", "{} limits this host's rate of requests", "log in to it, or use a mirror", &["images.registry"]),
    any("unauthorized", "{} rejects the credentials", "renew the certificate, token or password that is used", &["kubelet.certificate"]),
    any("unexpected end of json input", "a JSON file is empty or cut short, so it is corrupt", RESTORE, &[]),
    any("invalid character '\\x00'", "a file is full of NUL bytes, so it is corrupt", RESTORE, &[]),
];

/// Parts that only say that something below them has failed.
const WRAPPERS: &[&str] = &[
    "rpc error",
    "command failed",
    "error",
    "unknown",
    "unhandled error",
    "panic",
    "shutdown request received",
    "exit status",
    "failed to run kubelet",
    "failed to create containerd task",
    "failed to create shim",
    "failed to start sandbox",
    "oci runtime create failed",
    "runc create failed",
    "unable to start container process",
    "error during container init",
    "error syncing pod",
    "failed to setup network for sandbox",
    "failed to create sandbox for pod",
    "failed to create pod sandbox",
    "createpodsandbox",
    "runpodsandbox",
    "failed to do request",
    "connection error",
    "exec",
    "transport",
    "connect",
    "tls",
    "x509",
    "waiting to retrieve agent configuration",
];
const MAX_PARTS: usize = 3;
const MAX_PART: usize = 200;

pub fn plain(chain: &str) -> Plain {
    static PIECES: LazyLock<Vec<String>> =
        LazyLock::new(|| KINDS.iter().map(|kind| kind.piece.replace('\\', "")).collect());
    static SIEVE: LazyLock<Option<AhoCorasick>> =
        LazyLock::new(|| AhoCorasick::new(PIECES.iter().filter_map(|pieces| pieces.split('…').next())).ok());
    let chain = chain.replace(['\\', '"', '`'], "").replace('\n', "; ");
    let lower = chain.to_ascii_lowercase();
    let candidates = SIEVE.iter().flat_map(|sieve| super::found(sieve, &lower));
    let found = candidates
        .map(|at| (&KINDS[at], &PIECES[at]))
        .find_map(|(kind, piece)| Some((kind, super::end_of(piece, &lower)?)));
    let Some((kind, end)) = found else { return Plain { words: last_parts(&chain, MAX_PARTS).join(": "), kind: None } };
    // The part that holds the piece is put into other words, and so is the one that says what it was about.
    let before = chain[..end].rsplit_once(": ").map_or("", |(before, _)| before);
    let subject = subject(&chain[..end]);
    let mut parts = last_parts(before, MAX_PARTS + 2);
    parts.retain(|part| {
        !subject.is_some_and(|subject| part.contains(subject)) && !part.contains("://") && !part.starts_with("dial ")
    });
    parts.drain(..parts.len().saturating_sub(MAX_PARTS - 1));
    parts.push(kind.words.replace("{}", subject.unwrap_or("something that it needs")));
    Plain { words: parts.join(": "), kind: Some(kind) }
}

fn last_parts(chain: &str, most: usize) -> Vec<String> {
    let cleaned = chain.split(": ").map(|part| part.rsplit_once("desc = ").map_or(part, |(_, own)| own).trim());
    let is_a_wrapper = |part: &&str| {
        let lower = part.to_lowercase();
        let wraps = |wrapper: &&str| lower == *wrapper || wrapper.len() > 10 && lower.starts_with(wrapper);
        part.is_empty() || WRAPPERS.iter().any(wraps) || lower.contains(" with ") && lower.ends_with("error")
    };
    let mut parts: Vec<_> = cleaned.filter(|part| !is_a_wrapper(part)).map(without_ids).collect();
    parts.dedup();
    parts.split_off(parts.len().saturating_sub(most))
}

/// Container ids only make a sentence long.
fn without_ids(part: &str) -> String {
    let is_an_id = |word: &&str| word.len() >= 32 && word.chars().all(|c| c.is_ascii_hexdigit());
    part.split_whitespace()
        .filter(|word| !is_an_id(word))
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(MAX_PART)
        .collect()
}

/// The last name, address or path before the innermost error.
fn subject(chain: &str) -> Option<&str> {
    let last = |start: &str, ends: &[char]| {
        field(&chain[chain.rfind(start)?..], start, ends).map(|own| own.trim_end_matches(':'))
    };
    let near = chain.rsplitn(4, ": ").take(3).flat_map(|part| part.split_whitespace().rev());
    let path =
        || near.map(|word| word.trim_matches(['\'', ',', ':', '[', ']', '(', ')'])).find(|word| word.starts_with('/'));
    let named = ["lookup ", "exec: ", "dial unix ", "dial tcp ", "listen tcp ", "listen tcp4 ", "listen udp ", "->"];
    named.iter().find_map(|start| last(start, &[' '])).or_else(path).or_else(|| last("://", &['/', ' ']))
}

#[test]
fn the_innermost_cause_is_named_with_what_it_was_about() {
    for (chain, words) in [
        (
            "command failed: failed to run Kubelet: load the plan: open /etc/a: no such file or directory",
            "load the plan: /etc/a does not exist",
        ),
        ("Get \"https://a:1/b\": dial tcp: lookup a on 10.0.0.1:53: no such host", "DNS does not know the name a"),
        ("Get \"https://a:1/b\": dial tcp 10.0.0.1:1: i/o timeout", "the connection to 10.0.0.1:1 times out"),
        (
            "Head https://a/v2: tls: x509: certificate signed by unknown authority",
            "this host does not trust the CA that signed the certificate of a",
        ),
        (
            "mount: exec: \"zfs\": executable file not found in $PATH",
            "mount: the program zfs is not installed, or not on the PATH",
        ),
        ("rpc error: code = Unknown desc = a: b: c: the moon is full: unknown", "b: c: the moon is full"),
    ] {
        assert_eq!(plain(chain).words, words);
    }
    assert!(KINDS.iter().flat_map(|kind| kind.checks).all(|id| crate::checks::find(id).is_some()));
}
