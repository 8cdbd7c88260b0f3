"""Who acts on a change, and when. This is all that ties the parts of the simulator together."""

from collections.abc import Callable

from ..model import Ref
from ..model.ray import keys
from . import _autoscaler, _controller, _happenings, _housekeeping, _kubelet, _ray, _scheduler, _submitters
from ._state import Attempt, Effect, Task
from ._turn import Turn
from .trees import Tree, dig, finished, label, phase, ref_of, terminating, uid_of

JOBS: dict[str, Callable[[Turn, Task], None]] = {
    "reconcile": _controller.reconcile,
    "deliver": _controller.deliver,
    "schedule": _scheduler.schedule,
    "start pod": _kubelet.start,
    "stop pod": _kubelet.stop,
    "evict pod": _kubelet.evict,
    "collect": _housekeeping.collect,
    "count quota": _housekeeping.count_quota,
    "list endpoints": _housekeeping.list_endpoints,
    "start job": _submitters.start_job,
    "follow jobs": _submitters.follow,
    "end job": _ray.finish_job,
    "notice run": _ray.notice_run,
    "start serve": _ray.start_serve,
    "tidy": _autoscaler.tidy,
    "recover": _happenings.recover,
    "apply again": _happenings.apply_again,
}


def perform(turn: Turn, task: Task) -> None:
    turn.cancel(task.job, task.target, task.uid)
    turn.now = max(turn.now, task.due)
    seen = len(turn.effects)
    JOBS[task.job](turn, task)
    react(turn, seen)


def react(turn: Turn, seen: int = 0) -> None:
    """Tell everyone of the changes that have been made since the first `seen` effects."""
    for position, change in enumerate(turn.effects[seen:], seen):
        if change.before is not change.after:
            if position >= turn.listed:
                _controller.observe(turn, change)
            _any_object(turn, change)
            if special := _BY_KIND.get(change.target.kind):
                special(turn, change)


def _any_object(turn: Turn, change: Effect) -> None:
    obj = change.after or change.before
    assert obj is not None
    waits_for_dependents = terminating(obj) and {"orphan", "foregroundDeletion"} & {
        *obj["metadata"].get("finalizers", ())
    }
    if waits_for_dependents or (change.after is None and turn.objects.owned_by(uid_of(obj))):
        turn.later("collect", change.target, uid_of(obj))
    if change.before is None or change.after is None:
        for reference in obj["metadata"].get("ownerReferences", ()):
            owner = turn.objects.owner(obj, reference)
            if terminating(owner) if owner else change.after and _housekeeping.abandoned(turn, obj):
                ref = Ref(reference.get("kind", ""), change.target.namespace, reference.get("name", ""))
                turn.later("collect", ref, reference.get("uid", ""))
    if change.after is None and change.target in turn.reborn:
        turn.later("apply again", change.target)


def _pod(turn: Turn, change: Effect) -> None:
    before, after, pod = change.before, change.after, change.after or change.before
    assert pod is not None
    cluster = Ref("RayCluster", change.target.namespace, label(pod, keys.CLUSTER))
    if after is None:
        for job in ("start pod", "stop pod", "evict pod", "start serve"):
            turn.cancel(job, change.target, uid_of(pod))
        if dig(turn.get(cluster), "spec", "enableInTreeAutoscaling"):
            turn.later("tidy", cluster)
    elif terminating(after):
        if not (before and terminating(before)):
            _kubelet.expect_stop(turn, after)
    elif before is None and not after["spec"].get("nodeName"):
        turn.later("schedule", cluster)
    elif phase(after) == "Pending" and not (before and before["spec"].get("nodeName")):
        _kubelet.expect_start(turn, after)
    if after is None or finished(after):
        _scheduler.reconsider_all(turn)
        for quota in turn.objects.of_kind("ResourceQuota"):
            turn.later("count quota", ref_of(quota))
    if label(pod, keys.NODE_TYPE) == "head":
        _head(turn, change, pod, cluster)
    if label(pod, keys.SERVE):
        for service in turn.objects.of_kind("Service"):
            if _housekeeping.served_cluster(service) == cluster.name:
                turn.later("list endpoints", ref_of(service))


def _head(turn: Turn, change: Effect, head: Tree, cluster: Ref) -> None:
    if change.actor == _controller.ACTOR and change.verb == "delete":  # it had the evidence, and destroyed it
        _ray.make_knowable(turn, head, _submitters.job_id(head["spec"]))
    if change.after and _kubelet.runs_ray(turn, head):
        for pod in turn.objects.pending(cluster.namespace, cluster.name):
            _kubelet.expect_start(turn, pod)
    elif uid_of(head) in turn.heads and not (change.after and _kubelet.on_lost_node(turn, head)):
        turn.heads = turn.heads.remove(uid_of(head))
    _submitters.nudge(turn)


def _cluster(turn: Turn, change: Effect) -> None:
    if change.before and change.after is None:
        if change.target in turn.deselected:
            turn.deselected = turn.deselected.remove(change.target)
        if uid_of(change.before) in turn.admitted:
            turn.admitted = turn.admitted.remove(uid_of(change.before))
    if dig(change.before, "spec") is not dig(change.after, "spec"):
        _scheduler.reconsider_all(turn)
        if turn.environment.scheduler == "gang":
            turn.later("schedule", change.target)


def _ray_job(turn: Turn, change: Effect) -> None:
    was, now = (dig(job, "status", "jobDeploymentStatus") for job in (change.before, change.after))
    if change.after and now == "Initializing" and was != now:
        turn.attempts = turn.attempts.insert(uid_of(change.after), Attempt())


def _service(turn: Turn, change: Effect) -> None:
    was, now = map(_housekeeping.served_cluster, (change.before, change.after))
    if now:
        turn.later("list endpoints", change.target)
    if was not in ("", now):
        turn.deselected = turn.deselected.insert(Ref("RayCluster", change.target.namespace, was), turn.now)
    if change.before is None:
        _submitters.nudge(turn)


def _job(turn: Turn, change: Effect) -> None:
    if change.before is None and change.after and not change.after.get("status"):
        turn.later("start job", change.target, uid_of(change.after), turn.environment.pod_start)


def _quota(turn: Turn, change: Effect) -> None:
    if change.actor != "quota":
        turn.later("count quota", change.target)


_BY_KIND: dict[str, Callable[[Turn, Effect], None]] = {
    "Pod": _pod,
    "RayCluster": _cluster,
    "RayJob": _ray_job,
    "Service": _service,
    "Job": _job,
    "ResourceQuota": _quota,
}
