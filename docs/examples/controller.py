"""A whole controller: `wire.Loop`, driven by threads and the official client (kubernetes 37).

Each request has a thread. The main thread alone holds the loop. Run a single copy, with the permissions in
rbac.yaml. With KUBERNETES_PROXY=true it reaches Ray through the API server, and so can run outside the
cluster. docs/controller.md explains the rules it follows.
"""

import contextlib
import json
import logging
import os
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from queue import Empty, Queue
from typing import Any

import urllib3
from kubernetes import client, config

from kuberay_core import Settings, wire

ORIGIN = datetime.now(UTC) - timedelta(seconds=time.monotonic())
log = logging.getLogger("controller")


def now() -> datetime:
    """It never jumps. The loop works out the API server's time from the replies' headers."""
    return ORIGIN + timedelta(seconds=time.monotonic())


class Controller:
    def __init__(self, api: Any) -> None:
        self.api = api
        self.ray = urllib3.PoolManager(retries=False)  # holds no Kubernetes credentials
        self.news: Queue[tuple[Any, ...]] = Queue()  # a method of the loop, and its arguments
        self.wanted: set[object] = set()  # the tickets of the requests in flight

    def run(self, loop: wire.Loop) -> None:
        loop = self.take(*loop.start(now()))
        while True:
            with contextlib.suppress(Empty):
                wait = loop.deadline and max((loop.deadline - now()).total_seconds(), 0)
                method, *arguments = self.news.get(timeout=wait)
                loop = self.take(*method(loop, *arguments, now()))
            loop = self.take(*loop.tick(now()))

    def take(self, loop: wire.Loop, outputs: list[wire.Output]) -> wire.Loop:
        for output in outputs:
            self.carry_out(output)
        return loop

    def carry_out(self, output: wire.Output) -> None:
        match output:  # never log a request's headers or body, or a reply
            case wire.Send():
                self.wanted.add(output.ticket)
                threading.Thread(target=self.send, args=[output], daemon=True).start()
            case wire.Cancel():
                self.wanted.discard(output.ticket)
            case wire.Passed(root=root):
                for result in output.outcome.results:
                    log.info("%s: %s: %s %s", root, result.action.reason, result.state, result.message)
                if output.error:
                    log.error("%s: the planner raised %s", root, type(output.error).__name__)
                log.debug("%s: planned", root)
            case _:
                log.warning("%s. %s", output.message, output.remedy)

    def send(self, send: wire.Send) -> None:
        reply = None
        failures = urllib3.exceptions.HTTPError, client.ApiException, OSError, ValueError, RecursionError
        with contextlib.suppress(*failures), self.open(send.request, send.timeout.total_seconds()) as opened:
            if send.stream and opened.status == 200:
                self.news.put((wire.Loop.opened, send.ticket, opened.headers))
                for lines in self.read(send, opened):
                    self.news.put(
                        (wire.Loop.streamed, send.ticket, list(map(json.loads, lines.splitlines())))
                    )
                reply = 200, "", opened.headers
            else:
                text = b"".join(self.read(send, opened)).decode(errors="replace")
                reply = opened.status, text, opened.headers
                reply = opened.status, json.loads(text), opened.headers
        self.wanted.discard(send.ticket)
        self.news.put((wire.Loop.replied, send.ticket, reply))

    def read(self, send: wire.Send, opened: Any) -> Iterator[bytes]:
        """A watch's whole lines as they come, or else the whole body."""
        pending, watching = b"", send.stream and opened.status == 200
        while chunk := opened.read1(1 << 20):
            pending += chunk
            if len(pending) > send.max_bytes or send.ticket not in self.wanted:
                raise ValueError("too long, or too late")
            if watching:
                lines, _, pending = pending.rpartition(b"\n")
                yield lines
        yield b"" if watching else pending

    def open(self, request: wire.Request, timeout: float) -> Any:
        """The reply, unread. For Kubernetes, the client supplies the address, TLS and a fresh token."""
        method, url, headers, body = request.method, request.url, dict(request.headers), request.body
        if request.to_ray:
            return self.ray.request(
                method, url, headers=headers, json=body, timeout=timeout, preload_content=False
            )
        prepared = self.api.param_serialize(
            method, url, header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        return self.api.call_api(*prepared, _request_timeout=(timeout, timeout)).response


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(os.environ.get("LOG_LEVEL", "INFO"))  # ours alone: a client's debug log can show Secrets
    login = client.Configuration()
    config.load_config(client_configuration=login)  # type: ignore[no-untyped-call]
    login.retries = False  # the loop decides when a request is tried again
    login.connection_pool_maxsize = 100
    settings = Settings(kubernetes_proxy=os.environ.get("KUBERNETES_PROXY") == "true")
    Controller(client.ApiClient(login)).run(wire.Loop.of(settings=settings))


if __name__ == "__main__":
    main()
