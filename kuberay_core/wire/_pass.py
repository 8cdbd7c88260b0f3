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
from ..model._evolve import evolve, maker, packer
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
        if unasked := questions(snapshot):
            unasked = tuple({asked: None for asked in unasked if asked not in snapshot.answers})
        return _pass((Encoder(snapshot), _ASKING, unasked, None, (), *_AT_THE_START))

    @property
    def call(self) -> Question | Action:
        call: Question | Action = self.calls[self.position]
        return call

    def advanced(self, planner: Planner, new_token: Callable[[], str], *, act: bool = True) -> "Pass":
        """The pass at its next request, or at its end."""
        while True:
            if self.position < len(self.calls):
                call, number = self.calls[self.position], len(self.results) + self.position
                if self.failed and self._is_cancelled(call):
                    self = self._after(Result(action=call, state="skipped"))
                    continue
                try:
                    request = self.encoder.request(call, self.versions, new_token, number)
                    return _pass((*self[:6], request, *self[7:]))
                except UnsendableError as error:
                    refusal = Result(action=call, state="refused", message=str(error))
                    self = self._after(NoReply(str(error)) if self.stage is _ASKING else refusal)
            elif self.stage is _ASKING:
                self = self._planned(planner, act)
            elif self.stage is _ACTING and self.calls:
                results = self._in_order()
                events = tuple(events_for(results))
                self = _pass((self.encoder, _ANNOUNCING, events, self.plan, results, *_AT_THE_START))
            else:
                return self

    def answered(self, reply: Reply) -> "Pass":
        assert self.request is not None
        call, snapshot = self.calls[self.position], self.encoder.snapshot
        if self.stage is _ASKING:
            return self._after(read_answer(call, reply, operator=operator_of(snapshot)))
        return self._after(read_result(snapshot, call, reply, self.request.body))

    def outcome(self, ended: datetime | None = None) -> Outcome:
        """What has happened so far, dated `ended` or else as the snapshot is."""
        snapshot = self.encoder.snapshot
        plan = self.plan or Plan(memory=snapshot.memory)
        results = self._in_order() if self.stage is _ACTING else self.results
        memory = plan.memory
        if results:
            dated = snapshot if ended in (None, snapshot.now) else evolve(snapshot, now=ended)
            memory = remember(memory, results, dated)
        return _outcome(plan=plan, results=results, memory=memory, requeues=_requeues(plan, results))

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
        return _pass((encoder, _ACTING, writes, plan, (), *_AT_THE_START))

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
        return _pass((*self[:5], self.position + 1, None, self.heard.push_front(heard), failed, versions))


_pass, _outcome = packer(Pass), maker(Outcome)
_AT_THE_START = tuple(Pass._field_defaults.values())[2:]  # of a stage
_ASKING, _ACTING, _ANNOUNCING = Stage


def _requeues(planned: Plan, results: tuple[Result, ...]) -> FrozenMap[Ref, timedelta]:
    """The plan could not know how its actions would end, or that the cache might never show them."""
    soonest: dict[Ref, timedelta] = {}
    for action in planned.actions:
        if isinstance(action, Requeue) and action.after < soonest.get(action.root, timedelta.max):
            soonest[action.root] = action.after
    for result in results:
        root, after = result.action.root, _AFTER_TROUBLE if result.failed else _AFTER_WRITE
        if after < soonest.get(root, timedelta.max):
            soonest[root] = after
    return FrozenMap(soonest)
