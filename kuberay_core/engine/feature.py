"""A feature as a value: what is added to a controller's roots when their specs ask for it."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import attrs

from .._codec.kinds import Kind
from ..model import FrozenMap, InputError, Problem, Resource, Settings, Snapshot
from ..model._frozen import Json
from ..model._memo import cached_on
from .controller import Owns, Permission, Reads, always, as_owns, as_permissions, as_reads

if TYPE_CHECKING:
    from .draft import Draft

R = TypeVar("R", bound=Resource)


class Need(NamedTuple):
    """What the root's new pods and objects wait for. With a `group`, only that group's pods do."""

    steps: tuple[str, ...] = ()  # of this pass, as `Draft.keep` returns them
    met: bool = True  # if not, none of them is created
    group: str = ""


@attrs.frozen(kw_only=True, eq=False)
class NewPod:
    """The last edit of each pod that any controller creates. The pods of a group share one manifest."""

    snapshot: Snapshot
    root: Resource
    group: str
    manifest: Json = attrs.field(repr=False)


@attrs.frozen
class CleanUp(Generic[R]):
    """Work that a root's deletion waits for."""

    finalizer: str
    # Called while a deleted root has the finalizer. Returns why it may go, or None while it may not.
    run: "Callable[[Draft[R]], str | None]"
    enabled: Callable[[Settings], bool] = attrs.field(default=always, kw_only=True)
    # Whether a root needs the finalizer yet. By default every one does.
    needed: "Callable[[Draft[R]], bool] | None" = attrs.field(default=None, kw_only=True)


def _as_edits(edits: Mapping[type, Callable[[Any], None]]) -> FrozenMap[type, Callable[[Any], None]]:
    if not isinstance(edits, Mapping) or not all(isinstance(hook, type) for hook in edits):
        raise InputError("edits: expected a function for each class, as in edits={NewPod: add_volume}")
    return FrozenMap(edits)


@attrs.frozen(kw_only=True)
class Feature(Generic[R]):
    """Its functions are module-level, so that it pickles."""

    name: str
    of: Kind[R]  # the kind of root that it belongs to
    owns: tuple[Owns, ...] = attrs.field(default=(), converter=as_owns)
    permissions: tuple[Permission, ...] = attrs.field(default=(), converter=as_permissions)
    reads: tuple[Reads, ...] = attrs.field(default=(), converter=as_reads)
    enabled: Callable[[Settings], bool] = always  # one that is off watches nothing, and applies to no root
    applies: Callable[[R], bool] | None = None  # by default, to every root

    # Judges every root, since a spec can be wrong for half asking for the feature.
    validate: Callable[[R], Iterable[Problem]] | None = None
    wanted: "Callable[[Draft[R]], Iterable[Need] | None] | None" = None
    # A controller hands out what it is building as a value, and the function for that class changes it.
    edits: FrozenMap[type, Callable[[Any], None]] = attrs.field(default=FrozenMap(), converter=_as_edits)
    clean_up: CleanUp[R] | None = None


@attrs.frozen(eq=False)
class Features:
    """The features of one root kind, which run in the order in which they were given."""

    all: tuple[Feature[Any], ...]
    _validators: tuple[Callable[[Any], Iterable[Problem]], ...] = attrs.field(init=False)
    edit_pods: tuple[Feature[Any], ...] = attrs.field(init=False)

    @edit_pods.default
    def _those_that_edit_pods(self) -> tuple[Feature[Any], ...]:
        return tuple(feature for feature in self.all if NewPod in feature.edits)

    @_validators.default
    def _given_validators(self) -> tuple[Callable[[Any], Iterable[Problem]], ...]:
        return tuple(feature.validate for feature in self.all if feature.validate)

    def applying(self, root: Resource, settings: Settings) -> list[Feature[Any]]:
        return [f for f in _switched_on(settings, self) if f.applies is None or f.applies(root)]

    def problems(self, root: Resource) -> list[Problem]:
        """One at level `invalid` stops the root."""
        return [problem for validate in self._validators for problem in validate(root)]

    def keep_wanted(self, draft: "Draft[Any]") -> list[Need]:
        """Hold their finalizers, before anything is created, and keep their objects."""
        features = self.applying(draft.root, draft.settings)
        for feature in features:
            work = feature.clean_up
            if work and work.enabled(draft.settings) and (work.needed is None or work.needed(draft)):
                draft.hold_finalizer(f"so that {feature.name} is cleaned up", work.finalizer)
        return [need for feature in features if feature.wanted for need in feature.wanted(draft) or ()]

    def edit(self, value: object, root: Resource, settings: Settings) -> None:
        for feature in self.applying(root, settings):
            if edit := feature.edits.get(type(value)):
                edit(value)

    def clean_up(self, draft: "Draft[Any]") -> None:
        """Goes by the finalizer alone: a feature that was turned off may have left something."""
        for feature in self.all:
            if (work := feature.clean_up) and work.finalizer in draft.root.meta.finalizers:
                on = feature.enabled(draft.settings) and work.enabled(draft.settings)
                if reason := work.run(draft) if on else f"the clean-up of {feature.name} is turned off":
                    draft.drop_finalizers(reason, work.finalizer)


@cached_on
def _switched_on(settings: Settings, features: Features) -> tuple[Feature[Any], ...]:
    return tuple(feature for feature in features.all if feature.enabled(settings))
