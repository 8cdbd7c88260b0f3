"""The simulator's API server, held to the real one. No controller of any kind runs in either."""

from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

import pytest

from kuberay_core.sim import World
from kuberay_core.wire import Request

from .api import Api, Json, collection, dig
from .processes import until
from .resources import template
from .sequences import SHAPES, Step, steps

LENGTH = 40


def state(before: Any, after: Any) -> Json | None:
    if after is None:
        return None
    meta = after["metadata"]
    return {
        "labels": dict(meta.get("labels", {})),
        "finalizers": sorted(meta.get("finalizers", ())),
        "terminating": "deletionTimestamp" in meta,
        "grace": meta.get("deletionGracePeriodSeconds"),
        "generation": meta.get("generation"),
        "phase": dig(after, "status.phase"),
        "version moved": meta["resourceVersion"] != dig(before, "metadata.resourceVersion"),
    }


class Pair:
    """Both servers, each with a new namespace. Every step must have the same outcome in both."""

    def __init__(self, api: Api, namespace: str) -> None:
        api.create({"kind": "Namespace", "metadata": {"name": namespace}})
        self.api, self.namespace = api, namespace
        self.world = World.start([], now=datetime.now(UTC))
        self.story: list[str] = []

    def take(self, step: Step) -> int:
        real, simulated = self._on_server(step), self._in_simulator(step)
        self.story += [f"{step}\n  -> {real}"]
        assert simulated == real, "\n".join(self.story[-8:])
        return real[0]

    def _on_server(self, step: Step) -> tuple[int, str | None, Json | None]:
        before = self.api.get(step.kind, self.namespace, step.name)
        request = step.request(self.namespace, before)
        code, body = self.api.request(request.method, request.url, request.body)
        return code, reason(code, body), state(before, self.api.get(step.kind, self.namespace, step.name))

    def _in_simulator(self, step: Step) -> tuple[int, str | None, Json | None]:
        before = self.world.get(step.kind, step.name, self.namespace)
        self.world, reply = self.world.request(step.request(self.namespace, before))
        assert reply is not None
        return reply[0], reason(*reply), state(before, self.world.get(step.kind, step.name, self.namespace))

    def limit_pods(self, limit: int) -> None:
        """The real server enforces a quota from a cache, so wait until a dry run shows each change."""
        quota = {"metadata": {"name": "quota"}, "spec": {"hard": {"pods": str(limit)}}}
        self.take(Step("POST", "ResourceQuota", "quota", quota))
        for hard, code in ((0, 403), (limit, 201)):
            status = {"hard": {"pods": str(hard)}, "used": {"pods": "0"}}
            self.take(Step("PATCH", "ResourceQuota", "quota", {"status": status}, "/status"))
            until(partial(self._dry_run_gets, code), "the quota to take effect")

    def _dry_run_gets(self, code: int) -> bool:
        pod = {"metadata": {"name": "probe"}, **template()}
        return self.api.request("POST", collection("Pod", self.namespace) + "?dryRun=All", pod)[0] == code


def reason(code: int, body: Any) -> str | None:
    """The library tells one 409 from another by this, and an absent object from a proxy's 404."""
    return body.get("reason") if code in (403, 404, 409) and isinstance(body, dict) else None


@pytest.mark.parametrize("kind", SHAPES)
def test_generated_requests_have_the_same_outcome(kind: str, api: Api, namespace: str) -> None:
    """Creates, patches, status writes and deletes, with current and stale preconditions."""
    codes: Counter[int] = Counter()
    for seed in range(50 if kind in ("Pod", "Job") else 6):  # these two have the most rules
        pair = Pair(api, f"{namespace}-{seed}")
        codes.update(map(pair.take, steps(kind, seed, LENGTH)))
    assert codes.keys() >= {200, 201, 404, 409, 422}


def test_a_quota_refuses_the_same_pods(api: Api, namespace: str) -> None:
    """Also a pod whose name exists, and after deletes, which free nothing without the quota controller."""
    codes: Counter[int] = Counter()
    for seed in range(6):
        pair = Pair(api, f"{namespace}-{seed}")
        pair.limit_pods(seed + 1)
        codes.update(map(pair.take, steps("Pod", seed, LENGTH)))
    assert codes.keys() >= {201, 403, 409}


def test_a_selector_lists_the_same_objects(api: Api, namespace: str) -> None:
    pair = Pair(api, f"{namespace}-list")
    for name, labels in {"a": {"x": "1"}, "b": {"x": "2", "y": ""}, "c": {}}.items():
        pair.take(Step("POST", "Pod", name, {"metadata": {"name": name, "labels": labels}, **template()}))
    for selector in (
        "",
        "x",
        "!x",
        "x=1",
        "x==2",
        "x!=1",
        "y=",
        "x in (1, 2),y",
        "x notin (2)",
        "x=1,",
        "x in 1",
    ):
        url = f"{collection('Pod', pair.namespace)}?{urlencode({'labelSelector': selector})}"
        replies = api.request("GET", url), pair.world.request(Request(method="GET", url=url))[1]
        real, simulated = (
            r and (r[0], [p["metadata"]["name"] for p in r[1].get("items", ())]) for r in replies
        )
        assert simulated == real, selector
