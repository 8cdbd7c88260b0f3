"""Random histories: a resource, an environment, and a few edits and faults.

Bugs hide where a fault meets an edit, which single events drawn apart seldom arrange. So a history is
made of moves, and many a move is a fault followed by a change that makes the controller act under it.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ..model import Settings
from ..model._frozen import Json
from ..sim import Environment, Scenario
from ..sim import events as e
from . import _manifests
from ._manifests import Choose

MOST_EVENTS = 10
# No routine pass, so that a missing wake-up shows; slow polls and short timeouts, so that runs are quick.
SETTINGS = Settings(
    idle_requeue=timedelta(0),
    job_poll=timedelta(seconds=20),
    service_poll=timedelta(seconds=20),
    job_transition_grace=timedelta(seconds=50),
    job_status_check_timeout=timedelta(seconds=50),
)
# The smallest gaps land between two passes of one chain of reactions.
_GAPS = (20, 20, 12, 35, 7, 70, 3, 1, 5.035, 0.025, 0.015, 0)
_KINDS: dict[str, list[Any]] = {
    "RayCluster": ["Pod", "Pod", "RayCluster", "Service", ""],
    "RayJob": ["RayJob", "RayCluster", "Pod", "Job", ""],
    "RayService": ["RayService", "RayCluster", "Service", "Pod", ""],
}
_Move = Callable[[], list[e.Event]]


def _seconds(count: float) -> timedelta:
    return timedelta(seconds=count)


def _edits(choose: Choose, root: Json) -> list[_Move]:
    kind, spec = root["kind"], root["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    resize = e.Autoscale if cluster.get("enableInTreeAutoscaling") else e.Scale

    def scale() -> list[e.Event]:
        return [resize(replicas=choose([3, 1, 0, 2, 4]))]

    def upgrade() -> list[e.Event]:
        return [e.SetImage(image=choose(["ray:2", "ray:3", "ray:2", "ray:1"]))]

    moves: list[_Move] = [
        scale,
        lambda: [choose([e.Recreate(), e.Recreate(), e.Remove(), e.Remove(cluster=True)])],
    ]
    if kind != "RayJob" or spec.get("shutdownAfterJobFinishes"):
        moves.append(lambda: choose([[e.Suspend(), e.Resume()], [e.Suspend()]]))
    if kind == "RayCluster":
        moves += [scale, scale, scale, scale, *[upgrade] * (3 if "upgradeStrategy" in spec else 0)]
    if kind == "RayService":
        moves += [upgrade] * 4
        moves.append(
            lambda: [e.Edit(patch={"spec": {"serveConfigV2": _manifests.serve_config(choose([2, 1]))}})]
        )
    return moves


def _pod_faults(choose: Choose) -> list[_Move]:
    def on_a_pod(*kinds: Callable[..., e.Event]) -> _Move:
        def move() -> list[e.Event]:
            which: Json = choose([{}, {}, {"index": 1}, {"group": "head"}])
            return [kind(**which) for kind in kinds]

        return move

    faults = (
        (e.LoseNode,),
        (e.PinPod, e.FailPod),
        (e.PinPod,),
        (e.FailPod,),
        (e.EvictPod,),
        (e.FailContainer,),
    )
    return [on_a_pod(*kinds) for kinds in faults]


def _ray_faults(choose: Choose, kind: str) -> list[_Move]:
    moves: list[_Move] = [
        lambda: [e.ForgetJobs()],
        lambda: [e.CutDashboard(lasting=_seconds(choose([30, 90])))],
    ]
    if kind == "RayJob":
        moves += [lambda: [e.FailJob()], lambda: [e.FailSubmitter()], lambda: [e.FailSubmitter()]]
    return [] if kind == "RayCluster" else moves


def _conditions(choose: Choose, kind: str) -> list[Callable[[], e.Event]]:
    """Faults that do nothing until the controller acts."""
    kinds, lasting = _KINDS[kind], _seconds(choose([60, 25]))
    verbs: list[Any] = ["", "create", "delete", "status", "update"]
    return [
        lambda: e.LagCache(kind=choose(kinds), by=_seconds(choose([20, 28, 4])), lasting=lasting),
        lambda: e.LagCache(kind=choose(kinds), by=_seconds(choose([20, 28, 4])), lasting=lasting),
        lambda: e.LagCache(
            kind="Pod", by=_seconds(choose([70, 20] if kind == "RayCluster" else [20])), lasting=lasting
        ),
        lambda: e.RefuseRequests(
            kind=choose(kinds), verb=choose(verbs), code=choose([403, 503, 409]), lasting=lasting
        ),
        lambda: e.LoseReply(kind=choose([*kinds, "Ray"])),
        lambda: e.CrashController(after=choose([1, 2, 3])),
        lambda: e.StallPods(lasting=lasting, heads=choose([False, True])),
        lambda: choose([e.SetQuota(pods=choose([2, 3, 4])), e.RestartController()]),
    ]


def fault_sequence(choose: Choose, root: Json, most: int = MOST_EVENTS) -> list[tuple[timedelta, e.Event]]:
    kind, at = root["kind"], timedelta(0)
    edits, faults = _edits(choose, root), _pod_faults(choose) + _ray_faults(choose, kind)
    timed: list[tuple[timedelta, e.Event]] = []
    for _ in range(choose([1, 2, 2, 3, 3, 4, 5])):
        move = [choose(_conditions(choose, kind))()] if choose([False, True]) else []
        move += choose(choose([edits, faults]))()
        move += choose([[], [], [], [], [], [e.RestartController()], [e.RestoreNodes()]])
        at += _seconds(choose(_GAPS if timed else (*_GAPS, 0, 0, 20, 35)))
        for event in move:
            timed.append((at, event))
            at += _seconds(choose([1, 0, 7, 0.015]))
    return timed[:most]


def history(choose: Choose) -> Scenario:
    builders = [_manifests.ray_cluster, _manifests.ray_job, _manifests.ray_service]
    root = choose([*builders, *builders[:2], builders[0]])(choose)
    schedulers: list[Any] = ["default", "default", "default", "gang"]
    environment = Environment(
        pod_stop=_seconds(choose([2, 2, 45])),
        job_run=_seconds(choose([60, 15, 3, 100])),
        eviction=_seconds(60),
        cache_lag=_seconds(choose([0, 0, 0.02, 2])),
        jitter=choose([0, 0.5]),
        scheduler=choose(schedulers),
        kueue_quota=100 if "annotations" in root["metadata"] else None,
    )
    others = choose([[], [], [_manifests.bystander()]]) if root["kind"] == "RayCluster" else []
    return Scenario(
        objects=[root, *others],
        events=fault_sequence(choose, root),
        environment=environment,
        settings=SETTINGS,
        seed=choose(range(1000)),
    )
