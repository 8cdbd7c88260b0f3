"""What earlier passes left in one root's memory, as one pass sees it.

No wait here outlasts its own length: a time that lies in the future shows that the clock has gone back,
and is moved to now.
"""

from datetime import datetime, timedelta

import attrs

from ..model import Backoff, Expectation, FrozenMap, Ref, Resource, RootMemory, Snapshot
from ..model._evolve import maker
from ..model._memory import NOTHING
from . import expectations
from .results import delay_after
from .timeline import Timeline
from .wording import counted

CLOCK_SKEW = timedelta(minutes=1)  # how far our clock may be from another machine's
_root_memory = maker(RootMemory)


class Ledger(Timeline):
    def __init__(self, snapshot: Snapshot, root: Resource) -> None:
        super().__init__(root.ref, snapshot.now)
        self.objects, self._generation = snapshot.objects, root.meta.generation
        self.memory = memory = snapshot.memory.of(root.meta.uid)
        self.notes: dict[str, str] = dict(memory.notes)  # a planner's own, kept until it changes them
        self.unmet: dict[Ref, Expectation] = {}  # writes that the cache has yet to show
        self.never_shown: list[Expectation] = []  # creates that met a namesake which does not appear
        self._clashes: list[Expectation] = []
        self._backoffs: dict[str, Backoff] = {}
        self._still_failing: dict[str, Backoff] = {}
        self._held: set[str] = set()
        self._sightings: dict[str, datetime] = {}
        self._pause: Backoff | None = None
        if memory is not NOTHING:
            self._recall(memory)

    def _recall(self, memory: RootMemory) -> None:
        for expectation in memory.expectations:
            ahead = expectation.since > self.now
            self._examine(attrs.evolve(expectation, since=self.now) if ahead else expectation)
        for backoff in memory.backoffs:
            latest = self.now + delay_after(backoff.failures)
            self._backoffs[backoff.step] = (
                attrs.evolve(backoff, until=latest) if backoff.until > latest else backoff
            )
        if pause := memory.pause:
            shift = min(self.now - pause.since, timedelta(0))
            self._pause = pause = attrs.evolve(pause, since=pause.since + shift, until=pause.until + shift)
            if self.paused:
                reason = f"the server has asked for a pause: {pause.message}"
                self.wait(self.ref, "retry", reason, since=pause.since, until=pause.until)

    def _examine(self, expectation: Expectation) -> None:
        target, seen = expectation.target, self.objects.find(expectation.target)
        if expectations.is_met(expectation, seen):
            return
        until = expectations.expiry(expectation, seen)
        if until is None or self.now <= until:
            self.unmet[target] = expectation
            began = expectation.verb == "delete" and seen is not None and seen.terminating
            reason = (
                "it was deleted and has yet to go"
                if began
                else f"the cache has yet to show its {expectation.verb}"
            )
            self.wait(target, expectation.verb, reason, expectation.group, expectation.since, until)
        elif expectation.clashes and self.now <= until + expectations.TIMEOUT:
            self._clashes.append(expectation)  # remembered, so that the next clash counts as a second
        still_hoping = expectation.clashes == 1 and target in self.unmet  # one clash may be our own write
        if expectation.clashes and not still_hoping:
            self.never_shown.append(expectation)

    # Writes under way

    def expects(self, verb: str, target: Ref) -> bool:
        return target in self.unmet and self.unmet[target].verb == verb

    def expects_any(self, verb: str) -> bool:
        return any(expectation.verb == verb for expectation in self.unmet.values())

    # Failures

    @property
    def paused(self) -> bool:
        return self._pause is not None and self.now < self._pause.until

    def last_failure(self, step: str) -> Backoff | None:
        return self._backoffs.get(step)

    def keep_failure(self, step: str) -> None:
        """Say that a step which this pass does not try has not recovered. Otherwise its record is dropped."""
        if step in self._backoffs:
            self._still_failing[step] = self._backoffs[step]

    def failures(self) -> list[Backoff]:
        """Those of the steps that this pass has so far tried, held back or kept."""
        return list(self._still_failing.values())

    def hold_back(self, step: str) -> bool:
        """Wait for a step that is wanted, if it is backing off. Returns whether it is."""
        if step in self._held:
            return True
        self.keep_failure(step)
        backoff = self._backoffs.get(step)
        if backoff is None or self.now >= backoff.until or backoff.generation != self._generation:
            return False
        self._held.add(step)
        reason = f"'{step}' has failed {counted(backoff.failures, 'time')}: {backoff.message}"
        self.wait(self.ref, "retry", reason, since=backoff.since, until=backoff.until)
        return True

    # Deadlines

    def by_our_clock(self, time: datetime, *, foreign: bool = False) -> datetime:
        """When a stored time was, for counting from it. A `foreign` one was stamped by another machine.

        That machine may be up to a minute behind us, so such a time counts from when we first saw it.
        """
        key, latest = time.isoformat(), time + CLOCK_SKEW if foreign else time
        began = min(self.memory.sightings.get(key, self.now), self.now)
        if began >= latest:
            return latest
        self._sightings[key] = began
        return began

    def due(self, since: datetime, length: timedelta, consequence: str, *, foreign: bool = False) -> bool:
        """Whether `length` has passed since a stored time. If it has not, the plan waits for it."""
        until = self.by_our_clock(since, foreign=foreign) + length
        if self.now < until:
            self.wait(self.ref, "deadline", consequence, since=since, until=until)
        return self.now >= until

    def _remembered(self, announced: tuple[str, ...]) -> RootMemory:
        if self.memory is NOTHING and not (self.notes or self._sightings):
            return NOTHING
        # A pass that is held up has not looked at everything, so it forgets nothing.
        held_up = bool(self.unmet) or self.paused
        if not (
            held_up or announced or self.notes or self._sightings or self._clashes or self._still_failing
        ):
            return NOTHING
        return _root_memory(
            expectations=(*self.unmet.values(), *self._clashes),
            backoffs=tuple((self._backoffs if held_up else self._still_failing).values()),
            announced=self.memory.announced if held_up else announced,
            pause=self._pause if held_up or self._still_failing else None,
            sightings=FrozenMap({**(self.memory.sightings if held_up else {}), **self._sightings}),
            notes=FrozenMap(self.notes),
        )
