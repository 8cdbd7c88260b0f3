"""The body of a Kubernetes Event."""

from typing import Any

from .._codec.kinds import Kind
from ..engine.events import PAST
from ..engine.names import generated
from ..model import RecordEvent, Snapshot
from ..model._frozen import Json

_MAX_NOTE_BYTES = 1024


def event_body(event: RecordEvent, kind: Kind[Any], snapshot: Snapshot, number: int) -> Json:
    root, meta = event.root, getattr(snapshot.objects.peek(event.root), "meta", None)
    controller, now = f"{kind.name.lower()}-controller", snapshot.now.isoformat(timespec="microseconds")
    return {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {
            "name": generated(root.name[:200].rstrip("-.") + ".", f"{root}/{now}/{number}"),
            "namespace": root.namespace or "default",  # where those of a kind with no namespace go
        },
        "regarding": {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "namespace": root.namespace,
            "name": root.name,
            "uid": meta.uid if meta else "",
        },
        "eventTime": now.replace("+00:00", "Z"),
        "type": "Warning" if event.warning else "Normal",
        "action": next(
            (verb for verb in PAST if verb in event.code),
            "Reconcile" if not event.code.startswith("Invalid") else "Validate",
        ),
        "reason": event.code,
        "note": event.reason.encode(errors="replace")[:_MAX_NOTE_BYTES].decode(errors="ignore"),
        "reportingController": controller,
        "reportingInstance": f"kuberay-core-{controller}",
    }
