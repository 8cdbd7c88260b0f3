"""The values that a world is made of."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias, get_args

import attrs
from rpds import HashTrieMap

from ..model import FrozenMap, Planner, Ref, Snapshot
from ..ray.kueue.values import Workload
from ._objects import Objects
from .events import Event
from .trees import Tree

PodSets: TypeAlias = Callable[[Snapshot], tuple[Workload, ...]]
Scheduler: TypeAlias = Literal["default", "gang", "external"]
NOWHERE = Ref("", "", "")


@attrs.frozen(kw_only=True)
class Environment:
    """How the simulated Kubernetes and Ray behave when nothing is wrong."""

    pod_start: timedelta = timedelta(seconds=5)  # for a worker, counted from when its head runs
    pod_stop: timedelta = timedelta(seconds=2)  # cut short by the pod's grace period
    job_run: timedelta = timedelta(seconds=60)
    serve_start: timedelta = timedelta(seconds=10)
    eviction: timedelta = timedelta(seconds=300)  # from losing a node to the deletion of its pods
    cache_lag: timedelta = timedelta(0)
    reaction: timedelta = timedelta(milliseconds=10)  # of any controller to a change that it sees
    jitter: float = 0  # the share by which the seed varies the first four, from 0 to 1
    scheduler: Scheduler = attrs.field(default="default", validator=attrs.validators.in_(get_args(Scheduler)))
    capacity: int | None = None  # pods that the nodes can hold
    kueue_quota: int | None = None  # pods that Kueue admits; None: there is no Kueue


@attrs.frozen
class Effect:
    """One thing that truly happened. A request that changed nothing has `after` equal to `before`."""

    at: datetime
    actor: str
    verb: Literal["create", "update", "status", "delete", "call", "run", "event", "wait", "note"]
    target: Ref
    before: Tree | None = attrs.field(default=None, repr=False)
    after: Tree | None = attrs.field(default=None, repr=False)
    code: int = 200
    answered: bool = True  # false if the reply was lost
    note: str = ""
    until: datetime | None = None  # of a wait


class Task(NamedTuple):
    """Something that will happen unless the world changes first."""

    due: datetime
    job: str
    target: Ref
    uid: str


@attrs.frozen
class RayRun:
    status: str
    started: datetime
    ended: datetime | None = None


@attrs.frozen
class Head:
    """What Ray holds in the memory of one head pod."""

    jobs: FrozenMap[str, RayRun] = FrozenMap()
    serve_config: Tree | None = attrs.field(default=None, repr=False)
    serve_status: str = ""


@attrs.frozen
class Attempt:
    """What truly became of a RayJob's entrypoint since the job last entered `Initializing`."""

    runs: int = 0
    outcome: str = ""
    knowable: bool = False  # the controller has had a fair chance to learn of a run, and to record it


@attrs.frozen(kw_only=True)
class Rules:
    """What stays the same for the life of a world."""

    environment: Environment
    planner: Planner
    pod_sets: PodSets
    seed: int


class State(NamedTuple):
    now: datetime
    rules: Rules
    cache: Snapshot  # the controller's view, with its memory
    objects: Objects = Objects()
    serial: int = 1_000_000  # of the last write; resource versions and UIDs come from it
    agenda: tuple[Task, ...] = ()
    due: "HashTrieMap[tuple[str, Ref, str], datetime]" = HashTrieMap()  # the agenda, by what is to be done
    undelivered: tuple[tuple[datetime, Effect], ...] = ()  # changes on their way to the cache
    troubles: tuple[tuple[Event, datetime | None], ...] = ()  # each with its end; None: until it strikes
    lost_nodes: frozenset[str] = frozenset()
    heads: "HashTrieMap[str, Head]" = HashTrieMap()  # by pod UID
    admitted: "HashTrieMap[str, FrozenMap[str, int]]" = HashTrieMap()  # Kueue's counts, by cluster UID
    attempts: "HashTrieMap[str, Attempt]" = HashTrieMap()  # by RayJob UID
    deselected: "HashTrieMap[Ref, datetime]" = HashTrieMap()  # when a serve Service last let go of a cluster
    reborn: "HashTrieMap[Ref, Tree]" = HashTrieMap()  # manifests to apply again once their name is free
    pristine: bool = True  # it began from manifests alone, and no edit or fault has happened
