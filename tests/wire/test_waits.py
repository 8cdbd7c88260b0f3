"""The pause that a 429 asks for, and that no remembered wait outlasts its own length."""

import json
from datetime import timedelta

import pytest

from kuberay_core import memory_from_json, memory_to_json
from tests import builders as b

from .exchange import ROOT, exchange, is_event

DAY = 86_400
BUSY = {"reason": "TooManyRequests", "message": "slow down"}


class Passes:
    """Passes over objects that never change, with the memory saved and read back in between."""

    def __init__(self, *objects):
        self.objects, self.memory = objects, None

    def at(self, seconds, reply=(201, {})):
        self.outcome, requests = exchange(self.objects, reply, seconds, memory=self.memory)
        self.memory = memory_from_json(json.loads(json.dumps(memory_to_json(self.outcome.memory))))
        return requests


def in_namespace(namespace, requests):
    return [request for request in requests if f"/namespaces/{namespace}/" in request.url]


def pod_creates(requests):
    return [request for request in requests if request.url.endswith("/pods")]


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        ((429, BUSY, {"Retry-After": "7"}), 7),
        ((429, "Too many requests", {"retry-after": " 7 "}), 7),
        ((429, BUSY | {"details": {"retryAfterSeconds": 9}}), 9),
        ((429, BUSY), 1),
        ((429, BUSY, {"Retry-After": "soon"}), 1),
        ((429, BUSY, {"Retry-After": "-5"}), 1),
    ],
)
def test_a_429_pauses_every_write_of_its_root_and_of_no_other(reply, seconds):
    passes = Passes(b.ray_cluster(b.group()), b.ray_cluster(name="d", meta={"namespace": "other"}))
    first = passes.at(0, lambda request: reply if "/ml/" in request.url else (403, {}))
    assert len([r for r in in_namespace("ml", first) if not is_event(r)]) == 1
    assert len([r for r in in_namespace("other", first) if not is_event(r)]) > 1

    during = passes.at(seconds - 0.25)
    assert in_namespace("ml", during) == []
    assert pod_creates(in_namespace("other", during))
    assert passes.outcome.requeues[ROOT] == timedelta(seconds=0.25)
    assert pod_creates(in_namespace("ml", passes.at(seconds)))


def test_an_edit_does_not_end_a_pause():
    passes = Passes(b.ray_cluster())
    passes.at(0, (429, BUSY, {"Retry-After": "7"}))
    passes.objects = [b.ray_cluster(b.group(), meta={"generation": 2})]
    assert passes.at(1) == []


def test_pauses_of_no_stated_length_grow():
    passes, now, lengths = Passes(b.ray_cluster()), 0, []
    for _ in range(12):
        assert passes.at(now, (429, BUSY))
        pause = passes.memory.of("uid-raycluster-c").pause
        lengths.append((pause.until - pause.since).total_seconds())
        now += lengths[-1]
    assert lengths == sorted(lengths)
    assert lengths[0] == 1 < lengths[-1] <= 300


@pytest.mark.parametrize(
    ("reply", "length"),
    [((403, {}), 0.01), ((201, {}), 30), (None, 30), ((429, BUSY, {"Retry-After": "7"}), 7)],
    ids=["back-off", "expectation", "no reply", "pause"],
)
def test_a_wait_keeps_its_length_when_the_clock_goes_back_a_day(reply, length):
    cluster = b.ray_cluster()
    passes = Passes(cluster, b.head_service(cluster))
    assert pod_creates(passes.at(0, lambda r: reply if r.url.endswith("/pods") else (200, {})))
    assert not pod_creates(passes.at(-DAY))
    assert passes.outcome.requeue_after <= timedelta(seconds=max(length, 1))
    if length > 1:
        assert not pod_creates(passes.at(-DAY + length - 1))
    assert pod_creates(passes.at(-DAY + length + 0.01))
