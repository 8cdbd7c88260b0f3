"""What a root waits for, and when it is planned again. Every deadline has a wake-up."""

from datetime import datetime, timedelta

from ..model import Ref, Requeue, Wait
from ..model._evolve import maker
from ..model._plan import Awaiting

_SOONEST = timedelta(milliseconds=1)
_wait, _requeue = maker(Wait), maker(Requeue)


class Timeline:
    def __init__(self, ref: Ref, now: datetime) -> None:
        self.ref, self.now = ref, now
        self.waits: list[Wait] = []
        self._wake: tuple[timedelta, str] | None = None
        self._poll: tuple[timedelta, str] | None = None

    def wait(
        self,
        target: Ref,
        awaiting: Awaiting,
        reason: str,
        group: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> None:
        """Say what has to happen first. Give `until` if only time ends the wait."""
        self.waits.append(
            _wait(
                root=self.ref,
                target=target,
                awaiting=awaiting,
                reason=reason,
                group=group,
                since=since,
                until=until,
            )
        )
        if until is not None:
            self.wake_at(until, f"the wait for {target.kind} {target.name} ends")

    def wake_at(self, time: datetime, reason: str) -> None:
        """Plan again no later than this, because the clock alone will have changed the decision."""
        wake = max(time - self.now, _SOONEST), reason
        self._wake = wake if self._wake is None else min(self._wake, wake)

    def poll(self, after: timedelta, reason: str) -> None:
        """Plan again to look for a change that no event announces. A simulator that sees none may skip it."""
        poll = max(after, _SOONEST), reason
        self._poll = poll if self._poll is None else min(self._poll, poll)

    def _requeue(self) -> Requeue | None:
        wake, poll = self._wake, self._poll
        if poll is not None and (wake is None or poll[0] < wake[0]):
            deadline = wake[0] if wake else None
            return _requeue(root=self.ref, after=poll[0], reason=poll[1], poll=True, deadline=deadline)
        return None if wake is None else _requeue(root=self.ref, after=wake[0], reason=wake[1])
