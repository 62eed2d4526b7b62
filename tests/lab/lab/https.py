"""HTTPS in the lab's namespace: requests, and servers that run as threads of this process."""

import base64
import http.client
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.parse import unquote, urlsplit

from lab import network
from lab.commands import LabError

# A response of another server's is passed on as it comes. A string is a redirect.
Answer = tuple[int, bytes] | http.client.HTTPResponse | str


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    # The path and the query, as they were sent.
    target: str
    headers: http.client.HTTPMessage
    body: bytes
    # The common name of the client's certificate.
    user: str | None


def request(
    port: int, ca: Path, method: str, path: str, headers: dict[str, str], body: bytes = b""
) -> http.client.HTTPMessage:
    """Makes a request that must succeed, and returns the answer's headers."""
    with send(port, ssl.create_default_context(cafile=ca), method, path, headers, body) as response:
        answer = response.read()
    if response.status >= 300:
        raise LabError(f"port {port} answered {method} {path} with {response.status}: {answer!r}")
    return response.headers


def send(
    port: int, tls: ssl.SSLContext, method: str, path: str, headers: dict[str, str], body: bytes
) -> http.client.HTTPResponse:
    """The connection ends when the response is closed."""
    # A watch may be silent for as long as it lasts.
    plain = network.connect(port, timeout=900)
    with tls.wrap_socket(plain, server_hostname=network.LAB_ADDRESS) as stream:
        connection = http.client.HTTPConnection(network.LAB_ADDRESS, port)
        connection.sock = stream
        connection.request(method, path, body, headers)
        return connection.getresponse()


def basic(login: str) -> str:
    """The Authorization header for `user:password`."""
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@contextmanager
def serving(
    port: int, certificates: Path, answer: Callable[[Request], Answer], clients: Path | None = None
) -> Iterator[None]:
    """`clients` is the CA whose client certificates count."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "server.crt", certificates / "server.key")
    if clients:
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_verify_locations(clients)

    def handle(plain: socket.socket) -> None:
        with tls.wrap_socket(plain, server_side=True) as stream, stream.makefile("rb") as reader:
            subject: Any = (stream.getpeercert() or {}).get("subject", ())
            user = dict(pair for (pair,) in subject).get("commonName")
            while line := reader.readline().decode():
                method, target, version = line.split()
                headers = http.client.parse_headers(reader)
                body = reader.read(int(headers.get("Content-Length", 0)))
                path = unquote(urlsplit(target).path)
                _reply(stream, method, answer(Request(method, path, target, headers, body, user)))
                if version == "HTTP/1.0" or headers["Connection"] == "close":
                    stream.unwrap()
                    return

    with accepting(port, handle):
        yield


def _reply(stream: socket.socket, method: str, answer: Answer) -> None:
    date = f"Date: {formatdate(usegmt=True)}"
    if isinstance(answer, str):
        head = f"HTTP/1.1 307 Temporary Redirect\r\nLocation: {answer}\r\nContent-Length: 0"
        stream.sendall(f"{head}\r\n\r\n".encode())
        return
    if isinstance(answer, tuple):
        status, content = answer
        head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: {len(content)}"
        stream.sendall(
            f"{head}\r\n{date}\r\n\r\n".encode() + (b"" if method == "HEAD" else content)
        )
        return
    with answer, suppress(http.client.IncompleteRead):
        head = f"HTTP/1.1 {answer.status} {answer.reason}\r\n{date}\r\nTransfer-Encoding: chunked"
        stream.sendall(f"{head}\r\nContent-Type: {answer.headers['Content-Type']}\r\n\r\n".encode())
        while part := answer.read1():
            stream.sendall(b"%x\r\n%s\r\n" % (len(part), part))
    stream.sendall(b"0\r\n\r\n")


@contextmanager
def accepting(port: int, handle: Callable[[socket.socket], object]) -> Iterator[None]:
    """Gives each connection to `handle`, in a thread of its own, for the length of the block."""

    def converse(stream: socket.socket) -> None:
        # Clients hang up, over a certificate for one.
        with stream, suppress(OSError):
            handle(stream)

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                Thread(target=converse, args=[listener.accept()[0]], daemon=True).start()

    with network.listen(port) as listener:
        thread = Thread(target=accept, args=[listener], daemon=True)
        thread.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
