"""The container images of the lab's cluster, built from local files."""

import gzip
import hashlib
import io
import json
import os
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from lab import software
from lab.cache import cached

PAUSE = "pause:3.10.1"
KUBE_PROXY = f"kube-proxy:v{software.KUBERNETES}"
CNI = "cni:1"
BUSYBOX = "busybox:1"

OCI = "application/vnd.oci.image"
MANIFEST = f"{OCI}.manifest.v1+json"
INDEX = f"{OCI}.index.v1+json"

# Emulated, a Go program spends most of its time on waking its own threads.
GO_SETTINGS = ["GOMAXPROCS=1", "GOGC=400"]
# Process 1 gets no signal that it does not handle, and a guest's shutdown would wait for it.
IDLE = ["/bin/busybox", "sh", "-c", "trap 'exit 0' INT TERM; /bin/busybox sleep 2147483647 & wait"]


@dataclass(frozen=True)
class Image:
    name: str
    config: bytes
    layer: bytes

    @property
    def manifest(self) -> bytes:
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": _describe(f"{OCI}.config.v1+json", self.config),
            "layers": [_describe(f"{OCI}.layer.v1.tar+gzip", self.layer)],
        }
        return json.dumps(manifest).encode()

    @property
    def index(self) -> bytes:
        platform = {key: json.loads(self.config)[key] for key in ("os", "architecture")}
        entry = _describe(MANIFEST, self.manifest) | {
            "platform": platform,
            "annotations": {"io.containerd.image.name": self.name},
        }
        return json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]}).encode()

    @property
    def archive(self) -> bytes:
        """An OCI layout in a tar file, as `ctr images export` writes it."""
        blobs = (self.manifest, self.config, self.layer)
        return _tar(
            {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": self.index}
            | {f"blobs/{digest(blob).replace(':', '/')}": blob for blob in blobs}
        )


def build_all() -> list[Image]:
    busybox = {"bin/busybox": software.utility("bin/busybox")}
    plugins = {
        f"plugins/{name}": software.utility(f"usr/lib/cni/{name}")
        for name in ("bridge", "host-local", "loopback")
    }
    return [
        _image(PAUSE, busybox, IDLE),
        _image(BUSYBOX, busybox, IDLE),
        _image(CNI, busybox | plugins, IDLE),
        _image(KUBE_PROXY, {".": _kube_proxy_tree()}, ["/usr/local/bin/kube-proxy"]),
    ]


def of_program(name: str, program: Path) -> Image:
    """One program with the C library."""
    debian = software.debian("etcd", "trixie", "extract", ["etcd-server", "etcd-client"])
    libraries = debian / "usr/lib/x86_64-linux-gnu"
    names = (
        "libc.so.6",
        "libdl.so.2",
        "libm.so.6",
        "libpthread.so.0",
        "libresolv.so.2",
        "librt.so.1",
    )
    files = {f"usr/lib/x86_64-linux-gnu/{each}": libraries / each for each in names}
    files |= {"lib64/ld-linux-x86-64.so.2": libraries / "ld-linux-x86-64.so.2"}
    path = f"usr/local/bin/{program.name}"
    return _image(name, files | {path: program}, [f"/{path}"], name.replace(":", "-"))


def with_iptables(name: str, files: dict[str, Path]) -> Image:
    """These files, busybox, and the system of kube-proxy's image."""
    tree = _kube_proxy_tree()
    system = {part: tree / part for part in ("lib", "lib64", "usr/lib", "usr/sbin")}
    return _image(name, system | files | {"bin/busybox": software.utility("bin/busybox")}, IDLE)


def noise(name: str, size: int = 1024, architecture: str = "amd64") -> Image:
    """An image that cannot run, with a layer that no runtime has seen."""
    layer = _tar({"noise": os.urandom(size)})
    config = {
        "architecture": architecture,
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }
    return Image(name, json.dumps(config).encode(), gzip.compress(layer, compresslevel=0))


def digest(blob: bytes) -> str:
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def _describe(kind: str, blob: bytes) -> dict[str, object]:
    return {"mediaType": kind, "digest": digest(blob), "size": len(blob)}


def _tar(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def _image(name: str, files: dict[str, Path], entrypoint: list[str], cache: str = "") -> Image:
    def build(folder: Path) -> None:
        with tarfile.open(folder / "layer.tar.gz", "w:gz", compresslevel=6) as layer:
            for path, source in files.items():
                layer.add(source, path)
        unpacked = gzip.decompress((folder / "layer.tar.gz").read_bytes())
        config = {
            "architecture": "amd64",
            "os": "linux",
            # The label keeps images with the same files apart in the runtime's store.
            "config": {"Entrypoint": entrypoint, "Env": GO_SETTINGS, "Labels": {"name": name}},
            "rootfs": {"type": "layers", "diff_ids": [digest(unpacked)]},
        }
        (folder / "config.json").write_text(json.dumps(config))

    recipe = (name, files, entrypoint, GO_SETTINGS)
    folder = cached(f"image-{cache or name.partition(':')[0]}", build, *recipe)
    config, layer = ((folder / file).read_bytes() for file in ("config.json", "layer.tar.gz"))
    return Image(name, config, layer)


def _kube_proxy_tree() -> Path:
    iptables = software.debian("iptables", "bookworm", "extract", ["iptables"])
    kube_proxy = software.kubernetes("kube-proxy")

    def build(root: Path) -> None:
        # Emulation makes each byte dear to unpack.
        unused = shutil.ignore_patterns("gconv", "share")
        for part in ("lib", "lib64", "usr"):
            shutil.copytree(iptables / part, root / part, symlinks=True, ignore=unused)
        for family in ("iptables", "ip6tables"):
            for suffix in ("", "-save", "-restore"):
                (root / "usr/sbin" / f"{family}{suffix}").symlink_to("xtables-nft-multi")
        (root / "usr/local/bin").mkdir(parents=True)
        shutil.copy(kube_proxy, root / "usr/local/bin")

    return cached("kube-proxy", build, iptables, kube_proxy)
