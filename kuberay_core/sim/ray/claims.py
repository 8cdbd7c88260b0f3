"""The claim that holds a head's state. No head starts without it, and it lasts while one mounts it."""

from ...model import Ref
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.routes import Route
from .._kernel.values import Effect, Task
from ..kubernetes import kubelet
from ..stored import Tree, dig, finished, node_of, phase, ref_of, terminating

WHO, CLAIM = "kubernetes", "PersistentVolumeClaim"
_PROTECTION = "kubernetes.io/pvc-protection"


def claims_of(pod: Tree) -> list[Ref]:
    """Other claims are not simulated, so that a manifest need not bring them."""
    return [
        Ref(CLAIM, pod["metadata"]["namespace"], name)
        for volume in pod["spec"].get("volumes", ())
        if volume.get("name") == "gcs-storage" and (name := dig(volume, "persistentVolumeClaim", "claimName"))
    ]


_MOUNTING = Index("pods by the claim that holds their state", "Pod", claims_of)


def _holds(sim: Context, obj: Tree) -> bool:
    return ref_of(obj).kind == "Pod" and not all(map(sim.objects.get, claims_of(obj)))


class Protect(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        if (claim := sim.objects.get(self.target)) is None:
            return
        finalizers = claim["metadata"].get("finalizers", ())
        others = [name for name in finalizers if name != _PROTECTION]
        pods = sim.objects.find(_MOUNTING, self.target)
        if not terminating(claim) and _PROTECTION not in finalizers:
            sim.patch(WHO, self.target, {"metadata": {"finalizers": [*others, _PROTECTION]}})
            sim.patch_status(WHO, self.target, {"phase": "Bound"})
        elif terminating(claim) and all(finished(pod) or not node_of(pod) for pod in pods):
            sim.patch(WHO, self.target, {"metadata": {"finalizers": others}})


def _notice_claim(sim: Context, change: Effect) -> None:
    if change.after and (change.before is None or terminating(change.after)):
        sim.later(Protect(change.target))
    for pod in sim.objects.find(_MOUNTING, change.target) if change.before is None else ():
        if phase(pod) == "Pending":
            kubelet.expect_start(sim, pod)


def _notice_pod(sim: Context, change: Effect) -> None:
    if change.after is None or finished(change.after):
        for ref in claims_of(change.latest):
            sim.later(Protect(ref))


CLAIMS: Actor[None] = Actor(
    "claims",
    wakes_on={CLAIM: _notice_claim, "Pod": _notice_pod},
    indexes=[_MOUNTING],
    shapes={"Pod": {"spec": {"volumes": ({"persistentVolumeClaim": {"claimName": str}},)}}},
    routes=[Route("v1", CLAIM, "persistentvolumeclaims", has_status=True)],
    holds=_holds,
)
