"""Histories that fit a real clock, in batches.

A lag or a restart hits the whole process, so the histories of a batch share those events. No event here
asks anything of a controller that a correct one could choose not to do.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

import attrs

from ...model._frozen import Json
from ...sim import Environment, Scenario
from ...sim import events as e
from ...testing._histories import Histories, seconds

Timed: TypeAlias = tuple[timedelta, e.Event]
_Script: TypeAlias = list[tuple[float, e.Event | None]]

ENVIRONMENT = Environment(
    pod_start=seconds(1),
    pod_stop=seconds(3),
    job_run=seconds(12),
    serve_start=seconds(2),
    eviction=seconds(2),
)
REST = seconds(6)  # before an event at a multiple of this, the batch is given time to come to rest
BATCH_SIZE = 40
SHARED = (e.LagCache, e.RestartController)
_FAIR = (
    *(e.Scale, e.Autoscale, e.SetImage, e.Suspend, e.Resume, e.Remove, e.Recreate),
    *(e.LoseNode, e.RestoreNodes, e.PinPod, e.EvictPod, e.FailPod, e.FailContainer, e.StallPods, e.SetQuota),
    *(e.FailJob, e.CutDashboard, e.RefuseRequests, e.LoseReply),
)
_DRAWN_SPAN, _SPEED_UP = 14, 5


def scripted(source: Histories, root: Json, *, long_refusal: bool) -> list[Scenario]:
    """Each single fault, met by edits that make the controller act under it."""
    choose = random.Random(0).choice
    offered = [event for _ in range(200) for _, event in source.events(choose, root)]
    first = {type(event): event for event in reversed(offered)}
    size, upgrade = _resizer(offered), first.get(e.SetImage) and e.SetImage(image="ray:next")
    pin, evict, fail = e.PinPod(), e.EvictPod(), e.FailPod()
    refusal = e.RefuseRequests(kind="Pod", verb="create", lasting=seconds(35 if long_refusal else 5))
    calm: list[_Script] = [
        [(6, pin), (7, size(0)), (12, size(2))],
        [(6, pin), (6, fail), (12, size(3))],
        [(6, pin), (6, evict), (12, size(3))],
        [(6, e.LoseNode()), (12, size(3))],
        [(6, e.LoseNode())],  # what a freeze most often shrinks to, in a round that waits out the patience
        [],
        [(6, size(3)), (12, size(1))],
        [(6, size(0)), (7, size(2))],
        [(6, evict), (12, fail)],
        [(6, e.FailContainer())],
        [(6, e.Recreate())],
        [(6, e.Remove())],
        [(6, refusal), (6, size(4))],
        [(0, e.RefuseRequests(code=503, lasting=seconds(4)))],
        [(6, e.LoseReply(kind="Pod")), (6, size(4))],
        [(0, e.LoseReply())],
    ]
    heads = [event for event in offered if isinstance(event, e.OnPod) and event.group == "head"]
    where_offered: list[_Script] = [
        [(6, e.FailPod(group="head") if heads else None)],
        [(6, first.get(e.Suspend)), (12, first.get(e.Resume))],
        [(6, upgrade)],
        [(6, first.get(e.FailJob))],
        [(6, e.CutDashboard(lasting=seconds(5)) if e.CutDashboard in first else None)],
    ]
    calm += [script for script in where_offered if all(event for _, event in script)]
    lags: _Script = [
        (6, e.LagCache(kind="Pod", by=seconds(5), lasting=seconds(6))),
        (18, e.LagCache(kind="", by=seconds(3), lasting=seconds(4))),
    ]
    lagging: list[_Script] = [
        [(6, size(4)), (8, size(5))],
        [(6, size(0)), (8, size(2))],
        [(6, evict), (8, size(3)), (18, size(1))],
        [(6, upgrade or fail), (18, size(4)), (19, size(2))],
        [(6, e.Recreate()), (18, e.Recreate())],
    ]
    crashing: list[_Script] = [
        [(6, e.CrashController(after=1)), (6, size(4))],
        [(0, e.CrashController(after=2))],
        [(6, size(3)), (11, size(0)), (12, size(2))],
        [(6, pin), (6, evict), (12, size(3))],
        [(6, upgrade or e.Recreate())],
    ]
    scripts = calm + [lags + s for s in lagging] + [[(12, e.RestartController()), *s] for s in crashing]
    return [_scenario(source, root, [(seconds(at), x) for at, x in script if x]) for script in scripts]


def _resizer(offered: Sequence[e.Event]) -> Callable[[int], e.Event | None]:
    """As the kind's suite scales it. A kind with no replicas gets its suite's edits in turn."""
    resize = next((event for event in offered if isinstance(event, e.Scale | e.Autoscale)), None)
    edits = list(dict.fromkeys(event for event in offered if isinstance(event, e.Edit)))
    if resize:
        return lambda count: attrs.evolve(resize, replicas=count)
    return lambda count: edits[count % len(edits)] if edits else None


def drawn(source: Histories, root: Json, seed: str, beside: Scenario) -> Scenario:
    """One of the suite's random histories, at a quicker pace, under the lags and restarts of another."""
    timed = list(shared(beside))
    for at, event in source.events(random.Random(seed).choice, root):
        if isinstance(event, _FAIR) and getattr(event, "group", "") != "head":
            lasting: Any = getattr(event, "lasting", None)
            quick: Any = {"lasting": lasting / (2 * _SPEED_UP)} if lasting else {}
            offset = min(round(at.total_seconds() / _SPEED_UP), _DRAWN_SPAN)
            timed.append((REST + seconds(offset), attrs.evolve(event, **quick)))
    return _scenario(source, root, timed)


def _scenario(source: Histories, root: Json, timed: Iterable[Timed]) -> Scenario:
    name = root["metadata"]["name"]
    aimed = [(at, attrs.evolve(x, name=name) if isinstance(x, e.OnResource) else x) for at, x in timed]
    return Scenario(objects=source.given, events=aimed, environment=ENVIRONMENT)


def shared(scenario: Scenario) -> tuple[Timed, ...]:
    return tuple(entry for entry in scenario.events if isinstance(entry[1], SHARED))


def in_batches(scenarios: Iterable[Scenario]) -> Iterator[list[Scenario]]:
    alike: dict[object, list[Scenario]] = {}
    for scenario in dict.fromkeys(scenarios):
        alike.setdefault(shared(scenario), []).append(scenario)
    for some in alike.values():
        yield from (some[start : start + BATCH_SIZE] for start in range(0, len(some), BATCH_SIZE))
