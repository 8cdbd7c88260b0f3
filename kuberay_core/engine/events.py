"""Kubernetes Events about writes. Like results share one event, so a large scale-up makes one."""

from collections.abc import Iterable

from ..model import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    RecordEvent,
    Ref,
    WriteStatus,
)
from ..model._actions import target_of
from ..model._evolve import maker
from ..model._requests import Result
from .wording import listed

PAST = {"Create": "Created", "Update": "Updated", "Delete": "Deleted"}
_VERBS = {CreatePod: "Create", Create: "Create", DeletePod: "Delete", Delete: "Delete"}
_event = maker(RecordEvent)


def event_code(action: Action, *, failed: bool) -> str:
    """Empty if there is no event. Every refused write has one, and a success only if it has a noun."""
    verb = _VERBS.get(type(action), "Update")
    if not failed:
        return PAST[verb] + action.noun if action.noun else ""
    if isinstance(action, CallRay):
        return f"FailedTo{verb}{action.noun}" if action.noun else ""
    status = "Status" if isinstance(action, WriteStatus | MarkFailed) else ""
    return f"FailedTo{verb}{action.noun or target_of(action).kind.partition('.')[0] + status}"


def events_for(results: Iterable[Result]) -> list[RecordEvent]:
    alike: dict[tuple[Ref, str, bool, str], list[str]] = {}
    for result in results:
        action, failed = result.action, result.state == "refused" or result.status_code >= 500
        if isinstance(action, RecordEvent) or not (failed or result.state == "done"):
            continue
        if (failed or action.noun) and (code := event_code(action, failed=failed)):
            occasion = action.root, code, failed, result.message or action.reason
            alike.setdefault(occasion, []).append(target_of(action).name)
    return [
        _event(root=root, code=code, warning=failed, reason=f"{listed(names)}: {why}")
        for (root, code, failed, why), names in alike.items()
    ]
