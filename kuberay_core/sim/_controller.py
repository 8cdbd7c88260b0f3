"""The controller under test, built from the same parts of `wire` as a real one."""

from collections.abc import Generator

import attrs

from ..model import (
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    Patch,
    Plan,
    Ref,
    Snapshot,
    WriteStatus,
)
from ..model._actions import target_of
from ..model.ray import keys
from ..ray.defaults import load
from ..wire import Outcome, Reply, Request, apply_event, exchanges
from . import _ray, _server
from ._kinds import KINDS
from ._state import Effect, Task
from ._turn import Turn
from .events import CrashController, CutDashboard, LagCache, LoseReply, RefuseRequests
from .trees import Tree, label

ACTOR = "controller"
_VERBS = {
    CreatePod: "create",
    Create: "create",
    DeletePod: "delete",
    Delete: "delete",
    Patch: "update",
    WriteStatus: "status",
    MarkFailed: "status",
    CallRay: "call",
}


def _watched(obj: Tree) -> bool:
    return bool(label(obj, keys.NODE_TYPE)) if obj["kind"] == "Pod" else obj["kind"] in KINDS


def restart(turn: Turn) -> None:
    listed = [obj for _, obj in sorted(turn.objects.by_ref.items()) if _watched(obj)]
    turn.cache, turn.undelivered = load(listed, now=turn.now, settings=turn.cache.settings), []
    turn.listed = len(turn.effects)
    for task in [task for task in turn.agenda if task.job in ("reconcile", "deliver")]:
        turn.cancel(*task[1:])
    resync(turn)


def resync(turn: Turn) -> None:
    for root in turn.cache.objects.roots():
        turn.later("reconcile", root)


def observe(turn: Turn, change: Effect) -> None:
    """Send a change towards the cache. Changes to one kind arrive in order."""
    kind, obj = change.target.kind, change.after or change.before
    if obj is None or not _watched(obj):
        return
    fault = turn.trouble(LagCache, lambda lag: lag.kind in ("", kind)) if turn.troubles else None
    lag = fault.by if fault else turn.environment.cache_lag
    feed = Ref(kind, "", "")
    if lag or ("deliver", feed, "") in turn.due:
        turn.undelivered.append((turn.now + lag, change))
        if ("deliver", feed, "") not in turn.due:
            turn.later("deliver", feed, after=lag)
    else:
        _absorb(turn, change)


def deliver(turn: Turn, task: Task) -> None:
    """Hand the cache the oldest change of one kind, and any others that are as late."""
    queue = [entry for entry in turn.undelivered if entry[1].target.kind == task.target.kind]
    arrived = next((n for n, (due, _) in enumerate(queue) if n and due > task.due), len(queue))
    for _, change in queue[:arrived]:
        _absorb(turn, change)
    done = set(map(id, queue[:arrived]))
    turn.undelivered = [entry for entry in turn.undelivered if id(entry) not in done]
    if queue[arrived:]:
        turn.later("deliver", task.target, after=queue[arrived][0] - turn.now)


def _absorb(turn: Turn, change: Effect) -> None:
    obj = change.after or change.before
    assert obj is not None
    turn.cache, roots = apply_event(turn.cache, "MODIFIED" if change.after else "DELETED", obj)
    for root in roots:
        turn.later("reconcile", root)


def reconcile(turn: Turn, task: Task) -> None:
    if turn.cache.objects.peek(task.target) is not None:
        _Pass(turn, task.target).run()


class _Pass:
    def __init__(self, turn: Turn, root: Ref) -> None:
        self.turn, self.root, self.writes = turn, root, 0
        self.reasons: dict[tuple[str, Ref], list[str]] = {}

    def run(self) -> None:
        turn = self.turn
        snapshot = attrs.evolve(turn.cache, now=turn.now, focus=(self.root,))
        steps = exchanges(snapshot, planner=self._plan, new_token=lambda: turn.digest(turn.serial))
        outcome = self._drive(steps)
        if outcome is None:
            turn.note(ACTOR, "crashes, and lists afresh")
            restart(turn)
            return
        if outcome.memory is not turn.cache.memory:
            turn.cache = attrs.evolve(turn.cache, memory=outcome.memory)
        for root, after in outcome.requeues.items():
            turn.later("reconcile", root, after=after)

    def _plan(self, snapshot: Snapshot) -> Plan:
        """The plan's words are kept for the trace. Only its actions have any effect."""
        plan = self.turn.rules.planner(snapshot)
        for action in plan.actions:
            self.reasons.setdefault((_VERBS.get(type(action), ""), target_of(action)), []).append(
                action.reason
            )
        for wait in plan.waits:
            if wait.until and wait.awaiting in ("delete", "deadline"):
                self.turn.effects.append(
                    Effect(snapshot.now, ACTOR, "wait", wait.target, note=wait.reason, until=wait.until)
                )
        return plan

    def _drive(self, steps: Generator[Request, Reply, Outcome]) -> Outcome | None:
        reply: Reply = None
        while True:
            try:
                request = steps.send(reply)
            except StopIteration as stop:
                outcome: Outcome = stop.value
                return outcome
            reply = self._to_ray(request) if request.to_ray else self._to_kubernetes(request)
            if self.turn.troubles and (
                crash := self.turn.trouble(CrashController, lambda c: 0 < c.after == self.writes)
            ):
                self.turn.spend(crash)
                return None

    def _reason(self, verb: str, target: Ref) -> str:
        reasons = self.reasons.get((verb, target))
        return reasons.pop(0) if reasons else ""

    def _reply_is_lost(self, kind: str) -> bool:
        if fault := self.turn.trouble(LoseReply, lambda fault: fault.kind in ("", kind)):
            self.turn.spend(fault)
        return fault is not None

    def _to_ray(self, request: Request) -> Reply:
        turn, position = self.turn, len(self.turn.effects)
        reply = (
            None
            if turn.trouble(CutDashboard)
            else _ray.answer(turn, request.method, request.url, request.body)
        )
        if request.method == "GET":
            return reply
        self.writes += 1
        lost = reply is None or self._reply_is_lost("Ray")
        code, reason = reply[0] if reply else 0, self._reason("call", self.root)
        turn.effects.insert(
            position, Effect(turn.now, ACTOR, "call", self.root, None, None, code, not lost, reason)
        )
        return None if lost else reply

    def _to_kubernetes(self, request: Request) -> Reply:
        turn, body = self.turn, request.body
        verb, target = _server.classify(request.method, request.url, body)
        if target.kind == "Event":
            turn.effects.append(
                Effect(turn.now, ACTOR, "event", self.root, note=f"{body['reason']}: {body['note']}")
            )
            return 201, {}
        self.writes += 1
        reason = self._reason(verb, target)
        if not turn.troubles:
            return _server.write(turn, ACTOR, verb, target, body, reason)
        if fault := turn.trouble(
            RefuseRequests, lambda f: f.kind in ("", target.kind) and f.verb in ("", verb)
        ):
            stored = turn.get(target)
            turn.effects.append(
                Effect(turn.now, ACTOR, verb, target, stored, stored, fault.code, note="refused")
            )
            return _server.failure(fault.code, "Forbidden", "refused by the simulator")
        lost = self._reply_is_lost(target.kind)
        reply = _server.write(turn, ACTOR, verb, target, body, reason, answered=not lost)
        return None if lost else reply
