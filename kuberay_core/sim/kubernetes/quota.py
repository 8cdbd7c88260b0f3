"""The controller that keeps count of the pods under a ResourceQuota. The server enforces it."""

from ...model import Quantity
from .._kernel.actor import Actor
from .._kernel.admission import QUOTAS, pod_count
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.values import Effect, Task
from ..stored import Tree, finished, ref_of

WHO = "quota"


def _namespace_if_unfinished(pod: Tree) -> tuple[str, ...]:
    return () if finished(pod) else (pod["metadata"]["namespace"],)


_CHARGED = Index("unfinished pods by namespace", "Pod", _namespace_if_unfinished)


def _notice_pod(sim: Context, change: Effect) -> None:
    if change.after is None or finished(change.after):
        for quota in sim.objects.find(QUOTAS, change.target.namespace):
            sim.later(CountQuota(ref_of(quota)))


def _notice_quota(sim: Context, change: Effect) -> None:
    if change.actor != WHO:
        sim.later(CountQuota(change.target))


class CountQuota(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        quota = sim.objects.get(self.target)
        if quota and (hard := pod_count(quota, "spec", "hard")) is not None:
            used = sim.objects.count(_CHARGED, self.target.namespace)
            sim.patch_status(WHO, self.target, {"hard": {"pods": str(hard)}, "used": {"pods": str(used)}})


_PODS = {"pods": Quantity.parse}
QUOTA_CONTROLLER: Actor[None] = Actor(
    "quota controller",
    wakes_on={"Pod": _notice_pod, "ResourceQuota": _notice_quota},
    indexes=[QUOTAS, _CHARGED],
    shapes={"ResourceQuota": {"spec": {"hard": _PODS}, "status": {"hard": _PODS, "used": _PODS}}},
)
