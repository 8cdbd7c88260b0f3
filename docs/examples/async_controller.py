"""A whole controller for RayClusters, RayJobs and RayServices, on kubernetes_asyncio.

Passes over different roots overlap, so a slow dashboard holds up only its own. A root has one at a time.
Run a single copy, with the permissions in rbac.yaml. docs/controller.md explains the rules it follows.
With KUBERNETES_PROXY=true it reaches Ray through the API server, and so can run outside the cluster.
"""

import asyncio
import contextlib
import json
import logging
import os
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import aiohttp
from kubernetes_asyncio import client, config

from kuberay_core import Ref, Settings, Snapshot, load, wire

TIMEOUT = 15  # seconds
WATCH_SECONDS = 10  # below TIMEOUT, so that a watch which falls silent is noticed
PASSES_AT_ONCE = 8

log = logging.getLogger("controller")


class Controller:
    def __init__(self, api: Any, ray: aiohttp.ClientSession) -> None:
        self.api = api
        self.ray = ray  # holds no Kubernetes credentials
        settings = Settings(kubernetes_proxy=os.environ.get("KUBERNETES_PROXY") == "true")
        self.snapshot = load([], now=datetime.now(UTC), settings=settings)
        self.stale = {watch.kind for watch in wire.WATCHES}
        self.due: dict[Ref, float] = {}
        self.busy: set[Ref] = set()
        self.changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in wire.WATCHES:
                tasks.create_task(self.follow(watch))
            while True:
                self.changed.clear()
                # With a kind out of date, an object that exists could look absent and be made again.
                paused = self.stale or len(self.busy) >= PASSES_AT_ONCE
                ready = () if paused else self.due.keys() - self.busy
                root = min(ready, key=self.due.__getitem__, default=None)
                if root is not None and self.due[root] <= time.monotonic():
                    del self.due[root]
                    self.busy.add(root)
                    tasks.create_task(self.run_pass(root))
                    continue
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if root is None else self.due[root] - time.monotonic()):
                        await self.changed.wait()

    def absorb(self, snapshot: Snapshot, roots: set[Ref]) -> None:
        self.snapshot = snapshot
        for root in roots:
            self.wake(root, time.monotonic())
        self.changed.set()

    def wake(self, root: Ref, when: float) -> None:
        self.due[root] = min(when, self.due.get(root, when))

    async def run_pass(self, root: Ref) -> None:
        """An exception ends the process: what the pass wrote is unknown, and only a fresh list tells."""
        began, planned = time.monotonic(), self.snapshot.only(root)
        outcome = await wire.reconcile_async(planned, now=datetime.now(UTC), send=self.send)
        self.snapshot = wire.apply_outcome(self.snapshot, outcome, planned=planned, now=datetime.now(UTC))
        if after := outcome.requeues.get(root):
            self.wake(root, began + after.total_seconds())
        for result in outcome.results:  # never log a request's headers or body, or a reply
            log.info("%s: %s: %s %s", root, result.action.reason, result.state, result.message)
        log.debug("%s: planned", root)
        self.busy.remove(root)
        self.changed.set()

    async def send(self, request: wire.Request) -> wire.Reply:
        try:
            async with asyncio.timeout(TIMEOUT), await self.call(request) as reply:
                text = (await reply.read()).decode(errors="replace")
        except (aiohttp.ClientError, OSError, UnicodeError):  # a time-out, or an impossible host, included
            return None
        try:
            return reply.status, json.loads(text)
        except (ValueError, RecursionError):
            return reply.status, text

    async def call(self, request: wire.Request) -> aiohttp.ClientResponse:
        """The reply, unread. For Kubernetes, the client supplies the address, TLS and a fresh token."""
        if request.to_ray:
            return await self.ray.request(
                request.method, request.url, headers=request.headers, json=request.body, allow_redirects=False
            )
        reply: aiohttp.ClientResponse = await self.api.call_api(
            request.url,
            request.method,
            header_params=dict(request.headers),
            body=request.body,
            auth_settings=["BearerToken"],
            _preload_content=False,
            _request_timeout=(TIMEOUT, TIMEOUT),
        )
        return reply

    async def get(self, watch: wire.Watch, /, **query: object) -> aiohttp.ClientResponse:
        url = f"{watch.path}?{urlencode({'labelSelector': watch.label_selector, **query})}"
        reply = await self.call(wire.Request(method="GET", url=url))
        if reply.status != 200:
            reply.close()
            raise ConnectionError(f"status {reply.status}")
        return reply

    async def follow(self, watch: wire.Watch) -> None:
        pause = 1
        while True:
            try:
                listed = await (await self.get(watch)).json()
                self.stale.discard(watch.kind)
                self.absorb(*wire.apply_list(self.snapshot, watch.kind, listed["items"]))
                version = listed["metadata"]["resourceVersion"]
                while True:
                    version = await self.stream(watch, version)
                    pause = 1
            except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
                self.stale.add(watch.kind)
                log.warning("listing %s again: %s", watch.kind, error)
                await asyncio.sleep(pause)
                pause = min(2 * pause, 30)

    async def stream(self, watch: wire.Watch, version: str) -> str:
        """Take in the events after `version` until the server ends the watch. Returns where to resume."""
        async with await self.get(
            watch, watch=1, resourceVersion=version, allowWatchBookmarks=1, timeoutSeconds=WATCH_SECONDS
        ) as reply:
            async for line in reply.content:
                event = json.loads(line)
                if event["type"] == "ERROR":  # 410: the server no longer has the events since `version`
                    raise ConnectionError(f"status {event['object'].get('code')}")
                self.absorb(*wire.apply_event(self.snapshot, event["type"], event["object"]))
                version = event["object"]["metadata"]["resourceVersion"]
        return version


async def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(os.environ.get("LOG_LEVEL", "INFO"))  # ours alone: a client's debug log can show Secrets
    settings = client.Configuration()
    await config.load_config(client_configuration=settings)
    async with client.ApiClient(settings) as api, aiohttp.ClientSession() as ray:
        await Controller(api, ray).run()


if __name__ == "__main__":
    asyncio.run(main())
