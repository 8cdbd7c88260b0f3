"""The API as a caller uses it. mypy checks this file; nothing runs it."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, assert_never, assert_type

import attrs

import kuberay_core as core
from kuberay_core import sim, testing, wire
from kuberay_core.model import Pod, RayCluster


def describe(action: core.Action) -> str:
    match action:
        case core.CreatePod() | core.DeletePod():
            return action.name
        case core.Create() | core.Patch() | core.Delete():
            return str(action.target)
        case core.WriteStatus():
            return action.resource_version
        case core.MarkFailed():
            return action.cause
        case core.CallRay():
            return action.url
        case core.RecordEvent():
            return action.code
        case core.Requeue():
            return str(action.after)
        case _:
            assert_never(action)


def never_deletes(snapshot: core.Snapshot) -> core.Plan:
    result = core.plan(snapshot)
    return attrs.evolve(result, actions=[a for a in result.actions if not isinstance(a, core.DeletePod)])


def send(request: wire.Request) -> tuple[int, Any] | None:
    return None if request.to_ray else (200, {})


def controller(objects: list[dict[str, Any]]) -> None:
    snapshot = core.load(objects, now=datetime.now(UTC), settings=core.Settings(idle_requeue=None))
    assert_type(snapshot.objects.get(RayCluster, "default", "demo"), RayCluster | None)
    for pod in snapshot.objects.pods("default", "demo"):
        assert_type(pod, Pod)
        assert_type(core.is_stuck(pod, snapshot.now), bool)
    outcome = wire.reconcile(snapshot, send=send, planner=never_deletes)
    assert_type(outcome.requeue_after, timedelta | None)
    assert_type(core.memory_from_json(core.memory_to_json(outcome.memory)), core.Memory)
    assert_type(core.pod_sets(snapshot)[0].pod_sets[0].count, int)


def simulator(objects: list[dict[str, Any]]) -> None:
    world = sim.World.start(objects, planner=never_deletes).apply(sim.events.LoseNode(index=0))
    assert_type(world.step().next_time, datetime | None)
    scenario = sim.Scenario(objects=objects, events=[(timedelta(0), sim.events.Heal())])
    assert_type(sim.sweep(scenario, range(3)), list[sim.Trace])


def harness() -> None:
    def judge(step: testing.Step) -> Iterator[str | None]:
        yield "too many" if len(step.after.list("Pod")) > 9 else None

    mine = testing.Invariant(name="few-pods", statement="At most 9 pods.", judge=judge)
    assert_type(testing.check(never_deletes, invariants=[*testing.INVARIANTS, mine]), testing.Summary)
    assert_type(testing.explore(testing.SMALL_WORLDS[0], pod_sets=core.pod_sets).exhausted, bool)
