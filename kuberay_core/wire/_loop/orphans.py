"""Pods that were created for a root which has gone, and that the cache has yet to show.

The root's memory goes with it, so a successor of the same name could not know of them. It waits until they
show, for no longer than they would have been expected.
"""

from collections.abc import Iterable
from datetime import datetime

from ...engine.expectations import TIMEOUT
from ...model import Pod, Ref, RootMemory
from .step import Step


def expect(step: Step, root: Ref, memory: RootMemory) -> None:
    """A watch shows them in order, so the last stands for all."""
    created = [one for one in memory.expectations if one.verb == "create" and one.target.kind == Pod.kind]
    if created and step.cache.objects.peek((last := created[-1]).target) is None:
        until = min(last.since - step.skew, step.now) + TIMEOUT
        step.orphans = step.orphans.insert(last.target, (root, until))


def shown(step: Step, changed: Iterable[Ref]) -> list[Ref]:
    """Returns the roots that need wait no longer."""
    roots = []
    for ref in changed:
        if ref in step.orphans:
            roots.append(step.orphans[ref][0])
            step.orphans = step.orphans.remove(ref)
    return roots


def awaited_until(step: Step, root: Ref) -> datetime | None:
    shown(step, [ref for ref, (_, until) in step.orphans.items() if until <= step.now])
    return max((until for whose, until in step.orphans.values() if whose == root), default=None)
