"""A controller as a value: which kind it plans, what it owns and reads, and how it decides."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs

from .._codec.kinds import Kind
from ..model import InputError, PlaceLabels, Problem, Resource, Settings
from .remote import Remote
from .syntax import is_label_key

if TYPE_CHECKING:
    from .draft import Draft

R = TypeVar("R", bound=Resource)


def listed(values: Any, of: Any, expected: str) -> tuple[Any, ...]:
    """A lone value is refused, since text would pass for a list of letters."""
    lone = isinstance(values, str) or not isinstance(values, Iterable)
    found = () if lone else tuple(values)
    if lone or not all(isinstance(value, of) for value in found):
        raise InputError(f"expected a list of {expected}")
    return found


def is_kind(owner: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not isinstance(value, Kind):
        example = 'Kind("example.com/v1", "Pool", "pools", type=Pool)'
        raise InputError(f"{type(owner).__name__}.{field.name}: expected a Kind, such as {example}")


def as_kinds(kinds: Iterable[Kind[Any]]) -> tuple[Kind[Any], ...]:
    return listed(kinds, Kind, "Kind values, as in [POD]")


def _words(words: Iterable[str]) -> tuple[str, ...]:
    return listed(words, str, 'words, as in ["create"]')


@attrs.frozen
class Owns:
    """A kind whose objects a root controls. Fewer `verbs` make for less RBAC, and the others then raise.

    `label` is the key of one that all such objects are created with. If every creator of the kind gives the
    same, a `Loop` keeps only the objects that have it, and those that a `Reads` names.
    """

    kind: Kind[Any] = attrs.field(validator=is_kind)
    verbs: tuple[str, ...] = attrs.field(default=("create", "patch", "delete"), converter=_words)
    label: str = attrs.field(default="", kw_only=True)


def as_owns(owns: Iterable[Owns | Kind[Any]]) -> tuple[Owns, ...]:
    found = listed(owns, Owns | Kind, "Kind values, as in owns=[POD]")
    return tuple(entry if isinstance(entry, Owns) else Owns(entry) for entry in found)


@attrs.frozen
class Permission:
    """RBAC that does not follow from a declaration, such as what a Role that we create grants."""

    group: str
    resource: str
    verbs: tuple[str, ...] = attrs.field(converter=_words)


def as_permissions(permissions: Iterable[Permission]) -> tuple[Permission, ...]:
    return listed(permissions, Permission, "Permission values")


@attrs.frozen
class Reads:
    """A kind that a planner looks up, and which roots a change to one of its objects wakes.

    With `names`, a root is woken by the objects of those names or, with `label`, by those whose label has
    one of those values. Without, every root in the object's namespace is woken, or with `everywhere` all.
    """

    kind: Kind[Any] = attrs.field(validator=is_kind)
    names: Callable[[Any], Iterable[str]] | None = None
    label: str = attrs.field(default="", kw_only=True)
    everywhere: bool = attrs.field(default=False, kw_only=True)

    def named_by(self, root: Resource) -> Iterable[str]:
        names = self.names(root) if self.names else ()
        return (names,) if isinstance(names, str) else names


def as_reads(reads: Iterable[Reads | Kind[Any]]) -> tuple[Reads, ...]:
    found = listed(reads, Reads | Kind, "Kind values, as in reads=[POD]")
    return tuple(entry if isinstance(entry, Reads) else Reads(entry) for entry in found)


def always(_: Settings) -> bool:
    return True


@attrs.frozen
class Controller(Generic[R]):
    """Its functions are module-level, so that it pickles. A root is always woken by what it owns."""

    kind: Kind[R] = attrs.field(validator=is_kind)
    plan: "Callable[[Draft[R]], None]"
    owns: tuple[Owns, ...] = attrs.field(default=(), converter=as_owns, kw_only=True)
    reads: tuple[Reads, ...] = attrs.field(default=(), converter=as_reads, kw_only=True)
    # Kinds whose objects it changes although they are not its own.
    patches: tuple[Kind[Any], ...] = attrs.field(default=(), converter=as_kinds, kw_only=True)
    deletes_roots: bool = attrs.field(default=False, kw_only=True)
    permissions: tuple[Permission, ...] = attrs.field(default=(), converter=as_permissions, kw_only=True)
    finalizer: str = attrs.field(default="", kw_only=True)
    # Finalizers that others add, and that it removes as soon as the root is deleted.
    releases: tuple[str, ...] = attrs.field(default=(), converter=_words, kw_only=True)
    # Set if `plan` itself calls its features' `problems` and `keep_wanted`. Otherwise they run before it.
    runs_features: bool = attrs.field(default=False, kw_only=True)
    # Set if it keeps indexed replicas.
    places: PlaceLabels | None = attrs.field(default=None, kw_only=True)
    remote: Remote[R] | None = attrs.field(default=None, kw_only=True)
    # Why a root is left untouched. At any level but `info`, deleting it still releases the finalizer.
    declines: Callable[[R, Settings], Problem | None] | None = attrs.field(default=None, kw_only=True)
    # What a root holds that is secret, other than `env` values.
    secrets: Callable[[R], Iterable[str]] | None = attrs.field(default=None, kw_only=True)
    # One that is off watches nothing.
    enabled: Callable[[Settings], bool] = attrs.field(default=always, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not callable(self.plan):
            raise InputError("Controller.plan: expected a function that takes a Draft")
        if self.finalizer and not ("/" in self.finalizer and is_label_key(self.finalizer)):
            raise InputError("Controller.finalizer: expected a name with a domain, such as example.com/pool")
