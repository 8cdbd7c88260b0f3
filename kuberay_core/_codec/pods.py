"""Reads a pod. Pods outnumber everything else, so only the fields that are used are touched."""

from collections.abc import Sequence
from datetime import datetime
from sys import intern

from ..model import _keys as keys
from ..model._errors import Problem
from ..model._pod import ContainerState, Pod, Trouble
from .fields import NO_FIELDS, Fields, get_integer, get_mapping, get_mappings, get_text, get_texts, get_time
from .metadata import read_name, read_namespace, read_owner_uid, read_uid
from .strict import ShapeError

_LABELS = "metadata.labels"
_ANNOTATIONS = "metadata.annotations"
_RAY = "spec.containers[0]"
_CONDITION = "status.conditions[]"
_CONTAINER = "status.containerStatuses[]"


def read_pod(obj: Fields) -> Pod:
    metadata = get_mapping(obj, "metadata", "")
    labels = get_mapping(metadata, "labels", "metadata")
    annotations = get_mapping(metadata, "annotations", "metadata")
    spec, status = get_mapping(obj, "spec", ""), get_mapping(obj, "status", "")
    conditions = get_mappings(status, "conditions", "status")

    name, namespace = read_name(metadata), read_namespace(metadata)
    node_type = intern(get_text(labels, keys.NODE_TYPE, _LABELS))
    phase = intern(get_text(status, "phase", "status") or "Pending")
    readiness = intern(get_text(_with(conditions, "type", "Ready", _CONDITION), "status", _CONDITION))
    index = get_text(labels, keys.REPLICA_INDEX, _LABELS)
    deleted = get_time(metadata, "deletionTimestamp", "metadata") if "deletionTimestamp" in metadata else None
    stamped = annotations.get(keys.HASH_VERSION) == keys.CURRENT_HASH_VERSION
    pod_set = get_text(labels, keys.KUEUE_POD_SET, _LABELS)
    head = node_type == "head"
    submitter = _with(_states(status), "name", keys.SUBMITTER, _CONTAINER) if head else None
    return Pod(  # in the order of its fields: so many keywords would cost an eighth of `load`
        name,
        namespace,
        read_uid(metadata, "Pod", namespace, name),
        get_text(metadata, "resourceVersion", "metadata"),
        read_owner_uid(metadata),
        get_time(metadata, "creationTimestamp", "metadata"),
        deleted,
        _grace_seconds(metadata, deleted) if deleted else 0,
        get_texts(metadata, "finalizers", "metadata"),
        intern(get_text(labels, keys.CLUSTER, _LABELS)),
        node_type,
        intern(get_text(labels, keys.GROUP, _LABELS)),
        int(index) if index.isdecimal() and len(index) < 19 else None,
        get_text(labels, keys.REPLICA_NAME, _LABELS),
        intern(get_text(labels, keys.SERVE, _LABELS)),
        intern(get_text(annotations, keys.SPEC_HASH, _ANNOTATIONS)) if stamped else "",
        pod_set,
        _workload(annotations) if pod_set else "",
        intern(get_text(spec, "nodeName", "spec")),
        _gates(spec) if "schedulingGates" in spec else (),
        _serve_port(_ray_container(spec)) if head else 8000,
        phase,
        readiness,
        get_text(status, "podIP", "status"),
        phase == "Running" and spec.get("restartPolicy") == "Never" and _has_ended(spec, status),
        _container_state(submitter) if submitter else None,
        None if readiness == "True" and phase == "Running" else _trouble(status, conditions),
    )


def _with(entries: Sequence[Fields], key: str, value: str, path: str) -> Fields:
    for entry in entries:
        if entry.get(key) == value:
            return entry
    for entry in entries:  # it is absent only if every entry can be read
        get_text(entry, key, path)
    return NO_FIELDS


def _ray_container(spec: Fields) -> Fields:
    return next(iter(get_mappings(spec, "containers", "spec")), NO_FIELDS)


def _states(status: Fields) -> Sequence[Fields]:
    return get_mappings(status, "containerStatuses", "status")


def _gates(spec: Fields) -> tuple[str, ...]:
    gates = get_mappings(spec, "schedulingGates", "spec")
    return tuple(get_text(gate, "name", "spec.schedulingGates[]") for gate in gates)


def _workload(annotations: Fields) -> str:
    key = keys.KUEUE_SLICE if keys.KUEUE_SLICE in annotations else keys.KUEUE_WORKLOAD
    return get_text(annotations, key, _ANNOTATIONS)


def _serve_port(ray: Fields) -> int:
    port = _with(get_mappings(ray, "ports", _RAY), "name", "serve", f"{_RAY}.ports[]")
    return get_integer(port, "containerPort", f"{_RAY}.ports[]", 8000)


def _grace_seconds(metadata: Fields, deleted: datetime) -> int:
    """This field has 64 bits. A period is believed if the delete that it implies has a date."""
    seconds = metadata.get("deletionGracePeriodSeconds")
    if type(seconds) is int and 0 <= seconds <= deleted.timestamp():
        return seconds
    return get_integer(metadata, "deletionGracePeriodSeconds", "metadata")


def _has_ended(spec: Fields, status: Fields) -> bool:
    entry = _with(_states(status), "name", get_text(_ray_container(spec), "name", _RAY), _CONTAINER)
    ended = get_mapping(entry, "state", _CONTAINER).get("terminated") is not None
    return ended and _container_state(entry).state == "terminated"  # read in full before a pod is condemned


def _container_state(entry: Fields, field: str = "state") -> ContainerState:
    state = get_mapping(entry, field, _CONTAINER)
    restarted = field == "state" and get_mapping(entry, "lastState", _CONTAINER).get("terminated") is not None
    present = [name for name in ("terminated", "running", "waiting") if state.get(name) is not None]
    if len(present) > 1:
        raise ShapeError(Problem(f"{_CONTAINER}.{field}", "expected one of waiting, running and terminated"))
    name = present[0] if present else "waiting"
    details, path = get_mapping(state, name, f"{_CONTAINER}.{field}"), f"{_CONTAINER}.{field}.{name}"
    return ContainerState(
        name=get_text(entry, "name", _CONTAINER),
        state="terminated" if name == "terminated" else "running" if name == "running" else "waiting",
        reason=get_text(details, "reason", path),
        message=get_text(details, "message", path),
        exit_code=get_integer(details, "exitCode", path),
        finished_at=get_time(details, "finishedAt", path),
        previous=_container_state(entry, "lastState") if restarted else None,
    )


def _trouble(status: Fields, conditions: Sequence[Fields]) -> Trouble:
    scheduled, ready = (_with(conditions, "type", type_, _CONDITION) for type_ in ("PodScheduled", "Ready"))
    whole = scheduled if scheduled.get("status") == "False" else status
    inits = map(_container_state, get_mappings(status, "initContainerStatuses", "status"))
    containers = map(_container_state, _states(status))
    return Trouble(
        reason=get_text(whole, "reason", "status"),
        message=get_text(whole, "message", "status"),
        unready_reason=get_text(ready, "reason", _CONDITION),
        unready_message=get_text(ready, "message", _CONDITION),
        init_container=next((init for init in inits if init.state != "terminated" or init.exit_code), None),
        container=next((state for state in containers if state.state != "running"), None),
    )
