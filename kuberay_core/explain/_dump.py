"""What a user hands over: a snapshot for the planners, and beside it what only an explanation reads."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import attrs

from .._codec.fields import Fields
from .._codec.kinds import Kind, api_group, near_miss
from .._codec.kubernetes import CERTIFICATE
from .._codec.lists import unpacked
from .._codec.objects import read_object
from ..engine.operator import Operator
from ..engine.redaction import secrets_in, secrets_of, without_secrets
from ..engine.wording import counted
from ..model import Pod, Ref, Report, Resource, Settings
from ..ray.defaults import load
from ._implied import issued_secrets, uses_routes
from ._loose import at, items, ref_of, text
from ._trimmed import is_applied, rejoined

EVIDENCE = {
    ("", "Event"): "Event",
    ("events.k8s.io", "Event"): "Event",
    ("", "Node"): "Node",
    ("", "ResourceQuota"): "ResourceQuota",
    ("kueue.x-k8s.io", "Workload"): "Workload",
}
_LONGEST_QUOTE = 1000
Entry = tuple[int, Kind[Any] | None, Fields]  # an object's position in the input, and its kind


def kubectl(namespace: str, *words: str) -> str:
    return shlex.join(["kubectl", *(("-n", namespace) if namespace else ()), *words])


def see(namespace: str, kind: str, name: str) -> str:
    return f"see: {kubectl(namespace, 'describe', kind.lower(), name)}"


def note(root: Resource, code: str, message: str, *details: str, remedy: str = "") -> Report:
    return Report(root=root.ref, level="info", code=code, message=message, details=details, remedy=remedy)


def warning(root: Resource, code: str, message: str, *details: str, remedy: str = "") -> Report:
    return Report(root=root.ref, level="warning", code=code, message=message, details=details, remedy=remedy)


def dumps(
    objects: Iterable[Fields], now: datetime, settings: Settings | None, operator: Operator
) -> list["Dump"]:
    """The input as one dump, and one more for each further manifest of a name, as two overlays give."""
    given = [objects] if isinstance(objects, Mapping) else list(objects)
    paged = any(at(one, "metadata", "continue") for one in given)
    every = [(n, kind, obj) for n, one in enumerate(given) for kind, obj in unpacked([one], operator.by_name)]
    roots = [(ref_of(kind.key, obj), obj) for _, kind, obj in every if kind and kind.key in operator.by_root]
    first = {ref: obj for ref, obj in roots if is_applied(obj)}
    others = {id(obj) for ref, obj in roots if not is_applied(obj) and first.setdefault(ref, obj) != obj}
    entries = [entry for entry in every if id(entry[2]) not in others]
    rivals = [entry for entry in every if id(entry[2]) in others]
    return [Dump(some, now, settings, operator, paged) for some in (entries, *([one] for one in rivals))]


class Dump:
    def __init__(
        self, entries: list[Entry], now: datetime, settings: Settings | None, operator: Operator, paged: bool
    ) -> None:
        self.now, self.operator, self.paged = now, operator, paged
        self.kinds: set[str] = set()  # those of which it has any object
        self.evidence: dict[str, list[Fields]] = defaultdict(list)
        self._unrelated: list[Fields] = []
        self._known: list[tuple[int, Kind[Any], Fields]] = []
        for (position, kind, _), obj in zip(entries, rejoined([obj for _, _, obj in entries]), strict=True):
            if name := EVIDENCE.get((api_group(text(obj, "apiVersion")), obj["kind"])):
                self.evidence[name].append(obj)
                self.kinds.add(name)
            if kind:
                self._known.append((position, kind, obj))
                self.kinds.add(kind.key)
            elif not name:
                self._unrelated.append(obj)
        if CERTIFICATE.key in self.kinds and "Secret" in operator.kinds.keys() - self.kinds:
            self._known += [
                (position, operator.kinds["Secret"], secret)
                for position, kind, obj in self._known
                if kind.key == CERTIFICATE.key
                for secret in issued_secrets(obj)
            ]
        known = [obj for _, _, obj in self._known]
        self.snapshot = load(known, now=now, settings=settings, operator=operator)
        self.objects = self.snapshot.objects
        if uses_routes(known):
            self.assume(openshift=True)

    def assume(self, **settings: Any) -> None:
        """Take these of the operator's settings to be as the objects show."""
        self.snapshot = attrs.evolve(self.snapshot, settings=attrs.evolve(self.snapshot.settings, **settings))

    @cached_property
    def named_kinds(self) -> list[Kind[Any]]:
        """Those that are switched on, and of which a root names an object, as its spec asks for a feature."""
        named = {
            reads.kind.key
            for root in self.roots_by_uid.values()
            for reads in self.operator.reads.get(root.kind, ())
            if reads.names and any(reads.names(root))
        }
        return [kind for kind in self.operator.watched(self.snapshot.settings) if kind.key in named]

    @cached_property
    def _sources(self) -> dict[Ref, tuple[int, Fields]]:
        """The copy of each object that the snapshot holds."""
        found: dict[Ref, tuple[int, Fields]] = {}
        for position, kind, obj in self._known:
            ref = ref_of(kind.key, obj, kind.namespaced)
            if not (ref.name and (held := self.objects.peek(ref))):
                ref = read_object(obj, kind).ref
            elif ref in found and getattr(held, "resource_version", "") != text(
                obj, "metadata", "resourceVersion"
            ):
                continue
            found[ref] = position, obj
        return found

    def position(self, ref: Ref) -> int:
        return self._sources[ref][0]

    def fields(self, ref: Ref) -> Fields:
        """An object whole, as it was given."""
        return self._sources[ref][1]

    @cached_property
    def _pods_by_owner(self) -> dict[str, list[Pod]]:
        found = defaultdict(list)
        for pod in self.objects.of_kind(Pod.kind):
            if isinstance(pod, Pod):
                found[pod.owner_uid].append(pod)
        return found

    def pods_of(self, owner: Resource) -> list[Pod]:
        """By name, and whether or not the operator watches them."""
        return self._pods_by_owner.get(owner.uid, [])

    @cached_property
    def _by_owner(self) -> dict[object, list[Ref]]:
        """By its owner's UID or, for a pod that has none, by the cluster that its label names."""
        found = defaultdict(list)
        for ref in self.objects.refs():
            obj = self.objects.peek(ref)
            adopter = isinstance(obj, Pod) and Ref(
                "RayCluster", ref.namespace, obj.labels.get(Pod.CLUSTER_LABEL, "")
            )
            found[getattr(obj, "owner_uid", "") or adopter].append(ref)
        return found

    def family(self, root: Ref) -> list[Ref]:
        """A root and all that it owns at any depth."""
        found = [root] if self.objects.peek(root) else []
        seen = set(found)
        for ref in found:
            uid = getattr(self.objects.peek(ref), "uid", None)
            more = [*self._by_owner.get(uid, ()), *self._by_owner.get(ref, ())]
            found += [one for one in more if one not in seen]
            seen.update(more)
        return found

    @cached_property
    def namespaces(self) -> dict[tuple[str, str], set[str]]:
        """Where there is a root of each kind and name."""
        found = defaultdict(set)
        for ref in self.snapshot.roots:
            found[ref.kind, ref.name].add(ref.namespace)
        return found

    @cached_property
    def roots_by_uid(self) -> dict[str, Resource]:
        return {root.uid: root for root in self.objects.root_objects() if isinstance(root, Resource)}

    @cached_property
    def nodes(self) -> dict[str, Fields]:
        return {text(node, "metadata", "name"): node for node in self.evidence["Node"]}

    @cached_property
    def quotas(self) -> dict[str, list[Fields]]:
        """By namespace."""
        found = defaultdict(list)
        for quota in self.evidence["ResourceQuota"]:
            found[ref_of("", quota).namespace].append(quota)
        return found

    @cached_property
    def _about(self) -> dict[tuple[str, Ref], list[tuple[str, Fields]]]:
        """Warning Events and Workloads by the object that they concern, each with that object's UID."""
        found = defaultdict(list)
        for kind in ("Event", "Workload"):
            for obj in self.evidence[kind]:
                if kind == "Workload":
                    subjects = items(obj, "metadata", "ownerReferences")
                elif obj.get("type") == "Warning":
                    subjects = [obj.get("involvedObject") or obj.get("regarding")]
                else:
                    continue
                for subject in subjects:
                    namespace = text(subject, "namespace") or ref_of(kind, obj).namespace
                    ref = Ref(text(subject, "kind"), namespace, text(subject, "name"))
                    found[kind, ref].append((text(subject, "uid"), obj))
        return found

    def about(self, kind: str, obj: Pod | Resource) -> list[Fields]:
        """The Warning Events or the Workloads of an object, and not those of an earlier one of its name."""
        ref = obj.ref._replace(kind=self.operator.kinds[obj.kind].name)
        found = self._about.get((kind, ref), [])
        uid = found and text(self.fields(obj.ref), "metadata", "uid")
        return [one for subject, one in found if not (uid and subject) or subject == uid]

    def quote(self, root: Resource, words: str, pod: Pod | None = None) -> str:
        """Another program's words, on one line and with no secret in them."""
        secrets = secrets_of(self.snapshot, root)
        injected = secrets_in(self.fields(pod.ref).get("spec")) if pod else ()
        line = " ".join(without_secrets(words, secrets, injected).split())
        return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}..."

    def notes(self) -> Iterator[str]:
        """What was given and is of no use."""
        roots = [controller.kind for controller in self.operator.controllers]
        if not self.snapshot.roots:
            *names, last = (kind.name for kind in roots)
            yield f"The input holds no {' or '.join(filter(None, (', '.join(names), last)))}."
        if counts := Counter(str(obj["kind"]) for obj in self._unrelated):
            kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
            yield f"Ignored {counted(counts.total(), 'unrelated object')}: {kinds}."
        yield from sorted(filter(None, {near_miss(obj, roots) for obj in self._unrelated}))
