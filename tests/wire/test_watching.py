"""Keeping a controller's cache: lists, events and finished passes."""

import re
from collections.abc import Callable
from datetime import timedelta

import attrs

from kuberay_core import CreatePod, Plan, Ref, Snapshot, load, plan, wire
from kuberay_core.model import Document
from tests.builders import NAMESPACE, NOW, group, ray_cluster, ray_job, with_head, worker

A, B = ray_cluster(group(), name="a"), ray_cluster(group(), name="b")
ROOT_A, ROOT_B = Ref("RayCluster", NAMESPACE, "a"), Ref("RayCluster", NAMESPACE, "b")
CACHE = load([*with_head(A), *with_head(B)], now=NOW)


def accept(request: wire.Request) -> wire.Reply:
    return 200, request.body


def after_pass(cache: Snapshot, root: Ref, *, lasting: int = 0) -> Snapshot:
    """`cache`, with the outcome of a pass that began on CACHE."""
    planned = CACHE.only(root)
    outcome = wire.reconcile(planned, send=accept)
    return wire.apply_outcome(cache, outcome, planned=planned, now=NOW + timedelta(seconds=lasting))


def creating(cache: Snapshot, *, at: int = 0) -> set[Ref]:
    later = attrs.evolve(cache, now=NOW + timedelta(seconds=at))
    return {action.root for action in plan(later).actions if isinstance(action, CreatePod)}


def test_overlapping_passes_keep_each_others_memory() -> None:
    """Two passes that began on one snapshot both leave their expectations."""
    assert creating(after_pass(CACHE, ROOT_A)) == {ROOT_B}
    assert creating(after_pass(after_pass(CACHE, ROOT_A), ROOT_B)) == set()


def test_a_slow_pass_does_not_outlast_its_expectations() -> None:
    """The cache gets its 30 s from the end of the pass, so the last pods of a long batch are not doubled."""
    cache = after_pass(CACHE, ROOT_A, lasting=45)
    assert ROOT_A not in creating(cache, at=46)
    assert ROOT_A in creating(cache, at=76)


def test_events_during_a_pass_are_kept() -> None:
    """An outcome changes memory, never objects."""
    moved, _ = wire.apply_event(CACHE, "ADDED", worker(A, 0))
    assert after_pass(moved, ROOT_A).objects == moved.objects != CACHE.objects


def test_a_root_that_goes_leaves_no_memory() -> None:
    """Whether it is deleted, replaced or missing from a list, and whether after its pass or during it."""
    reborn = ray_cluster(group(), name="a", meta={"uid": "another"})
    remembering = after_pass(CACHE, ROOT_A)
    assert remembering.memory.roots
    departures: list[Callable[[Snapshot], Snapshot]] = [
        lambda cache: wire.apply_event(cache, "DELETED", A)[0],
        lambda cache: wire.apply_event(cache, "ADDED", reborn)[0],
        lambda cache: wire.apply_list(cache, "RayCluster", [B])[0],
    ]
    for depart in departures:
        assert not depart(remembering).memory.roots
        assert not after_pass(depart(CACHE), ROOT_A).memory.roots


def test_a_planners_own_memory_is_kept() -> None:
    """It is not undone by an overlapping pass that left it alone."""

    def counting(snapshot: Snapshot) -> Plan:
        return Plan(memory=attrs.evolve(snapshot.memory, custom=Document.of({"passes": 1})))

    outcome = wire.reconcile(CACHE.only(ROOT_A), send=accept, planner=counting)
    cache = wire.apply_outcome(CACHE, outcome, planned=CACHE.only(ROOT_A), now=NOW)
    assert after_pass(cache, ROOT_B).memory.custom.thaw() == {"passes": 1}


def test_a_pod_wakes_its_cluster_and_that_clusters_owner() -> None:
    """A RayJob reads its cluster's pods, although they do not name it."""
    cluster = ray_cluster(name="a", owner=ray_job())
    _, roots = wire.apply_event(load([ray_job(), cluster, B], now=NOW), "MODIFIED", worker(cluster, 0))
    assert roots == {ROOT_A, Ref("RayJob", NAMESPACE, "j")}


def test_an_event_has_a_valid_name_wherever_its_roots_name_is_cut() -> None:
    """A name that is far too long is just what an Event has to report."""
    requests: list[wire.Request] = []
    clusters = [ray_cluster(name="a" * 199 + mark + "b") for mark in "-.c"]
    wire.reconcile(clusters, now=NOW, send=requests.append)
    names = [request.body["metadata"]["name"] for request in requests if request.url.endswith("/events")]
    assert len(names) == len(clusters)
    assert all(re.fullmatch(r"[a-z]+\.[a-z0-9]+", name) for name in names)
