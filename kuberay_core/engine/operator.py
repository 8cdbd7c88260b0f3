"""An operator as a value. Its kinds, watches and wake-ups all follow from its controllers and features."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs

from .._codec.kinds import Kind
from .._codec.spelling import suggestion
from ..model import InputError, PlaceLabels, Settings
from ..model._frozen import Json
from .controller import Controller, Reads, listed
from .feature import Feature, Features
from .permissions import rules_for
from .remote import Remote

_NO_FEATURES = Features(())


def _derived() -> Any:
    return attrs.field(init=False, eq=False, repr=False)


def _as_controllers(parts: Iterable[Controller[Any]]) -> tuple[Controller[Any], ...]:
    return listed(parts, Controller, "Controller values, as in Operator([controller])")


def _as_features(parts: Iterable[Feature[Any]]) -> tuple[Feature[Any], ...]:
    return listed(parts, Feature, "Feature values")


@attrs.frozen(cache_hash=True, repr=False)
class Operator:
    controllers: tuple[Controller[Any], ...] = attrs.field(converter=_as_controllers)
    features: tuple[Feature[Any], ...] = attrs.field(default=(), converter=_as_features)

    # All by a kind's key, but `by_name`.
    kinds: Mapping[str, Kind[Any]] = _derived()
    by_name: Mapping[str, tuple[Kind[Any], ...]] = _derived()
    by_root: Mapping[str, Controller[Any]] = _derived()
    remotes: Mapping[str, Remote[Any]] = _derived()  # of the root kinds that ask questions
    reads: Mapping[str, tuple[Reads, ...]] = _derived()  # of a root kind's controller and features
    writes: Mapping[str, frozenset[tuple[str, str]]] = _derived()  # the verbs and kinds of a root's planner
    indexed: Mapping[str, tuple[str, ...]] = _derived()  # the labels by which its objects are found
    optional: frozenset[str] = _derived()  # the kinds that only features declare, which a server may lack
    places: tuple[PlaceLabels, ...] = _derived()
    keys: Mapping[str, Mapping[object, str]] = _derived()  # what each root kind's planner may look up
    _features: Mapping[str, Features] = _derived()

    def __attrs_post_init__(self) -> None:
        if not self.controllers:
            raise InputError("controllers: expected a list of Controller values")
        by_root = {controller.kind.key: controller for controller in self.controllers}
        if len(by_root) < len(self.controllers):
            raise InputError("controllers: two of them plan one kind; keep one, or make the other a Feature")
        for feature in self.features:
            if feature.of.key not in by_root:
                raise InputError(f"feature {feature.name}: no controller plans {feature.of.name}; add one")
        parts: dict[str, list[Controller[Any] | Feature[Any]]] = {
            key: [c, *(f for f in self.features if f.of.key == key)] for key, c in by_root.items()
        }
        declared = {key: [kind for part in parts[key] for kind in _kinds_of(part)] for key in by_root}
        kinds = _merged(kind for some in declared.values() for kind in some)
        reads = {key: tuple(entry for part in parts[key] for entry in part.reads) for key in by_root}
        labelled = [entry for some in reads.values() for entry in some if entry.label]
        derived = {
            "kinds": kinds,
            "by_name": {
                kind.name: tuple(other for other in kinds.values() if other.name == kind.name)
                for kind in kinds.values()
            },
            "by_root": by_root,
            "remotes": {key: controller.remote for key, controller in by_root.items() if controller.remote},
            "reads": reads,
            "writes": {key: frozenset(w for part in parts[key] for w in _writes(part)) for key in by_root},
            "indexed": {
                key: tuple(sorted({r.label for r in labelled if r.kind.key == key})) for key in kinds
            },
            "optional": frozenset(kinds).difference(k.key for c in self.controllers for k in _kinds_of(c)),
            "places": tuple(dict.fromkeys(c.places for c in self.controllers if c.places)),
            "_features": {
                key: Features(tuple(f for f in self.features if f.of.key == key)) for key in by_root
            },
            "keys": {"": _keys(kinds.values()), **{key: _keys(some) for key, some in declared.items()}},
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<Operator of {', '.join(controller.kind.name for controller in self.controllers)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Operator, (self.controllers, self.features)

    def extended(self, *parts: Controller[Any] | Feature[Any]) -> "Operator":
        """This operator with more controllers or features."""
        features = [part for part in parts if isinstance(part, Feature)]
        controllers = [part for part in parts if not isinstance(part, Feature)]
        return Operator([*self.controllers, *controllers], [*self.features, *features])

    def features_of(self, root_kind: str) -> Features:
        return self._features.get(root_kind, _NO_FEATURES)

    def finalizers_of(self, root_kind: str) -> list[str]:
        """Its controller's and its features'."""
        theirs = [
            feature.clean_up.finalizer for feature in self.features_of(root_kind).all if feature.clean_up
        ]
        controller = self.by_root[root_kind]
        return [name for name in (controller.finalizer, *controller.releases, *theirs) if name]

    def kind(self, name: str) -> Kind[Any]:
        """By its key, or by its bare name if no other kind has that."""
        found = (self.kinds[name],) if name in self.kinds else self.by_name.get(name, ())
        if len(found) == 1:
            return found[0]
        words = {**{kind.plural: key for key, kind in self.kinds.items()}, **{key: key for key in self.kinds}}
        meant = suggestion(str(name), list(words))
        hint = f"did you mean {words[meant]}?" if meant else f"use one of {', '.join(self.kinds)}"
        raise InputError(f"{name} is not a kind of this operator; {hint}")

    def key_of(self, kind: type | Kind[Any], reader: str = "") -> str:
        """Raises unless the kind is declared, and if `reader` is a root kind, by its controller."""
        known = self.keys[reader]
        key = known.get(kind if isinstance(kind, type) else kind.key)
        if key is None:
            name = kind.__name__ if isinstance(kind, type) else kind.name
            who = f"the controller of {self.kinds[reader].name}" if reader else "the operator"
            raise InputError(f"{who} does not watch {name}; add its Kind to a controller's `reads` or `owns`")
        return key

    def watched(self, settings: Settings, *, features: bool = True) -> list[Kind[Any]]:
        """The kinds that the controllers and features which are switched on need."""
        parts = [part for part in self._enabled(settings) if features or isinstance(part, Controller)]
        needed = {kind.key for part in parts for kind in _kinds_of(part)}
        return [kind for key, kind in self.kinds.items() if key in needed]

    def needed_by(self, root_kind: str) -> frozenset[str]:
        """The kinds that a root's controller declares, without its features'."""
        return frozenset([kind.key for kind in _kinds_of(self.by_root[root_kind])])

    def sparse(self, settings: Settings) -> dict[str, str]:
        """By kind, the label of its own objects, if it needs only those and some that roots name."""
        parts, labels = self._enabled(settings), dict[str, set[str]]()
        for part in parts:
            for owns in part.owns:
                if "create" in owns.verbs:
                    labels.setdefault(owns.kind.key, set()).add(owns.label)
            for reads in part.reads:
                if reads.label or reads.everywhere or not reads.names:
                    labels.setdefault(reads.kind.key, set()).add(reads.label if reads.names else "")
            for kind in (part.kind, *part.patches) if isinstance(part, Controller) else ():
                labels.setdefault(kind.key, set()).add("")
        ours = {owns.kind.key: owns.label for part in parts for owns in part.owns if owns.label}
        return {key: label for key, label in ours.items() if labels.get(key) == {label}}

    def rules(self, settings: Settings | None = None) -> list[Json]:
        """The least RBAC that it needs under these settings, as the `rules` of a Role or ClusterRole."""
        return rules_for(self._enabled(settings or Settings()))

    def _enabled(self, settings: Settings) -> list[Controller[Any] | Feature[Any]]:
        controllers = {c.kind.key: c for c in self.controllers if c.enabled(settings)}
        features = [f for f in self.features if f.of.key in controllers and f.enabled(settings)]
        return [*controllers.values(), *features]


def _writes(part: Controller[Any] | Feature[Any]) -> Iterator[tuple[str, str]]:
    yield from ((verb, owns.kind.key) for owns in part.owns for verb in owns.verbs)
    if isinstance(part, Controller):
        yield from (("patch", kind.key) for kind in (part.kind, *part.patches))
        yield from [("delete", part.kind.key)] * part.deletes_roots


def _kinds_of(part: Controller[Any] | Feature[Any]) -> Iterator[Kind[Any]]:
    yield from (owns.kind for owns in part.owns)
    yield from (reads.kind for reads in part.reads)
    if isinstance(part, Controller):
        yield from (*part.patches, part.kind)


def _merged(kinds: Iterable[Kind[Any]]) -> dict[str, Kind[Any]]:
    """One kind for each key. A kind has one watch, so views of it that differ give way to the whole."""
    found: dict[str, Kind[Any]] = {}
    by_identity: dict[tuple[str, str], str] = {}
    for kind in kinds:
        first = found.setdefault(kind.key, kind)
        other_key = by_identity.setdefault((kind.group, kind.name), kind.key) != kind.key
        if other_key or (first is not kind and first.whole != kind.whole):
            raise InputError(f"two different kinds are both {kind.key}; declare it once, and share that Kind")
        if first != kind:
            found[kind.key] = kind.whole
    return found


def _keys(kinds: Iterable[Kind[Any]]) -> dict[object, str]:
    """A kind is named by its key, or by its class if no other kind has that class."""
    by_class: dict[type, set[str]] = {}
    for kind in kinds:
        by_class.setdefault(kind.type, set()).add(kind.key)
    found: dict[object, str] = {key: key for keys in by_class.values() for key in keys}
    return found | {cls: min(keys) for cls, keys in by_class.items() if len(keys) == 1}
