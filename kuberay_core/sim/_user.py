"""The user, and others who edit or delete objects of any kind."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap

from .._codec.lists import unpacked
from .._codec.merge import replacement
from .._codec.metadata import read_name, read_namespace
from .._codec.scalars import ShapeError, document
from ..model import InputError, Object, Ref
from . import events
from ._connection import RAY
from ._kernel.actor import ANY_KIND, Actor
from ._kernel.admission import problem_with
from ._kernel.context import Context
from ._kernel.routes import Route
from ._kernel.rules import Wiring
from ._kernel.shapes import misshapen
from ._kernel.values import Effect, Task
from .kubernetes.kubelet import POD_FAULTS, strike
from .stored import EMPTY, Tree, dig, label, merged, name_of, owner_of, ref_of, terminating, uid_of

WHO = "user"
_ENVELOPE = ("apiVersion", "kind", "metadata", "status")


class UserState(NamedTuple):
    undisturbed: bool = True  # it began from manifests alone, and no edit or fault has happened
    to_recreate: "HashTrieMap[Ref, Tree]" = HashTrieMap()  # manifests that wait for their name to be free


def manifests(
    objects: Iterable[Mapping[str, Any]], wiring: Wiring, path: str = "objects"
) -> Iterator[tuple[Route, Ref, Mapping[str, Any]]]:
    """The objects of the kinds that the server has. One that it would refuse raises `InputError`."""
    for _, fields in unpacked(objects, {}, path):
        if route := wiring.routes.of(fields):
            name = dig(dict(fields), "metadata", "name")
            what = f"{route.name} {name}" if isinstance(name, str) else route.name
            try:
                document(fields)
                metadata = fields.get("metadata") or EMPTY
                if problem := misshapen({"metadata": metadata}, wiring.checks[route.key]):
                    raise ShapeError(problem)
                ref = Ref(
                    route.key, read_namespace(metadata) if route.namespaced else "", read_name(metadata)
                )
            except InputError as error:
                raise InputError(f"{what}: {error}") from None
            if problem := problem_with(wiring, route.key, fields):
                raise InputError(f"{ref}: {problem}")
            yield route, ref, fields


def check_event(event: events.Event, wiring: Wiring, path: str = "") -> None:
    """What can be told of an event only once the kinds are known."""
    if isinstance(event, events.Apply):
        manifest = event.manifest.thaw()
        if "items" in manifest or not list(manifests([manifest], wiring, f"{path}manifest")):
            raise InputError(f"{path}manifest: expected one object of a kind that the simulator keeps")
    of_a_kind = events.LagCache, events.RefuseRequests, events.LoseReply, events.DeleteOwned, events.OnWatch
    named = isinstance(event, of_a_kind) and event.kind
    if named and not (named == RAY and isinstance(event, events.LoseReply)):
        try:
            wiring.routes.named(named)
        except InputError as error:
            raise InputError(f"{path}kind: {error}") from None


def chosen_root(sim: Context, event: events.OnResource) -> Tree | None:
    """An operator's later kinds are built on its earlier ones, so they come first."""
    roots = (root for kind in reversed([*sim.rules.operator.by_root]) for root in sim.objects.of_kind(kind))
    return next((r for r in roots if (name_of(r) == event.name if event.name else not owner_of(r))), None)


def named_pod(sim: Context, name: str) -> Tree | None:
    return next((pod for pod in sim.objects.of_kind("Pod") if name_of(pod) == name), None)


def number(pod: Tree, key: str) -> int:
    value = label(pod, key)
    return int(value) if value.isdecimal() and len(value) < 19 else 0


def apply(sim: Context, ref: Ref, manifest: Mapping[str, Any]) -> None:
    if existing := sim.objects.get(ref):
        was, now = ({key: obj[key] for key in obj if key not in _ENVELOPE} for obj in (existing, manifest))
        sim.patch(WHO, ref, {**replacement(was, now), "metadata": manifest.get("metadata") or EMPTY})
    else:
        sim.create(WHO, ref, manifest)


def _apply(sim: Context, event: events.Apply) -> bool:
    for _, ref, manifest in manifests([event.manifest.thaw()], sim.rules.wiring):
        apply(sim, ref, manifest)
    return True


def _on_root(sim: Context, event: events.OnResource) -> bool:
    root = chosen_root(sim, event)
    if root is None:
        return False
    ref = ref_of(root)
    match event:
        case events.Edit():
            sim.patch(WHO, ref, event.patch.thaw())
        case events.Suspend() | events.Resume():
            sim.patch(WHO, ref, {"spec": {"suspend": isinstance(event, events.Suspend) or None}})
        case events.Scale(group="") if _has_replicas(sim, root):
            sim.patch(WHO, ref, {"spec": {"replicas": event.replicas}})
        case events.Remove(cluster=False):
            sim.delete(WHO, ref)
        case events.DeleteOwned() if victim := _descendant(sim, root, event.kind):
            sim.delete(WHO, ref_of(victim))
        case events.Recreate():
            kept = {key: root["metadata"].get(key) for key in ("name", "namespace", "labels", "annotations")}
            state, manifest = sim.state(USER), merged(None, {**root, "metadata": kept, "status": None})
            sim.set_state(USER, state._replace(to_recreate=state.to_recreate.insert(ref, manifest)))
            sim.delete(WHO, ref)
        case _:
            return False
    return True


def _descendant(sim: Context, root: Tree, kind: str) -> Tree | None:
    key, family = sim.rules.wiring.routes.named(kind).key, [root]
    for member in family:
        family += [obj for obj in sim.objects.owned_by(uid_of(member)) if obj not in family[:1]]
    return next((obj for obj in family[1:] if ref_of(obj).kind == key and not terminating(obj)), None)


def _has_replicas(sim: Context, root: Tree) -> bool:
    cls: Any = sim.rules.operator.kinds[ref_of(root).kind].type
    spec = getattr(attrs.fields_dict(cls).get("spec"), "type", None)
    declared = isinstance(spec, type) and attrs.has(spec) and "replicas" in attrs.fields_dict(spec)
    return cls is Object or declared or dig(root, "spec", "replicas") is not None


def _on_pod(sim: Context, event: events.OnPod) -> bool:
    pod = named_pod(sim, event.pod) if event.pod else _owned_pod(sim, event)
    return pod is not None and strike(sim, event, pod)


def _owned_pod(sim: Context, event: events.OnPod) -> Tree | None:
    root = chosen_root(sim, event)
    if root is None:
        return None
    owned = sim.objects.owned_by(uid_of(root))
    live = [obj for obj in owned if ref_of(obj).kind == "Pod" and not terminating(obj)]
    places = sim.rules.operator.by_root[ref_of(root).kind].places
    if places is None:
        return next(iter(live[event.index or 0 :]), None) if not event.group else None
    fitting = [
        pod
        for pod in live
        if label(pod, places.index) and event.index in (None, number(pod, places.index))
        if event.group in ("", label(pod, places.group))
    ]
    return min(fitting, key=lambda pod: (number(pod, places.index), number(pod, places.host)), default=None)


def _set_quota(sim: Context, event: events.SetQuota) -> bool:
    ref = Ref("ResourceQuota", event.namespace, "pods")
    if event.pods is None:
        return sim.delete(WHO, ref)[0] != 404
    apply(sim, ref, {"spec": {"hard": {"pods": str(event.pods)}}})
    return True


def _heal(sim: Context, _: events.Heal) -> bool:
    sim.end_faults()
    for quota in sim.objects.of_kind("ResourceQuota"):
        sim.delete(WHO, ref_of(quota))
    return True


def _notice_removal(sim: Context, change: Effect) -> None:
    if change.after is None and change.target in sim.state(USER).to_recreate:
        sim.later(ApplyAgain(change.target))


class ApplyAgain(Task):
    def run(self, sim: Context) -> None:
        state = sim.state(USER)
        sim.set_state(USER, state._replace(to_recreate=state.to_recreate.remove(self.target)))
        apply(sim, self.target, state.to_recreate[self.target])


_ON_ROOT = (
    events.Edit,
    events.Suspend,
    events.Resume,
    events.Scale,
    events.Remove,
    events.Recreate,
    events.DeleteOwned,
)
USER = Actor(
    "user",
    UserState(),
    wakes_on={ANY_KIND: _notice_removal},
    handles={
        **dict.fromkeys(_ON_ROOT, _on_root),
        **dict.fromkeys(POD_FAULTS, _on_pod),
        events.Apply: _apply,
        events.SetQuota: _set_quota,
        events.Heal: _heal,
    },
)
