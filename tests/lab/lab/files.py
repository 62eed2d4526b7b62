"""The file server, with a certificate from the CA that the guests trust."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lab import https, keys, network

PORT = 8443
URL = f"https://{network.LAB_ADDRESS}:{PORT}"

# By their paths below URL.
Files = Mapping[str, Path | bytes]


@contextmanager
def serving(files: Files) -> Iterator[None]:
    def answer(request: https.Request) -> https.Answer:
        path = request.path.removeprefix("/")
        if path not in files:
            return 404, b"not found\n"
        return 200, read(files[path])

    with https.serving(PORT, keys.folder(), answer):
        yield


def read(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes()
