"""A name server that puts every Service on loopback, so that generated addresses work as they are."""

import contextlib
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator

from . import isolation

_FOUND, _NO_SUCH_NAME = 0x8180, 0x8183
_TYPE_A = b"\0\1"
# The name asked for (a pointer to it), type A, class IN, no caching, four bytes.
_LOOPBACK = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton("127.0.0.1")


class _Handler(socketserver.DatagramRequestHandler):
    def handle(self) -> None:
        query = self.rfile.read()
        end = query.index(0, 12) + 1
        known = query[12:end].endswith(b"\3svc\7cluster\5local\0")
        answer = _LOOPBACK if known and query[end : end + 2] == _TYPE_A else b""
        header = struct.pack("!5H", _FOUND if known else _NO_SUCH_NAME, 1, bool(answer), 0, 0)
        self.wfile.write(query[:2] + header + query[12 : end + 4] + answer)


@contextlib.contextmanager
def serving() -> Iterator[None]:
    isolation.require()
    with socketserver.UDPServer(("127.0.0.1", 53), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()
