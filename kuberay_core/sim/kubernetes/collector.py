"""The garbage collector."""

from .._kernel.actor import ANY_KIND, Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Task
from ..stored import Tree, dig, ref_of, terminating, uid_of

WHO = "kubernetes"
_BACKGROUND = {"propagationPolicy": "Background"}
_ORPHAN, _FOREGROUND = "orphan", "foregroundDeletion"


def _abandoned(sim: Context, obj: Tree) -> bool:
    """An owner of a kind that is not simulated is taken to exist."""
    owners, objects = obj["metadata"].get("ownerReferences", ()), sim.objects
    return bool(owners) and all(objects.owner_ref(obj, o) and not objects.owner(obj, o) for o in owners)


def _notice(sim: Context, change: Effect) -> None:
    obj = change.latest
    waits = terminating(obj) and {_ORPHAN, _FOREGROUND} & {*obj["metadata"].get("finalizers", ())}
    if waits or (change.after is None and sim.objects.has_dependents(uid_of(obj))):
        sim.later(Collect(change.target, uid_of(obj)))
    if change.before is None or change.after is None:
        for reference in obj["metadata"].get("ownerReferences", ()):
            owner = sim.objects.owner(obj, reference)
            concerned = terminating(owner) if owner else change.after and _abandoned(sim, obj)
            if concerned and (ref := sim.objects.owner_ref(obj, reference)):
                sim.later(Collect(ref, reference.get("uid", "")))


class Collect(Task):
    """Deal with the dependents of an owner that is gone, or that waits for them to be."""

    def run(self, sim: Context) -> None:
        owner = sim.objects.get(self.target, self.detail) if self.detail else None
        finalizers = dig(owner, "metadata", "finalizers", default=())
        for dependent in sim.objects.owned_by(self.detail):
            if _ORPHAN in finalizers:
                rest = [o for o in dependent["metadata"]["ownerReferences"] if o.get("uid") != self.detail]
                sim.patch(WHO, ref_of(dependent), {"metadata": {"ownerReferences": rest or None}})
            elif not terminating(dependent) and (_FOREGROUND in finalizers or _abandoned(sim, dependent)):
                sim.delete(WHO, ref_of(dependent), _BACKGROUND, "its owner is deleted")
        if owner and not sim.objects.has_dependents(self.detail):
            kept = [name for name in finalizers if name not in (_ORPHAN, _FOREGROUND)]
            sim.patch(WHO, self.target, {"metadata": {"finalizers": kept}})


GARBAGE_COLLECTOR: Actor[None] = Actor(
    "garbage collector",
    wakes_on={ANY_KIND: _notice},
)
