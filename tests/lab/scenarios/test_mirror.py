"""Images come through a mirror with TLS and a password, and each way of failing has its name.

The scenarios share one prepared guest, and each asks for an image of its own.
"""

import gzip
import re
import subprocess
from collections.abc import Iterator

import pytest

from lab import (
    guest,
    https,
    images,
    keys,
    mirror,
    network,
    nodeready,
    observe,
    registry,
    session,
    tokens,
)
from lab.registry import Registry

# No such host can be found, so its images can only come from the mirror.
UPSTREAM = "registry.example"
HOSTS = "/etc/containerd/certs.d"
CA, LOGIN, WRONG_LOGIN = "/run/mirror-ca.crt", "/run/mirror-login", "/run/wrong-login"
WRONG = "puller:not-the-password"
MARKS = r"\((DNS|TCP|TLS|proxy|credentials|tag|platform|rate limit)\)"


@pytest.fixture(scope="module")
def server() -> Iterator[Registry]:
    with mirror.running() as running:
        yield running


@pytest.fixture(scope="module")
def prepared(server: Registry) -> list[str]:
    session.fresh_guest("trixie")
    nodeready.push()
    guest.write(CA, (server.certificates / "ca.crt").read_bytes())
    guest.write(LOGIN, f"{server.login}\n", mode="600")
    guest.write(WRONG_LOGIN, f"{WRONG}\n", mode="600")
    flags = nodeready.cluster_flags(tokens.issue())
    assert nodeready.run("fix", "--yes", *flags).code == 0
    return flags


@pytest.fixture
def cluster_flags(prepared: list[str]) -> list[str]:
    """On a guest that lacks none of the cluster's images, and knows no mirror."""
    guest.run("rm", "-rf", HOSTS)
    return prepared


def through_mirror(
    image: str, port: int = mirror.PORT, ca: str | None = CA, login: str = LOGIN
) -> list[str]:
    address = f"{network.LAB_ADDRESS}:{port}"
    return [
        *("--image", f"{UPSTREAM}/{image}", "--registry-mirror", f"{UPSTREAM}=https://{address}"),
        *("--registry-auth", f"{address}={login}"),
        *(("--registry-ca", f"{address}={ca}") if ca else ()),
    ]


def assert_no_password(server: Registry, *reports: nodeready.Report) -> None:
    said = "".join(report.stdout + report.stderr for report in reports)
    for login in (str(server.login), WRONG):
        assert login.partition(":")[2] not in said
        assert https.basic(login).removeprefix("Basic ") not in said


def assert_named(server: Registry, mark: str, flags: list[str]) -> None:
    before = observe.images()

    check = nodeready.run("check", *flags)
    fix = nodeready.run("fix", "--yes", *flags)

    assert (check.code, check.status("images.registry")) == (1, "fail")
    summary = check.findings["images.registry"]["summary"]
    assert set(re.findall(MARKS, summary)) == {mark}
    assert network.LAB_ADDRESS in summary
    assert fix.code == 4
    assert f"({mark})" in fix.document["error"]
    assert observe.images() == before
    assert_no_password(server, check, fix)


def test_pull_through_the_mirror(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("team/app:1"), indexed=True)
    flags = [*cluster_flags, *through_mirror("team/app:1")]
    pulls = registry.Pulls(server.daemon)

    plan = nodeready.run("fix", "--dry-run", *flags)
    fix = nodeready.run("fix", "--yes", *flags)
    again = nodeready.run("fix", "--yes", *flags)

    assert (fix.code, fix.changed) == (0, True)
    assert f"{UPSTREAM}/team/app:1" in observe.images()
    assert pulls.images() == {"team/app:1"}
    assert guest.run("stat", "--format=%a", f"{HOSTS}/{UPSTREAM}/hosts.toml") == "600\n"
    assert (again.code, again.changed) == (0, False)
    assert_no_password(server, plan, fix, again)


@pytest.mark.extended
def test_wrong_password(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("locked:1"))
    flags = through_mirror("locked:1", login=WRONG_LOGIN)
    assert_named(server, "credentials", cluster_flags + flags)


@pytest.mark.extended
def test_unknown_ca(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("untrusted:1"))
    assert_named(server, "TLS", cluster_flags + through_mirror("untrusted:1", ca=None))


@pytest.mark.extended
def test_missing_tag(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("older:1"))
    assert_named(server, "tag", cluster_flags + through_mirror("older:2"))


@pytest.mark.extended
def test_wrong_platform(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("foreign:1", architecture="arm64"), indexed=True)
    assert_named(server, "platform", cluster_flags + through_mirror("foreign:1"))


@pytest.mark.extended
def test_dead_port(server: Registry, cluster_flags: list[str]) -> None:
    assert_named(server, "TCP", cluster_flags + through_mirror("away:1", port=mirror.DEAD_PORT))


@pytest.mark.extended
def test_pull_that_is_cut_off_can_be_run_again(server: Registry, cluster_flags: list[str]) -> None:
    size = 4 << 20
    server.push(images.noise("large:1", size))
    flags = ["--yes", *cluster_flags, *through_mirror("large:1", port=mirror.RELAY_PORT)]

    with mirror.relay(limit=size / 2) as cut:
        first = nodeready.run("fix", *flags)

    assert cut.is_set()
    assert first.code == 4
    assert f"{UPSTREAM}/large:1" not in observe.images()

    with mirror.relay():
        second = nodeready.run("fix", *flags)

    assert (second.code, second.status("images.present")) == (0, "pass")
    assert f"{UPSTREAM}/large:1" in observe.images()


def assert_agrees_with_containerd(flags: list[str], image: str, hosts: str, words: str) -> None:
    """`words` are those of the fault, and empty where the pull works."""
    guest.write(f"{HOSTS}/{UPSTREAM}/hosts.toml", hosts)
    flags = [*flags, "--image", f"{UPSTREAM}/{image}", "--only", "images.registry"]
    found = nodeready.run("check", *flags).findings["images.registry"]
    pull = ["ctr", "--namespace=lab", "images", "pull", f"--hosts-dir={HOSTS}"]
    pulled = guest.attempt(*pull, f"{UPSTREAM}/{image}").returncode == 0
    assert (found["status"], pulled) == (("fail", False) if words else ("pass", True)), hosts
    assert words in found["summary"]


@pytest.mark.extended
def test_hosts_file_is_read_as_containerd_does(server: Registry, cluster_flags: list[str]) -> None:
    server.push(images.noise("guarded:1"), indexed=True)
    mend = ["--yes", *cluster_flags, *through_mirror("guarded:1"), "--only", "containerd.registry"]
    assert nodeready.run("fix", *mend).code == 0
    keys.issue(server.certificates, "client", "/CN=node", "extendedKeyUsage=clientAuth")
    pair = [(server.certificates / f"client.{kind}").read_text() for kind in ("crt", "key")]
    for name, text in {"c.crt": pair[0], "c.key": pair[1], "both.pem": "".join(pair)}.items():
        guest.write(f"/run/{name}", text, mode="600")
    origin = f"https://{network.LAB_ADDRESS}"

    def holds(words: str, settings: str = "", port: int = mirror.PORT, ca: str = CA) -> None:
        header = f"header = {{ Authorization = '{https.basic(str(server.login))}' }}"
        hosts = f"[host.'{origin}:{port}']\nca = '{ca}'\n{header}\n{settings}\n"
        assert_agrees_with_containerd(cluster_flags, "guarded:1", hosts, words)

    holds("", "capabilities = ['pull', 'resolve']")
    holds('`capabilities` lack "resolve"', "capabilities = ['pull']")
    holds('`capabilities` lack "pull"', "capabilities = ['resolve']")
    holds("/run/gone.crt, which does not exist", ca="/run/gone.crt")
    methods = []

    def redirect(request: https.Request) -> https.Answer:
        methods.append((request.method, request.path.endswith("/manifests/1")))
        return f"{origin}:{mirror.PORT}{request.target}"

    with https.serving(mirror.RELAY_PORT, server.certificates, redirect):
        holds("", port=mirror.RELAY_PORT)
    assert {method for method, is_tag in methods if is_tag} == {"HEAD"}
    server.daemon.stop()
    server.start(wants_client_certificate=True)
    try:
        holds("(TLS)")
        holds("", "client = [['/run/c.crt', '/run/c.key']]")
        holds("", "client = '/run/both.pem'")
    finally:
        server.daemon.stop()
        server.start()


@pytest.mark.extended
def test_archives_are_imported(cluster_flags: list[str]) -> None:
    names = [f"{UPSTREAM}/archived:{tag}" for tag in ("plain", "gzip", "zstd")]
    plain, for_gzip, for_zstd = (images.noise(name).archive for name in names)
    archives = {
        "/run/image.tar": plain,
        "/run/image.tar.gz": gzip.compress(for_gzip),
        "/run/image.tar.zst": subprocess.check_output(["zstd"], input=for_zstd),
    }
    for path, content in archives.items():
        guest.write(path, content)

    flags = [f"--image-archive={path}" for path in archives]
    fix = nodeready.run("fix", "--yes", *cluster_flags, *flags)

    assert (fix.code, fix.changed) == (0, True)
    assert set(names) <= observe.images().keys()
