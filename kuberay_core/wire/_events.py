"""Kubernetes Events, under KubeRay's reasons. Like results share one event, so a large scale-up makes one."""

from collections.abc import Iterable

from .._manifests.names import generated
from .._planners.cluster.pod_actions import DELETE_ALL
from .._planners.results import Result, target_of
from .._planners.wording import listed
from ..model import Action, CallRay, Create, CreatePod, Delete, DeletePod, Patch, RecordEvent, Ref, Snapshot
from ..model._frozen import Json
from ..model._keys import HEAD_GROUP

_PAST = {"Create": "Created", "Update": "Updated", "Delete": "Deleted"}
_MAX_NOTE_BYTES = 1024


def _occasion(action: Action) -> tuple[str, str] | None:
    """The verb and noun of an action's event, if it has one."""
    match action:
        case CreatePod():
            return "Create", "HeadPod" if action.group == HEAD_GROUP else "WorkerPod"
        case DeletePod() if action.step.startswith(DELETE_ALL):
            return "Delete", "Pod"
        case DeletePod():
            return "Delete", "HeadPod" if action.group == HEAD_GROUP else "WorkerPod"
        case Create() | Delete() if action.target != action.root:
            job = "RayJobSubmitter" if action.root.kind == "RayJob" else "RedisCleanupJob"
            return type(action).__name__, job if action.target.kind == "Job" else action.target.kind
        case Patch() if action.step.startswith("label Pod "):
            return "Update", "HeadPodServeLabel"
        case Patch() if "spec" in action.patch.thaw():
            return "Update", action.target.kind
        case CallRay(operation="deploy-serve"):
            return "Update", "ServeApplications"
    return None


def events_for(results: Iterable[Result]) -> list[RecordEvent]:
    alike: dict[tuple[Ref, str, bool, str], list[str]] = {}
    for result in results:
        action, failed = result.action, result.state == "refused"
        if (failed or result.state == "done") and (occasion := _occasion(action)):
            verb, noun = occasion
            code = f"FailedTo{verb}{noun}" if failed else _PAST[verb] + noun
            alike.setdefault((action.root, code, failed, result.message or action.reason), []).append(
                target_of(action).name
            )
    return [
        RecordEvent(root=root, code=code, warning=failed, reason=f"{listed(names)}: {why}")
        for (root, code, failed, why), names in alike.items()
    ]


def event_body(event: RecordEvent, snapshot: Snapshot, number: int) -> Json:
    root, meta = event.root, getattr(snapshot.objects.peek(event.root), "meta", None)
    controller = f"{root.kind.lower()}-controller"
    return {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {
            "name": generated(root.name[:200].rstrip("-.") + ".", f"{root}/{snapshot.now}/{number}"),
            "namespace": root.namespace,
        },
        "regarding": {"apiVersion": "ray.io/v1", **root._asdict(), "uid": meta.uid if meta else ""},
        "eventTime": snapshot.now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": "Warning" if event.warning else "Normal",
        "action": next(
            (verb for verb in _PAST if verb in event.code),
            "Reconcile" if not event.code.startswith("Invalid") else "Validate",
        ),
        "reason": event.code,
        "note": event.reason.encode(errors="replace")[:_MAX_NOTE_BYTES].decode(errors="ignore"),
        "reportingController": controller,
        "reportingInstance": f"kuberay-core-{controller}",
    }
