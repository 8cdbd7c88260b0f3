"""The values that pass between a world and its actors."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import attrs

from ...model import Document, InputError, Ref
from ...model._evolve import maker
from ..stored import Tree, dig
from .supply import NodePool, Queue
from .typed import as_mapping, check_fields, refuse

if TYPE_CHECKING:
    from .context import Context

NOWHERE = Ref("", "", "")


class MisuseError(InputError):
    """A world was asked for what it cannot do. A checker must not blame this on the planner's logic."""


def _job_template(given: Document | Mapping[str, Any] | None) -> Document | None:
    template = None if given is None else as_mapping(given, "job_template")
    groups = template and dig(template.thaw(), "spec", "rayClusterSpec", "workerGroupSpecs")
    if template and not (isinstance(groups, list) and groups and isinstance(groups[0], dict)):
        refuse("jobTemplate", "expected a RayJob whose spec.rayClusterSpec has a worker group")
    return template


@attrs.frozen(kw_only=True)
class Environment:
    """How the simulated platform behaves when nothing is wrong."""

    pod_start: timedelta = timedelta(seconds=5)  # for a worker, counted from when its head runs
    pod_stop: timedelta = timedelta(seconds=2)  # cut short by the pod's grace period
    job_run: timedelta = timedelta(seconds=60)
    serve_start: timedelta = timedelta(seconds=10)
    certificate_issue: timedelta = timedelta(seconds=3)  # by cert-manager, each time
    gateway_apply: timedelta = timedelta(seconds=2)  # from a route's edit until requests follow it
    eviction: timedelta = timedelta(seconds=300)  # from losing a node to the deletion of its pods
    cache_lag: timedelta = timedelta(0)
    reaction: timedelta = timedelta(milliseconds=10)  # of any controller to a change that it sees
    plans_together: bool = False  # the planner is given every root, though a pass acts for one
    jitter: float = 0  # the share by which the seed varies the first four, from 0 to 1
    scheduler: Literal["default", "gang", "external"] = "default"
    placement: Literal["spread", "pack"] = "spread"
    pools: tuple[NodePool, ...] = ()
    queues: tuple[Queue, ...] = ()
    capacity: int | None = None  # pods that a world with no Node can hold
    kueue_quota: int | None = None  # pods that Kueue admits of the elastic workloads that are in no queue
    job_template: Document | None = attrs.field(default=None, converter=_job_template)  # for `Submit`

    def __attrs_post_init__(self) -> None:
        check_fields(self)
        if not 0 <= self.jitter <= 1:
            refuse("jitter", "expected a share from 0 to 1")
        for path, named in (("pools", self.pools), ("queues", self.queues)):
            if len({each.name for each in named}) < len(named):
                refuse(path, "two have one name")


@attrs.frozen(kw_only=True)
class Event:
    """The base of all events. A field of the wrong type is refused when one is made."""

    def __attrs_post_init__(self) -> None:
        check_fields(self)


class Fault(NamedTuple):
    """An event whose effect goes on."""

    event: Event
    until: datetime | None  # None: until it strikes


class Verb(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    STATUS = "status"
    DELETE = "delete"
    CALL = "call"  # to what runs in a pod
    MALFORMED = "malformed"  # a write whose path, query or headers the server refuses
    RUN = "run"  # of an entrypoint
    EVENT = "event"
    WAIT = "wait"
    NOTE = "note"


@attrs.frozen
class Effect:
    """One thing that truly happened. A request that changed nothing has `after` equal to `before`."""

    at: datetime
    actor: str
    verb: Verb
    target: Ref
    before: Tree | None = attrs.field(default=None, repr=False)
    after: Tree | None = attrs.field(default=None, repr=False)
    code: int = 200
    answered: bool = True  # false if the reply was lost
    note: str = ""
    until: datetime | None = None  # of a wait
    sent: Any = attrs.field(default=None, repr=False, eq=False)  # a write's body; for a call, its Request

    @property
    def latest(self) -> Tree:
        """The changed object as it is now, or as it last was."""
        found = self.after or self.before
        assert found is not None, "only a change has an object"
        return found


new_effect = maker(Effect)


class Task(tuple[str, Ref, str, str]):
    """Something that an actor will do. Subclass it with a `run`.

    Equal tasks are one task. Those that are due at one instant run in order of their class's name.
    It is a tuple because the queue hashes and compares tasks several times in each step.
    """

    __slots__ = ()
    prompt: ClassVar[bool] = False  # the explorer lets nothing come between its cause and it
    routine: ClassVar[bool] = False  # a world with only such tasks may be at rest

    def __new__(cls, target: Ref = NOWHERE, detail: str = "") -> Self:
        return tuple.__new__(cls, (cls.__name__, target, detail, cls.__module__))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self[1:3]

    def __repr__(self) -> str:
        return f"{self[0]}({self.target!r}, {self.detail!r})"

    @property
    def target(self) -> Ref:
        return self[1]

    @property
    def detail(self) -> str:
        """Often the target's UID, since a namesake is another object."""
        return self[2]

    def run(self, sim: "Context") -> None:
        raise NotImplementedError(f"give {self[0]} a method run(self, sim)")
