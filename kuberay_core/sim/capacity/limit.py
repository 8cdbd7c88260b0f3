"""Stops a world that would outgrow memory, long before it does. Its state is how many pods are asked for."""

from .._kernel.actor import ANY_KIND, Actor
from .._kernel.context import Context
from .._kernel.values import Effect, MisuseError
from ..ray.lookups import workers_asked_for
from ..stored import Tree, dig, ref_of

MAX_PODS = 50_000
_HARMLESS = 1000  # so many pods cost little, and a quota may keep a world to fewer whatever it asks for


def _asked_for(sim: Context, obj: Tree | None) -> int:
    kind = obj and ref_of(obj).kind
    if obj is None or kind not in sim.rules.operator.by_root or dig(obj, "spec", "suspend"):
        return 0
    if kind == "RayCluster":
        return 1 + workers_asked_for(obj["spec"])
    replicas = dig(obj, "spec", "replicas")
    return max(replicas, 0) if type(replicas) is int else 0


def _notice(sim: Context, change: Effect) -> None:
    if change.target.kind != "Pod":
        if dig(change.before, "spec") is not dig(change.after, "spec"):
            more = _asked_for(sim, change.after) - _asked_for(sim, change.before)
            sim.set_state(POD_LIMIT, sim.state(POD_LIMIT) + more)
    elif change.before is None:
        count, asked = sim.objects.count_of_kind("Pod"), sim.state(POD_LIMIT)
        if count > MAX_PODS:
            raise MisuseError(f"a simulated world holds at most {MAX_PODS:,} pods")
        if count > _HARMLESS and asked > MAX_PODS:
            roots = (root for kind in sim.rules.operator.by_root for root in sim.objects.of_kind(kind))
            largest = max(roots, key=lambda root: _asked_for(sim, root))
            raise MisuseError(
                f"a simulated world holds at most {MAX_PODS:,} pods, and this one asks for {asked:,}; "
                f"{ref_of(largest)} asks for the most"
            )


POD_LIMIT = Actor("pod limit", 0, wakes_on={ANY_KIND: _notice})
