"""What the command takes for its API server. Bodies pass untouched: a fault goes by the path alone."""

import contextlib
import hmac
import json
import queue
import secrets
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qs

import attrs
import urllib3

from ...sim._kernel.server import failure
from ...wire import Reply, Request
from .._servers import LOOPBACK, Servers

_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "upgrade", "te", "expect"}
_SILENCE = 1  # seconds, before a connection whose reply is lost is closed
_OURS = {"host", "authorization"}


class Response(NamedTuple):
    code: int
    headers: Iterable[tuple[str, str]]
    body: bytes

    @classmethod
    def of(cls, reply: Reply) -> "Response | None":
        if reply is None:
            return None
        code, body = reply[:2]
        if isinstance(body, str):
            return cls(code, [("Content-Type", "text/plain; charset=utf-8")], body.encode())
        return cls(code, [("Content-Type", "application/json")], json.dumps(body).encode())


class Faults(Protocol):
    """Where None is returned, the client gets no reply."""

    def lag(self, path: str) -> float:
        """The seconds for which to hold back what a watch of this path has just been sent."""

    def write(self, method: str, path: str, sent: Any, forward: Callable[[], Response]) -> Response | None:
        """`sent` is only for invariants to read, and None unless the body is a JSON object."""

    def call(self, request: Request) -> Reply:
        """One for a Service or a pod."""


class Proxy(ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 128

    def __init__(self, servers: Servers, faults: Faults) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.servers, self.faults, self.token = servers, faults, secrets.token_hex()
        self.address = f"https://{LOOPBACK}:{self.server_address[1]}"
        self.requests = 0  # with the current token
        self.not_found: Counter[str] = Counter()  # the paths of reads
        self.watches: set[urllib3.BaseHTTPResponse] = set()
        # Go's client sends its token only over TLS.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(servers.certificate, servers.key)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gone = contextlib.suppress(OSError, ValueError, urllib3.exceptions.HTTPError)  # either end may go
        with gone, self._tls.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)

    def disown_clients(self) -> None:
        """What a process sent before it was killed must not arrive after its successor has listed."""
        self.token, self.requests = secrets.token_hex(), 0
        for watch in list(self.watches):
            _hang_up(watch)

    def server_close(self) -> None:
        self.shutdown()
        self.disown_clients()
        super().server_close()


def _hang_up(watch: urllib3.BaseHTTPResponse) -> None:
    with contextlib.suppress(OSError, ValueError, RuntimeError):  # it has ended by itself
        watch.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Proxy

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def _serve(self) -> None:
        if not self._has_token():
            self.close_connection = True
            self._answer(Response.of(failure(401, "Unauthorized", "Unauthorized")))
            return
        self.server.requests += 1
        body, (path, _, query) = b"".join(self._body()), self.path.partition("?")
        call = Request(method=self.command, url=self.path, headers=dict(self.headers))
        if call.proxied:  # never forwarded: the real server would dial the pod's made-up address
            self._answer(Response.of(self.server.faults.call(attrs.evolve(call, body=_json_object(body)))))
        elif self.command != "GET":
            sent = _json_object(body or b"{}")
            self._answer(self.server.faults.write(self.command, path, sent, lambda: self._forward(body)))
        elif parse_qs(query).get("watch", ["0"])[0].lower() not in ("0", "false"):
            self._watch(path)
        else:
            self._answer(response := self._forward(body))
            self.server.not_found.update([path] if response.code == 404 else [])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _has_token(self) -> bool:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self.server.token.encode())

    def _body(self) -> Iterator[bytes]:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            yield self.rfile.read(size + 2)[:size]
        while self.rfile.readline().strip():  # trailers
            pass

    def _send_on(self, body: bytes = b"", **options: Any) -> urllib3.BaseHTTPResponse:
        if not self._has_token():
            raise ConnectionAbortedError("its sender was killed while it waited its turn")
        headers = dict(_passed_on(self.headers, _OURS), Authorization=f"Bearer {self.server.servers.token}")
        return self.server.servers.pool.urlopen(
            self.command, self.path, body or None, headers, redirect=False, decode_content=False, **options
        )

    def _forward(self, body: bytes) -> Response:
        reply = self._send_on(body)
        return Response(reply.status, _passed_on(reply.headers), reply.data)

    def _answer(self, response: Response | None) -> None:
        if response is None:
            time.sleep(_SILENCE)
            self.close_connection = True
            return
        self._begin(response.code, [*response.headers, ("Content-Length", str(len(response.body)))])
        self.wfile.write(response.body)

    def _begin(self, code: int, headers: Iterable[tuple[str, str]]) -> None:
        self.send_response_only(code)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()

    def _watch(self, path: str) -> None:
        """Bytes are held back as they come, in order, so the encoding does not matter."""
        reply = self._send_on(preload_content=False, timeout=None)
        self.server.watches.add(reply)
        held: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

        def read() -> None:
            with contextlib.suppress(OSError, urllib3.exceptions.HTTPError):
                for chunk in filter(None, reply.stream(None, decode_content=False)):
                    held.put((time.monotonic() + self.server.faults.lag(path), chunk))
            held.put((0, b""))

        (reader := threading.Thread(target=read, daemon=True)).start()
        try:
            self._begin(reply.status, [*_passed_on(reply.headers), ("Transfer-Encoding", "chunked")])
            chunk = None
            while chunk != b"":
                due, chunk = held.get()
                time.sleep(max(due - time.monotonic(), 0))
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        except OSError:
            _hang_up(reply)
            raise
        finally:
            self.server.watches.discard(reply)
            reader.join()


def _passed_on(headers: Mapping[str, str] | Any, dropped: Iterable[str] = ()) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in {*_HOP_BY_HOP, *dropped}]


def _json_object(body: bytes) -> Any:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
