"""Refused creates, where a late cache makes the controller repeat one that had landed."""

from datetime import timedelta

from attrs import evolve

from kuberay_core import plan
from kuberay_core.sim import Scenario
from kuberay_core.sim import events as e
from kuberay_core.testing import check_scenario
from kuberay_core.testing._histories import ENVIRONMENT, SETTINGS
from kuberay_core.testing.ray.manifests import plain_cluster
from tests.testing.support import first_failure

# The second worker's create is repeated from 64 s. The cache shows it at 74 s, and the eviction after that.
LATE = Scenario(
    objects=[plain_cluster({"replicas": 2})],
    settings=evolve(SETTINGS, max_creates_per_group=1),
    environment=evolve(ENVIRONMENT, cache_lag=timedelta(seconds=2)),
    events=[
        (
            timedelta(seconds=3),
            e.LagCache(kind="Pod", by=timedelta(seconds=70), lasting=timedelta(seconds=25)),
        ),
        (timedelta(seconds=51), e.RefuseRequests(verb="create", code=429, lasting=timedelta(seconds=60))),
        (timedelta(seconds=58), e.EvictPod(index=0)),
    ],
)


def test_a_create_starts_afresh_once_the_cache_shows_the_one_that_was_repeated():
    check_scenario(LATE)


def test_the_next_create_must_still_slow_down():
    def forgetful(snapshot):
        memory = snapshot.memory
        if snapshot.now - LATE.start > timedelta(seconds=75):
            for uid, entry in snapshot.memory.roots.items():
                pause = entry.pause and evolve(entry.pause, failures=1)
                memory = memory.updated(uid, evolve(entry, backoffs=(), pause=pause))
        return plan(evolve(snapshot, memory=memory))

    assert first_failure([LATE], planner=forgetful).invariant == "retries-slow-down"
