"""The part of a draft that every action and report goes through.

The rules that hold for every kind live here, so that no planner can forget one:

- a write that the cache has yet to show is not repeated;
- a step that failed backs off alone, and so does whatever needs it;
- a warning becomes an event once, not on every pass.
"""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import attrs

from ..model import (
    Action,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    DeletionCause,
    Document,
    InputError,
    Patch,
    Pod,
    Problem,
    RecordEvent,
    Report,
    Snapshot,
)
from ..model._errors import Level
from ..model._meta import Resource
from .feature import Need
from .ledger import Ledger
from .redaction import secrets_of, without_secrets
from .snapshots import operator_of

R = TypeVar("R", bound=Resource, covariant=True)


def delete_pod_step(pod: Pod) -> str:
    return f"delete pod {pod.name}"


class Writer(Ledger, Generic[R]):
    def __init__(self, snapshot: Snapshot, root: R) -> None:
        super().__init__(snapshot, root)
        self.snapshot, self.root, self.settings = snapshot, root, snapshot.settings
        self.namespace, self.operator = root.meta.namespace, operator_of(snapshot)
        self.controller = self.operator.by_root[root.kind]
        self.actions: list[Action] = []
        self.reports: list[Report] = []
        self.needs: list[Need] = []  # of every create from now on
        self.obstacles: list[Problem] = []  # why objects could not be kept so far, for the status to say
        self._finalizers = root.meta.finalizers  # as this pass leaves them
        self._guard: tuple[str, ...] = ()
        self._announced: list[str] = []
        self._doomed: set[str] = set()
        for clash in self.never_shown:
            message = f"the server says that {clash.target} exists, but it never appears"
            self._obstructed(Problem("", message, code="NameTaken", level="warning"))

    def do(self, action: Action) -> bool:
        """Add an action, unless it or something that it needs is backing off."""
        if type(action) is Create:
            self._allow("create", action.target.kind)
        if (self._guard or self.needs) and isinstance(action, (Create, CreatePod)):
            groups = "", action.group if isinstance(action, CreatePod) else ""
            needs = [need for need in self.needs if need.group in groups]
            if not all(need.met for need in needs):
                return False
            steps = [step for need in needs for step in need.steps]
            action = attrs.evolve(action, needs=(*self._guard, *steps, *action.needs))
        failing = self._backoffs or self._held or self._pause
        if failing and (
            self.hold_back(action.step) or not self._held.isdisjoint(action.needs) or self.paused
        ):
            if action.step:  # events have no step, and one that is held must not hold the others
                self._held.add(action.step)
            return False
        self.actions.append(action)
        return True

    def _allow(self, verb: str, kind: str) -> None:
        if (verb, kind) not in self.operator.writes[self.root.kind]:
            fix = "set its `deletes_roots`" if kind == self.root.kind else "add that Kind to its `owns`"
            raise InputError(f"the controller of {self.controller.kind.name} may not {verb} a {kind}; {fix}")

    def patch(
        self,
        obj: Pod | Resource,
        patch: Mapping[str, Any],
        reason: str,
        purpose: str = "update",
        needs: tuple[str, ...] = (),
        noun: str = "",
    ) -> str:
        """Returns the step, as `delete` does. Only a patch with a `noun` gets an Event when it succeeds."""
        self._allow("patch", obj.kind)
        step = f"{purpose} {obj.kind} {obj.name}"
        if obj.ref not in self.unmet:
            self.do(
                Patch(
                    root=self.ref,
                    target=obj.ref,
                    uid=obj.uid,
                    resource_version=obj.resource_version,
                    patch=Document.of(patch),
                    reason=reason,
                    step=step,
                    needs=needs,
                    noun=noun,
                )
            )
        return step

    def annotate(
        self, obj: Pod | Resource, values: Mapping[str, str | None], reason: str, purpose: str, *needs: str
    ) -> str:
        return self.patch(obj, {"metadata": {"annotations": values}}, reason, purpose, needs)

    def delete(self, obj: Resource, reason: str, needs: tuple[str, ...] = (), noun: str = "") -> str:
        self._allow("delete", obj.kind)
        if obj.ref != self.ref:
            noun = noun or self.operator.kinds[obj.kind].name
        step = f"delete {obj.kind} {obj.name}"
        if not obj.terminating and not self.expects("delete", obj.ref):
            self.do(
                Delete(
                    root=self.ref,
                    target=obj.ref,
                    uid=obj.uid,
                    reason=reason,
                    step=step,
                    needs=needs,
                    noun=noun,
                )
            )
        return step

    def delete_pod(
        self, pod: Pod, reason: str, cause: DeletionCause, *, noun: str = "Pod", group: str | None = None
    ) -> str:
        """Each pod is deleted once in a pass, and backs off alone."""
        self._allow("delete", pod.kind)
        step = delete_pod_step(pod)
        if pod.name not in self._doomed and not (pod.terminating or self.expects("delete", pod.ref)):
            self._doomed.add(pod.name)
            self.do(
                DeletePod(
                    root=self.ref,
                    name=pod.name,
                    uid=pod.uid,
                    group=pod.group if group is None else group,
                    cause=cause,
                    reason=reason,
                    step=step,
                    noun=noun,
                )
            )
        return step

    # Explanations

    def hide_secrets(self, message: str) -> str:
        """For another program's words, before they go into a status or a report, and before any cut."""
        return without_secrets(message, secrets_of(self.snapshot, self.root)) if message else ""

    def report(self, level: Level, code: str, message: str, path: str = "", *, event: bool = True) -> None:
        self.report_problem(Problem(path, message, code=code, level=level), event=event)

    def report_problem(self, problem: Problem, code: str = "", *, event: bool = True) -> None:
        """`code` stands in if the problem has none. Above `info`, it is also a Warning Event."""
        self.reports.append(report := Report.of(self.ref, problem, code))
        if event and report.level != "info":
            self.announce(report.code, str(report), warning=True)

    def _obstructed(self, problem: Problem) -> None:
        if problem not in self.obstacles:
            self.obstacles.append(problem)
            self.report_problem(problem)

    def announce(
        self, code: str, message: str, *, warning: bool = False, needs: tuple[str, ...] = ()
    ) -> None:
        """Record an Event, once for as long as each pass says the same."""
        key = f"{code}: {message}"
        if key in self.memory.announced:
            self._announced.append(key)
        else:
            self.do(RecordEvent(root=self.ref, code=code, warning=warning, reason=message, needs=needs))
