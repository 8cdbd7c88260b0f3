"""One pass as a value: ask Ray, plan, act, announce. `exchanges` and the `Loop` both step through it."""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet, List

from ..engine.added import governed
from ..engine.events import events_for
from ..engine.results import remember
from ..engine.snapshots import operator_of
from ..model import (
    Action,
    Answer,
    FrozenMap,
    MarkFailed,
    Memory,
    NoReply,
    Patch,
    Plan,
    Planner,
    Question,
    Ref,
    Requeue,
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..model._evolve import evolve
from ..model._requests import Reply, Request, Result, UnsendableError
from ..ray.defaults import questions
from ._replies import read_answer, read_result
from ._requests import Encoder

_AFTER_TROUBLE = timedelta(seconds=1)
_AFTER_WRITE = timedelta(seconds=30)
_VERSIONED = (Patch, WriteStatus, MarkFailed)


@attrs.frozen(kw_only=True)
class Outcome:
    """Keep `memory` for the next pass. `requeues` says when each root wants one at the latest."""

    plan: Plan
    results: tuple[Result, ...]
    memory: Memory
    requeues: FrozenMap[Ref, timedelta]

    @property
    def requeue_after(self) -> timedelta | None:
        return min(self.requeues.values(), default=None)


class Stage(StrEnum):
    ASKING = "asking"
    ACTING = "acting"
    ANNOUNCING = "announcing"


class Pass(NamedTuple):
    """Call `advanced`, send its `request`, hand the reply to `answered`, and repeat until there is none."""

    encoder: Encoder
    stage: Stage
    calls: tuple[Any, ...]  # this stage's questions or actions
    plan: Plan | None = None
    results: tuple[Result, ...] = ()  # of the plan's actions, once all have one
    position: int = 0
    request: Request | None = None  # for the call at `position`
    heard: "List[Any]" = List()  # this stage's answers or results, the latest first
    failed: "HashTrieSet[tuple[Ref, str | None]]" = HashTrieSet()  # steps; None is all of a root's
    versions: "HashTrieMap[tuple[Ref, str], str]" = HashTrieMap()  # (object, as read) -> as last returned

    @classmethod
    def over(cls, snapshot: Snapshot) -> "Pass":
        unasked = dict.fromkeys(asked for asked in questions(snapshot) if asked not in snapshot.answers)
        return cls(Encoder(snapshot), Stage.ASKING, tuple(unasked))

    @property
    def call(self) -> Question | Action:
        call: Question | Action = self.calls[self.position]
        return call

    def advanced(self, planner: Planner, new_token: Callable[[], str], *, act: bool = True) -> "Pass":
        """The pass at its next request, or at its end."""
        while True:
            if self.position < len(self.calls):
                call = self.calls[self.position]
                if self.failed and self._is_cancelled(call):
                    self = self._after(Result(action=call, state="skipped"))
                    continue
                try:
                    request = self.encoder.request(call, self.versions, new_token, self._number)
                    return Pass._make((*self[:6], request, *self[7:]))
                except UnsendableError as error:
                    refusal = Result(action=call, state="refused", message=str(error))
                    self = self._after(NoReply(str(error)) if self.stage is Stage.ASKING else refusal)
            elif self.stage is Stage.ASKING:
                self = self._planned(planner, act)
            elif self.stage is Stage.ACTING and self.calls:
                results = self._in_order()
                self = Pass(self.encoder, Stage.ANNOUNCING, tuple(events_for(results)), self.plan, results)
            else:
                return self

    def answered(self, reply: Reply) -> "Pass":
        assert self.request is not None
        call, snapshot = self.calls[self.position], self.encoder.snapshot
        if self.stage is Stage.ASKING:
            return self._after(read_answer(call, reply, operator=operator_of(snapshot)))
        return self._after(read_result(snapshot, call, reply, self.request.body))

    def outcome(self, ended: datetime | None = None) -> Outcome:
        """What has happened so far, dated `ended` or else as the snapshot is."""
        snapshot = self.encoder.snapshot
        plan = self.plan or Plan(memory=snapshot.memory)
        results = self._in_order() if self.stage is Stage.ACTING else self.results
        memory = plan.memory
        if results:
            dated = snapshot if ended in (None, snapshot.now) else evolve(snapshot, now=ended)
            memory = remember(memory, results, dated)
        return Outcome(plan=plan, results=results, memory=memory, requeues=_requeues(plan, results))

    @property
    def _number(self) -> int:
        return len(self.results) + self.position

    def _in_order(self) -> tuple[Any, ...]:
        return tuple(self.heard)[::-1] if self.position else ()

    def _is_cancelled(self, action: Action) -> bool:
        return any((action.root, step) in self.failed for step in (None, *action.needs))

    def _planned(self, planner: Planner, act: bool) -> "Pass":
        encoder = self.encoder
        if self.calls:
            answers = {**encoder.snapshot.answers, **dict(zip(self.calls, self._in_order(), strict=True))}
            encoder = Encoder(evolve(encoder.snapshot, answers=answers))
        plan = governed(planner(encoder.snapshot), encoder.snapshot)
        writes = tuple([action for action in plan.actions if act and not isinstance(action, Requeue)])
        return Pass(encoder, Stage.ACTING, writes, plan)

    def _after(self, heard: Result | Answer) -> "Pass":
        failed, versions = self.failed, self.versions
        if isinstance(heard, Result):
            action = heard.action
            if heard.failed:
                failed = failed.insert((action.root, action.step if heard.pause is None else None))
            elif heard.resource_version and isinstance(action, _VERSIONED):
                versions = versions.insert(
                    (target_of(action), action.resource_version), heard.resource_version
                )
        return Pass._make(
            (*self[:5], self.position + 1, None, self.heard.push_front(heard), failed, versions)
        )


def _requeues(planned: Plan, results: tuple[Result, ...]) -> FrozenMap[Ref, timedelta]:
    """The plan could not know how its actions would end, or that the cache might never show them."""
    wanted = [(action.root, action.after) for action in planned.actions if isinstance(action, Requeue)]
    wanted += [(r.action.root, _AFTER_TROUBLE if r.failed else _AFTER_WRITE) for r in results]
    soonest: dict[Ref, timedelta] = {}
    for root, after in wanted:
        soonest[root] = min(after, soonest.get(root, after))
    return FrozenMap(soonest)
