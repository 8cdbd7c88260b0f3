"""What stays the same for the life of a loop."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

import attrs
from attrs.validators import ge, gt

from ..._codec.kinds import Kind
from ...engine.controller import Reads
from ...engine.operator import Operator
from ...model import Planner, Settings
from .watcher import Feed

_MIB = 1 << 20


@attrs.frozen(kw_only=True, cache_hash=True)
class Pacing:
    """How fast a loop goes, and how long it waits."""

    # A root that a change wakes waits this long, so that a burst of changes makes one pass.
    gather: timedelta = timedelta(milliseconds=50)
    # While a root has pods that are not ready, a pass that would only write its status waits up to this long.
    settle: timedelta = timedelta(seconds=2)
    # Passes that may be at their first writes. One that waits for Ray, or has gone on long, is not counted.
    concurrency: int = attrs.field(default=8, validator=gt(0))
    max_passes: int = attrs.field(default=500, validator=gt(0))
    # Writes a second, and at once, for each kind. With 0 there is no limit.
    qps: float = attrs.field(default=100, validator=ge(0))
    burst: int = attrs.field(default=200, validator=gt(0))
    page_size: int = attrs.field(default=50, validator=gt(0))
    timeout: timedelta = timedelta(seconds=30)
    ray_timeout: timedelta = timedelta(seconds=10)
    # A watch that outlasts this by two thirds is taken for dead. That must be noticed within the 30 s for
    # which a created pod is expected, or the pod would be made again. None trusts a watch for ever.
    watch_timeout: timedelta | None = timedelta(seconds=15)
    max_bytes: int = 256 * _MIB
    max_ray_bytes: int = 8 * _MIB


def _derived() -> Any:
    return attrs.field(init=False, eq=False, repr=False)


@attrs.frozen(kw_only=True, cache_hash=True)
class Setup:
    operator: Operator
    settings: Settings
    planner: Planner
    new_token: Callable[[], str]
    namespaces: tuple[str, ...]
    pacing: Pacing
    dry_run: bool

    feeds: tuple[Feed, ...] = _derived()
    watched: frozenset[str] = _derived()
    required: frozenset[str] = _derived()  # the kinds that not only a feature needs
    needs: Mapping[str, frozenset[str]] = _derived()  # by root kind: those without which it is not planned
    sparse: Mapping[str, str] = _derived()
    naming: Mapping[str, tuple[Reads, ...]] = _derived()  # by root kind: its reads of sparse kinds, by name

    def __attrs_post_init__(self) -> None:
        operator, sparse = self.operator, self.operator.sparse(self.settings)
        watched = operator.watched(self.settings)
        running = [controller for controller in operator.controllers if controller.enabled(self.settings)]
        needs = {c.kind.key: operator.needed_by(c.kind.key) for c in running}
        derived = {
            "feeds": tuple(
                Feed(kind.key, namespace, label=sparse.get(kind.key, ""))
                for kind in watched
                for namespace in self._scopes(kind)
            ),
            "watched": frozenset([kind.key for kind in watched]),
            "required": frozenset().union(*needs.values()),
            "needs": needs,
            "sparse": sparse,
            "naming": {
                key: tuple(r for r in operator.reads[key] if r.kind.key in sparse and r.names and not r.label)
                for key in needs
            },
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    def _scopes(self, kind: Kind[Any]) -> tuple[str, ...]:
        return self.namespaces if self.namespaces and kind.namespaced else ("",)
