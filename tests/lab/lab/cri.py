"""containerd's own CRI status. The guest has no crictl, so this makes the one call by hand."""

import json
import struct
from typing import Any

from lab import guest
from lab.commands import LabError

PATH = b"/runtime.v1.RuntimeService/Status"
VERBOSE = b"\x08\x01"
# perl is on every Debian. It sends its input, and prints the replies until they pause.
RELAY = r"""
use IO::Socket::UNIX;
my $socket = IO::Socket::UNIX->new(Peer => "/run/containerd/containerd.sock") or die $!;
print $socket join "", <STDIN>;
vec(my $watched, fileno $socket, 1) = 1;
my ($bytes, $patience) = ("", 30);
while (select(my $ready = $watched, undef, undef, $patience) && sysread $socket, $bytes, 1e5) {
    print unpack "H*", $bytes;
    $patience = 1 if length $bytes > 500;
}
"""


def config() -> dict[str, Any]:
    """What `crictl info` shows as `config`."""
    headers = {b":method": b"POST", b":scheme": b"http", b":path": PATH, b":authority": b"cri"}
    headers |= {b"content-type": b"application/grpc"}
    block = b"".join(b"\0%c%s%c%s" % (len(k), k, len(v), v) for k, v in headers.items())
    request = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(4, 0, 0, b"") + _frame(1, 4, 1, block)
    request += _frame(0, 1, 1, struct.pack(">BI", 0, len(VERBOSE)) + VERBOSE)
    reply, data = bytes.fromhex(guest.run("perl", "-e", RELAY, stdin=request)), b""
    while reply:
        end = 9 + int.from_bytes(reply[:3])
        data, reply = data + (reply[9:end] if reply[3] == 0 else b""), reply[end:]
    if b'{"containerd"' not in data:
        raise LabError(f"containerd's status has no config: {data[:2000]!r}")
    text = data[data.index(b'{"containerd"') :].decode(errors="replace")
    found: dict[str, Any] = json.JSONDecoder().raw_decode(text)[0]
    return found


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload
