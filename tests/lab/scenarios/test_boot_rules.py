"""The rules for the view after a reboot, against the programs that decide it, on seeded trees."""

import io
import json
import random
import tarfile

import pytest

from lab import guest, nodeready

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("debian13")]

TREES = 60
PREFIXES = ["etc", "usr/local/lib", "usr/lib"]
NAMES = ["10-a.conf", "50-b.conf", "50-b.conf", "9-c.conf", "Z.conf", "z.conf", "z.conf.bak"]
KEYS = [
    *("net.ipv4.ip_forward", "net/ipv4/ip_forward", "-net.ipv4.ip_forward", " net.ipv4.ip_f*"),
    *("net.ipv4.conf.all.forwarding", "net.ipv4.conf.*.forwarding", "#net.ipv4.ip_forward"),
    *(";net.ipv4.ip_forward", "net.ipv4.conf.lo.forwarding"),
]
SYSCTL = [f"{key}{sign}{value}" for key in KEYS for sign in ("=", " = ") for value in (0, 1)]
SYSCTL += ["-net.ipv4.conf.all.forwarding", "-net.ipv4.ip_forward", "net.ipv4.ip_forward", ""]
LISTS = ["br_netfilter", "br-netfilter", " br_netfilter ", "#br_netfilter", "overlay", "bridge"]
MODPROBE = [
    *("blacklist br_netfilter", "blacklist br-netfilter", "blacklist bridge", "# blacklist bridge"),
    *("install br_netfilter /bin/false", "install br-netfilter /bin/true", "options bridge"),
    *("install bridge /bin/false", "install stp /bin/true", "install cramfs /bin/false"),
    *("install br_netfilter /sbin/modprobe --ignore-install br_netfilter", "blacklist cramfs"),
    *("install \\\n br_netfilter /bin/false", "alias br_netfilter off", "", "", "", "", "", ""),
]
# Each tree is mounted over the guest's own folders, in namespaces that end with the trial.
TRIAL = """
for folder in $(cd $0; find . -name '*.d'); do
    mkdir -p /$folder; mount --bind $0/$folder /$folder
done
{program} check --format json --only {check} | tr -d '\\n'; echo
{real}
"""


def plant(lines_by_folder: dict[str, list[str]]) -> None:
    """Puts the trees under /run/trees."""
    chance, packed = random.Random(1), io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for tree in range(TREES):
            for folder, lines in lines_by_folder.items():
                for prefix in PREFIXES:
                    place = tarfile.TarInfo(f"{tree}/{prefix}/{folder}")
                    place.type, place.mode = tarfile.DIRTYPE, 0o755
                    archive.addfile(place)
                    for name in sorted(set(chance.sample(NAMES, chance.randint(0, 2)))):
                        ending = chance.choice(["\n", "\n", "\r\n"]) if "sys" in folder else "\n"
                        text = (ending.join(chance.choices(lines, k=2)) + ending).encode()
                        file = tarfile.TarInfo(f"{place.name}/{name}")
                        if chance.random() < 0.15:
                            file.type, file.linkname = tarfile.SYMTYPE, "/dev/null"
                        else:
                            file.size = len(text)
                        archive.addfile(file, io.BytesIO(text))
    guest.run("sh", "-c", "mkdir /run/trees && tar -xC /run/trees", stdin=packed.getvalue())


def assert_agreement(check: str, real: str) -> None:
    """`real` runs the real program, and prints 1 where the check should then pass."""
    script = TRIAL.format(program=nodeready.PROGRAM, check=check, real=real)
    truths, wrong = [], []
    for tree in (f"/run/trees/{number}" for number in range(TREES)):
        report, truth = guest.run("unshare", "--mount", "--net", "sh", "-c", script, tree).split(
            "\n", 1
        )
        finding = next(each for each in json.loads(report)["findings"] if each["id"] == check)
        truths.append(truth.strip() == "1")
        if (finding["after_reboot"] == "pass") != truths[-1]:
            wrong.append(f"really {truth}{guest.shell(f'grep -R . {tree} || true')}")
    assert not wrong, "\n".join(wrong)
    assert TREES / 10 < sum(truths) < TREES * 9 / 10, "the trees hardly differ"


def test_sysctl_d_is_read_as_systemd_sysctl_reads_it() -> None:
    plant({"sysctl.d": SYSCTL})
    real = "/usr/lib/systemd/systemd-sysctl 2>/dev/null; cat /proc/sys/net/ipv4/ip_forward"
    assert_agreement("sysctl.ip-forward", real)


def test_modules_load_as_systemd_and_kmod_load_them() -> None:
    plant({"modules-load.d": LISTS, "modprobe.d": MODPROBE})
    real = """
        /usr/lib/systemd/systemd-modules-load >/dev/null 2>&1
        grep -c '^br_netfilter ' /proc/modules
        rmmod br_netfilter bridge stp llc 2>/dev/null || true
    """
    assert_agreement("kernel.modules", real)
