"""Setting status conditions as Kubernetes' conventions ask."""

from collections.abc import Iterable
from datetime import datetime

from ..model import Condition


class Conditions:
    """A working copy of a condition list, which keeps its order."""

    def __init__(self, stored: Iterable[Condition], now: datetime, generation: int = 0) -> None:
        self._by_type = {condition.type: condition for condition in stored}
        self._now, self._generation = now, generation

    def holds(self, type_: str) -> bool:
        return type_ in self._by_type and self._by_type[type_].status == "True"

    def get(self, type_: str) -> Condition | None:
        return self._by_type.get(type_)

    def reason(self, type_: str) -> str:
        return self._by_type[type_].reason if type_ in self._by_type else ""

    def set(
        self, type_: str, status: bool | str, reason: str, message: str = "", *, reword: bool = False
    ) -> None:
        """A condition that says the same keeps its message, even KubeRay's, unless `reword`."""
        status, old, since = str(status), self._by_type.get(type_), None
        if old is not None and old.status == status:
            since = old.last_transition_time
            if old.reason == reason and (old.message == message or not reword):
                if since and old.observed_generation == self._generation:
                    return
                message = old.message
        self._by_type[type_] = Condition(
            type=type_,
            status=status,
            reason=reason,
            message=message[:4096],
            last_transition_time=since or self._now.replace(microsecond=0),
            observed_generation=self._generation,
        )

    def remove(self, type_: str) -> None:
        self._by_type.pop(type_, None)

    def frozen(self) -> tuple[Condition, ...]:
        return tuple(self._by_type.values())
