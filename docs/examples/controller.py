"""A whole controller for RayClusters, RayJobs and RayServices, on the official client (kubernetes 37).

One thread for each kind lists and watches. The main thread owns the cache and runs one pass at a time.
Run a single copy, with the permissions in rbac.yaml. docs/controller.md explains the rules it follows.
With KUBERNETES_PROXY=true it reaches Ray through the API server, and so can run outside the cluster.
"""

import contextlib
import json
import logging
import os
import threading
import time
from datetime import UTC, datetime
from queue import Empty, Queue
from typing import Any
from urllib.parse import urlencode

import urllib3
from kubernetes import client, config

from kuberay_core import Ref, Settings, load, wire

TIMEOUT = 15  # seconds, for Kubernetes
RAY_TIMEOUT = 5  # shorter, since every other root waits meanwhile
WATCH_SECONDS = 10  # below TIMEOUT, so that a watch which falls silent is noticed

log = logging.getLogger("controller")


class Controller:
    def __init__(self, api: Any) -> None:
        self.api = api
        self.ray = urllib3.PoolManager(retries=False, timeout=RAY_TIMEOUT)  # holds no Kubernetes credentials
        self.news: Queue[tuple[str, str, Any]] = Queue()  # kind, what happened, the object or objects
        settings = Settings(kubernetes_proxy=os.environ.get("KUBERNETES_PROXY") == "true")
        self.snapshot = load([], now=datetime.now(UTC), settings=settings)
        self.stale = {watch.kind for watch in wire.WATCHES}
        self.due: dict[Ref, float] = {}

    def run(self) -> None:
        for watch in wire.WATCHES:
            threading.Thread(target=self.follow, args=[watch], daemon=True).start()
        while True:
            # With a kind out of date, an object that exists could look absent and be made again.
            root = None if self.stale else min(self.due, key=self.due.__getitem__, default=None)
            wait = None if root is None else max(self.due[root] - time.monotonic(), 0)
            if root is not None and wait == 0:
                self.run_pass(root)
            with contextlib.suppress(Empty):
                self.absorb(*self.news.get(timeout=wait))
                for _ in range(self.news.qsize()):
                    self.absorb(*self.news.get())

    def absorb(self, kind: str, what: str, payload: Any) -> None:
        if what == "LOST":
            self.stale.add(kind)
            return
        if what == "LISTED":
            self.stale.discard(kind)
            self.snapshot, roots = wire.apply_list(self.snapshot, kind, payload)
        else:
            self.snapshot, roots = wire.apply_event(self.snapshot, what, payload)
        for root in roots:
            self.wake(root, time.monotonic())

    def wake(self, root: Ref, when: float) -> None:
        self.due[root] = min(when, self.due.get(root, when))

    def run_pass(self, root: Ref) -> None:
        """An exception ends the process: what the pass wrote is unknown, and only a fresh list tells."""
        del self.due[root]
        began, planned = time.monotonic(), self.snapshot.only(root)
        outcome = wire.reconcile(planned, now=datetime.now(UTC), send=self.send)
        self.snapshot = wire.apply_outcome(self.snapshot, outcome, planned=planned, now=datetime.now(UTC))
        if after := outcome.requeues.get(root):
            self.wake(root, began + after.total_seconds())
        for result in outcome.results:  # never log a request's headers or body, or a reply
            log.info("%s: %s: %s %s", root, result.action.reason, result.state, result.message)
        log.debug("%s: planned", root)

    def send(self, request: wire.Request) -> wire.Reply:
        try:
            if request.to_ray:
                reply = self.ray.request(
                    request.method, request.url, headers=request.headers, json=request.body
                )
            else:
                reply = self.call(request)
            text = reply.data.decode(errors="replace")
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError):
            return None
        try:
            return reply.status, json.loads(text)
        except (ValueError, RecursionError):
            return reply.status, text

    def call(self, request: wire.Request) -> Any:
        """Kubernetes' reply, unread. The client supplies the address, TLS and a fresh token."""
        prepared = self.api.param_serialize(
            request.method,
            request.url,
            header_params=dict(request.headers),
            body=request.body,
            auth_settings=["BearerToken"],
        )
        return self.api.call_api(*prepared, _request_timeout=(TIMEOUT, TIMEOUT)).response

    def get(self, watch: wire.Watch, /, **query: object) -> Any:
        url = f"{watch.path}?{urlencode({'labelSelector': watch.label_selector, **query})}"
        reply = self.call(wire.Request(method="GET", url=url))
        if reply.status != 200:
            reply.close()
            raise ConnectionError(f"status {reply.status}")
        return reply

    def follow(self, watch: wire.Watch) -> None:
        pause = 1
        while True:
            try:
                listed = self.get(watch).json()
                self.news.put((watch.kind, "LISTED", listed["items"]))
                version = listed["metadata"]["resourceVersion"]
                while True:
                    version = self.stream(watch, version)
                    pause = 1
            except Exception as error:  # whatever it was, a thread that died would freeze the cache
                self.news.put((watch.kind, "LOST", None))
                log.warning("listing %s again: %s", watch.kind, error)
                time.sleep(pause)
                pause = min(2 * pause, 30)

    def stream(self, watch: wire.Watch, version: str) -> str:
        """Pass on the events after `version` until the server ends the watch. Returns where to resume."""
        with self.get(
            watch, watch=1, resourceVersion=version, allowWatchBookmarks=1, timeoutSeconds=WATCH_SECONDS
        ) as reply:
            for event in map(json.loads, reply):
                if event["type"] == "ERROR":  # 410: the server no longer has the events since `version`
                    raise ConnectionError(f"status {event['object'].get('code')}")
                self.news.put((watch.kind, event["type"], event["object"]))
                version = event["object"]["metadata"]["resourceVersion"]
        return version


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(os.environ.get("LOG_LEVEL", "INFO"))  # ours alone: a client's debug log can show Secrets
    settings = client.Configuration()
    config.load_config(client_configuration=settings)  # type: ignore[no-untyped-call]
    settings.retries = False  # the library decides when a request is tried again
    settings.connection_pool_maxsize = len(wire.WATCHES) + 1
    Controller(client.ApiClient(settings)).run()


if __name__ == "__main__":
    main()
