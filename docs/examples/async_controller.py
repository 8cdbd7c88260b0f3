"""A whole controller: `wire.Loop`, driven by asyncio and kubernetes_asyncio.

Each request has a task. Run a single copy, with the permissions in rbac.yaml. With KUBERNETES_PROXY=true it
reaches Ray through the API server, and so can run outside the cluster. docs/controller.md explains the rules
it follows.
"""

import asyncio
import contextlib
import json
import logging
import os
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from kubernetes_asyncio import client, config

from kuberay_core import Settings, wire

ORIGIN = datetime.now(UTC) - timedelta(seconds=time.monotonic())
log = logging.getLogger("controller")


def now() -> datetime:
    """It never jumps. The loop works out the API server's time from the replies' headers."""
    return ORIGIN + timedelta(seconds=time.monotonic())


class Controller:
    def __init__(self, loop: wire.Loop) -> None:
        self.loop, self.moved = loop, asyncio.Event()
        self.requests: dict[object, asyncio.Task[None]] = {}  # by ticket

    async def run(self) -> None:
        login = client.Configuration()
        await config.load_config(client_configuration=login)
        login.connection_pool_maxsize = 0  # no limit: a watch holds its connection
        async with (
            client.ApiClient(login) as self.api,
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as self.ray,  # has no credentials
            asyncio.TaskGroup() as self.tasks,
        ):
            self.take(*self.loop.start(now()))
            while not self.loop.stopped:
                self.moved.clear()
                with contextlib.suppress(TimeoutError):
                    wait = self.loop.deadline and (self.loop.deadline - now()).total_seconds()
                    async with asyncio.timeout(wait):
                        await self.moved.wait()
                self.take(*self.loop.tick(now()))

    def take(self, loop: wire.Loop, outputs: list[wire.Output]) -> None:
        self.loop = loop
        self.moved.set()
        for output in outputs:
            match output:  # never log a request's headers or body, or a reply
                case wire.Send():
                    self.requests[output.ticket] = self.tasks.create_task(self.send(output))
                case wire.Cancel():
                    self.requests.pop(output.ticket).cancel()
                case wire.Passed(root=root):
                    for result in output.outcome.results:
                        log.info("%s: %s: %s %s", root, result.action.reason, result.state, result.message)
                    if output.error:
                        log.error("%s: the planner raised %s", root, type(output.error).__name__)
                    log.debug("%s: planned", root)
                case _:
                    log.warning("%s. %s", output.message, output.remedy)

    async def send(self, send: wire.Send) -> None:
        reply: wire.Reply = None
        with contextlib.suppress(aiohttp.ClientError, OSError, ValueError, RecursionError):
            if now() < send.start_by:
                async with await self.open(send.request, send.timeout.total_seconds()) as opened:
                    data = await self.read(send, opened)
                reply = opened.status, data.decode(errors="replace"), opened.headers
                reply = opened.status, json.loads(reply[1]), opened.headers
        self.requests.pop(send.ticket, None)
        self.take(*self.loop.replied(send.ticket, reply, now()))

    async def read(self, send: wire.Send, opened: aiohttp.ClientResponse) -> bytes:
        """The body, but for a watch's lines, which go to the loop as they come."""
        pending, watching = b"", send.stream and opened.status == 200
        if watching:
            self.take(*self.loop.opened(send.ticket, opened.headers, now()))
        async for chunk in opened.content.iter_any():
            if len(pending := pending + chunk) > send.max_bytes:
                raise ValueError("too long")
            if watching:
                lines, _, pending = pending.rpartition(b"\n")
                self.take(*self.loop.streamed(send.ticket, list(map(json.loads, lines.splitlines())), now()))
        return pending

    async def open(self, request: wire.Request, timeout: float) -> Any:
        """The reply, unread. For Kubernetes, the client supplies the address, TLS and a fresh token."""
        method, url, headers, body = request.method, request.url, dict(request.headers), request.body
        if request.to_ray:
            return await self.ray.request(method, url, headers=headers, json=body, allow_redirects=False)
        return await self.api.call_api(
            url,
            method,
            header_params=headers,
            body=body,
            auth_settings=["BearerToken"],
            _preload_content=False,
            _request_timeout=(timeout, timeout),
        )


def from_environment() -> Controller:
    log.setLevel(os.environ.get("LOG_LEVEL", "INFO"))  # ours alone: a client's debug log can show Secrets
    settings = Settings(kubernetes_proxy=os.environ.get("KUBERNETES_PROXY") == "true")
    return Controller(wire.Loop.of(settings=settings))


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(from_environment().run())
