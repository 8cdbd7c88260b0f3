"""One root's plan while it is being made.

The rules that hold for every kind live here, so that no planner can forget one:

- a write that the cache has yet to show is not repeated;
- a step that failed backs off alone, and so does whatever needs it;
- every wait with a deadline has a wake-up no later than that deadline;
- a warning becomes an event once, not on every pass.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import attrs

from ..model import (
    Action,
    Backoff,
    ClusterStatus,
    Create,
    CreatePod,
    Delete,
    Document,
    Expectation,
    JobStatus,
    Patch,
    Pod,
    Problem,
    RayServiceStatus,
    RecordEvent,
    Ref,
    Report,
    Requeue,
    RootMemory,
    Snapshot,
    Wait,
    WriteStatus,
)
from ..model._frozen import Json
from ..model._keys import FINALIZERS
from ..model._memory import NOTHING
from ..model._meta import Resource
from ..model._plan import Awaiting, Level
from . import expectations
from .wording import counted

R = TypeVar("R", bound=Resource, covariant=True)

STATUS = "write status"
RECHECK = timedelta(seconds=10)  # for an object that is not ours, whose changes may wake no one
_SOONEST = timedelta(milliseconds=1)


class Draft(Generic[R]):
    def __init__(self, snapshot: Snapshot, root: R) -> None:
        self.snapshot, self.root, self.ref = snapshot, root, root.ref
        self.now, self.objects, self.settings = snapshot.now, snapshot.objects, snapshot.settings
        self.namespace = root.meta.namespace
        self.memory = snapshot.memory.of(root.meta.uid)
        self.submitter_pod = ""
        self.doomed: set[str] = set()  # the pods whose delete this pass has dealt with
        self.actions: list[Action] = []
        self.waits: list[Wait] = []
        self.reports: list[Report] = []
        self.unmet: dict[Ref, Expectation] = {}
        self._clashes: list[Expectation] = []
        self._backoffs = {backoff.step: backoff for backoff in self.memory.backoffs}
        self._still_failing: dict[str, Backoff] = {}
        self._held: set[str] = set()
        self._guard: tuple[str, ...] = ()
        self._announced: list[str] = []
        self._wake: tuple[timedelta, str] | None = None
        for expectation in self.memory.expectations:
            self._examine(expectation)

    # Memory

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
            self.report("warning", "NameTaken", f"the server says that {target} exists, but it never appears")

    def failure(self, step: str) -> Backoff | None:
        """The record of a step's last failure. Asking keeps it: one that nobody asks about is over."""
        backoff = self._backoffs.get(step)
        if backoff is not None:
            self._still_failing[step] = backoff
        return backoff

    def failed_steps(self) -> list[Backoff]:
        return list(self._still_failing.values())

    def backing_off(self, step: str) -> bool:
        if step in self._held:
            return True
        backoff = self.failure(step)
        if backoff is None or self.now >= backoff.until or backoff.generation != self.root.meta.generation:
            return False
        self._held.add(step)
        reason = f"'{step}' has failed {counted(backoff.failures, 'time')}: {backoff.message}"
        self.wait(self.ref, "retry", reason, since=backoff.since, until=backoff.until)
        return True

    # Actions

    def do(self, action: Action) -> bool:
        """Add an action, unless it or something that it needs is backing off."""
        if self._guard and isinstance(action, Create | CreatePod):
            action = attrs.evolve(action, needs=(*self._guard, *action.needs))
        troubled = self._backoffs or self._held
        if troubled and (self.backing_off(action.step) or not self._held.isdisjoint(action.needs)):
            if action.step:  # events have no step, and one that is held must not hold the others
                self._held.add(action.step)
            return False
        self.actions.append(action)
        return True

    def create(
        self, kind: str, name: str, build: Callable[[], Json], reason: str, needs: tuple[str, ...] = ()
    ) -> str:
        """Create an object unless that is already under way. Like `patch` and `delete`, returns the step."""
        target, step = Ref(kind, self.namespace, name), f"create {kind} {name}"
        if target not in self.unmet and not self.backing_off(step):
            manifest = Document.of(build())
            self.do(
                Create(root=self.ref, target=target, manifest=manifest, reason=reason, step=step, needs=needs)
            )
        return step

    def patch(
        self,
        obj: Pod | Resource,
        patch: Mapping[str, Any],
        reason: str,
        purpose: str,
        needs: tuple[str, ...] = (),
    ) -> str:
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
                )
            )
        return step

    def annotate(
        self, obj: Pod | Resource, values: Mapping[str, str | None], reason: str, purpose: str, *needs: str
    ) -> str:
        return self.patch(obj, {"metadata": {"annotations": values}}, reason, purpose, needs)

    def delete(self, obj: Resource, reason: str) -> str:
        step = f"delete {obj.kind} {obj.name}"
        if not obj.terminating and not self.expects("delete", obj.ref):
            self.do(Delete(root=self.ref, target=obj.ref, uid=obj.uid, reason=reason, step=step))
        return step

    def expects(self, verb: str, target: Ref) -> bool:
        return target in self.unmet and self.unmet[target].verb == verb

    def expects_any(self, verb: str) -> bool:
        return any(expectation.verb == verb for expectation in self.unmet.values())

    def write_status(
        self,
        status: ClusterStatus | JobStatus | RayServiceStatus,
        previous: ClusterStatus | JobStatus | RayServiceStatus,
        reason: str,
        needs: tuple[str, ...] = (),
    ) -> None:
        if self.ref not in self.unmet:
            version = self.root.resource_version
            self.do(
                WriteStatus(
                    root=self.ref,
                    resource_version=version,
                    status=status,
                    previous=previous,
                    reason=reason,
                    step=STATUS,
                    needs=needs,
                )
            )

    # Our finalizer

    @property
    def has_finalizer(self) -> bool:
        return FINALIZERS.get(self.root.kind) in self.root.meta.finalizers

    def hold_finalizer(self, reason: str) -> tuple[str, ...]:
        """Add our finalizer if it is missing. Every later create needs the steps that this returns."""
        if not self.has_finalizer:
            finalizers = [*self.root.meta.finalizers, FINALIZERS[self.root.kind]]
            reason = f"add the finalizer, {reason}"
            self._guard = (self.patch(self.root, {"metadata": {"finalizers": finalizers}}, reason, "guard"),)
            # The patch was withheld, and only a fresher root can tell if it is needed.
            if self.ref in self.unmet:
                self._held.update(self._guard)
        return self._guard

    def release_finalizer(self, reason: str) -> None:
        if self.has_finalizer:
            rest = [name for name in self.root.meta.finalizers if name != FINALIZERS[self.root.kind]]
            self.patch(
                self.root, {"metadata": {"finalizers": rest}}, f"remove the finalizer: {reason}", "release"
            )

    # Explanations

    def wait(
        self,
        target: Ref,
        awaiting: Awaiting,
        reason: str,
        group: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> None:
        self.waits.append(
            Wait(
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
            self.wake_after(until - self.now, f"the wait for {target.kind} {target.name} ends")

    def wake_after(self, delay: timedelta, reason: str) -> None:
        wake = max(delay, _SOONEST), reason
        self._wake = wake if self._wake is None else min(self._wake, wake)

    def report(self, level: Level, code: str, message: str, path: str = "", *, event: bool = True) -> None:
        report = Report(root=self.ref, level=level, code=code, message=message, path=path)
        self.reports.append(report)
        if event and level != "info":
            self.announce(code, str(report), warning=True)

    def reject(self, level: Level, code: str, problem: Problem) -> None:
        self.report(level, code, problem.message, problem.path)

    def name_taken(self, obj: Resource) -> None:
        self.report("warning", "NameTaken", f"{obj.ref} exists and does not belong to this {self.root.kind}")
        self.wake_after(RECHECK, f"see whether {obj.kind} {obj.name} has gone")

    def announce(
        self, code: str, message: str, *, warning: bool = False, needs: tuple[str, ...] = ()
    ) -> None:
        key = f"{code}: {message}"
        if key in self.memory.announced:
            self._announced.append(key)
        else:
            self.do(RecordEvent(root=self.ref, code=code, warning=warning, reason=message, needs=needs))

    # The end

    def finish(self) -> RootMemory:
        """Add the requeue, and return what is still worth remembering."""
        if self._wake is not None:
            self.actions.append(Requeue(root=self.ref, after=self._wake[0], reason=self._wake[1]))
        if self.memory is NOTHING and not self.submitter_pod:
            return NOTHING
        # A pass that is held up by the cache has not looked at every step, so it forgets no failure.
        return RootMemory(
            expectations=(*self.unmet.values(), *self._clashes),
            backoffs=self.memory.backoffs if self.unmet else tuple(self._still_failing.values()),
            announced=self.memory.announced if self.unmet else tuple(self._announced),
            submitter_pod=self.submitter_pod,
        )
