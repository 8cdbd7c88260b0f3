"""Reads a pod. Pods outnumber everything else, so only the fields that are used are touched."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Any

import attrs

from ..model._errors import Problem
from ..model._evolve import unguarded
from ..model._frozen import FrozenMap
from ..model._pod import PENDING, RUNNING, ContainerState, PlaceLabels, Pod, Trouble
from ..model.ray import keys
from .containers import ray_container, will_restart
from .fields import (
    NO_FIELDS,
    Fields,
    get_integer,
    get_mapping,
    get_mappings,
    get_text,
    get_text_map,
    get_time,
)
from .metadata import read_identity
from .ray_setup import head_setup, worker_setup
from .scalars import ShapeError

_LABELS = "metadata.labels"
_ANNOTATIONS = "metadata.annotations"
_RAY = "spec.containers[]"
_CONDITION = "status.conditions[]"
_CONTAINER = "status.containerStatuses[]"
_SERVE_PORT = 8000
_GANG_ANNOTATIONS = {"volcano": keys.VOLCANO_GROUP, "yunikorn": keys.TASK_GROUP}
_JUST_CREATED, _NOTHING_SAID = {"phase": PENDING}, Trouble()

RAY_PLACE = PlaceLabels(
    group=keys.GROUP, index=keys.REPLICA_INDEX, replica=keys.REPLICA_NAME, host=keys.HOST_INDEX
)


_UnfinishedPod = unguarded(Pod)


def read_pod(obj: Fields, places: Sequence[PlaceLabels]) -> Pod:
    metadata = get_mapping(obj, "metadata", "")
    pod: Any = object.__new__(_UnfinishedPod)
    _read_identity(pod, metadata)
    _read_labels(pod, dict(get_mapping(metadata, "labels", "metadata")), places)
    annotations, spec = get_mapping(metadata, "annotations", "metadata"), get_mapping(obj, "spec", "")
    _read_annotations(pod, annotations)
    pod.scheduler, pod.gang = _read_scheduling(pod, spec, annotations)
    status = get_mapping(obj, "status", "")
    _read_state(pod, spec, status)
    if pod.node_type == "head":
        _read_head(pod, metadata, annotations, spec, status)
    else:
        pod.setup, pod.serve_port, pod.submitter = worker_setup(spec), _SERVE_PORT, None
        pod.kuberay_version = pod.owner_kind = ""
    pod.__class__ = Pod
    finished: Pod = pod
    return finished


def _read_identity(pod: Any, metadata: Fields) -> None:
    (
        pod.name, pod.namespace, pod.uid, pod.resource_version, pod.owner_uid,
        pod.created, deleted, pod.finalizers,
    ) = read_identity(metadata, "Pod")  # fmt: skip
    pod.deletion_timestamp, pod.grace_seconds = deleted, _grace_seconds(metadata, deleted) if deleted else 0


def _read_labels(pod: Any, labels: dict[str, Any], places: Sequence[PlaceLabels]) -> None:
    for place in places:
        if place.index in labels:
            break
    else:
        for place in places:
            if place.group in labels:
                break
        else:
            place = RAY_PLACE
    index = get_text(labels, place.index, _LABELS)
    pod.index = int(index) if index.isdecimal() and len(index) < 19 else None
    labels.pop(place.index, None)
    pod.replica, pod.host = "", None
    if place.replica in labels or place.host in labels:
        pod.replica, host = get_text(labels, place.replica, _LABELS), get_text(labels, place.host, _LABELS)
        pod.host = int(host) if host.isdecimal() and len(host) < 19 else None
        labels = {key: value for key, value in labels.items() if key not in (place.replica, place.host)}
    try:
        shared = _shared_labels(*labels, *labels.values())
    except TypeError:  # a value that cannot be hashed is not text either
        shared = get_text_map({"labels": labels}, "labels", "metadata")
    pod.labels, pod.group = shared, shared.get(place.group, "")
    pod.cluster, pod.node_type = shared.get(keys.CLUSTER, ""), shared.get(keys.NODE_TYPE, "")
    pod.serve_label, pod.pod_set = shared.get(keys.SERVE, ""), shared.get(keys.KUEUE_POD_SET, "")


@lru_cache(maxsize=256)  # the pods of a group come together
def _shared_labels(*keys_then_values: Any) -> FrozenMap[str, str]:
    labels = FrozenMap(zip(keys_then_values, keys_then_values[len(keys_then_values) // 2 :], strict=False))
    if set(map(type, keys_then_values)) <= {str}:
        return labels
    return get_text_map({"labels": labels}, "labels", "metadata")


def _read_annotations(pod: Any, annotations: Fields) -> None:
    stamped = annotations.get(keys.HASH_VERSION) in keys.HASH_VERSIONS
    pod.spec_hash = intern(get_text(annotations, keys.SPEC_HASH, _ANNOTATIONS)) if stamped else ""
    pod.workload = _workload(annotations) if pod.pod_set else ""


def _read_scheduling(pod: Any, spec: Fields, annotations: Fields) -> tuple[str, str]:
    scheduler = intern(get_text(spec, "schedulerName", "spec"))
    if "schedulingGroup" in spec:
        group = get_mapping(spec, "schedulingGroup", "spec")
        return scheduler, intern(get_text(group, "podGroupName", "spec.schedulingGroup"))
    if key := _GANG_ANNOTATIONS.get(scheduler):
        return scheduler, intern(get_text(annotations, key, _ANNOTATIONS))
    return scheduler, pod.labels.get(keys.POD_GROUP, "")


def _read_head(pod: Any, metadata: Fields, annotations: Fields, spec: Fields, status: Fields) -> None:
    ray, submitter = ray_container(spec), _with(_states(status), "name", keys.SUBMITTER, _CONTAINER)
    pod.setup, pod.serve_port = head_setup(spec, ray, annotations), _serve_port(ray)
    pod.submitter = _submitter_state(spec, submitter) if submitter else None
    pod.kuberay_version, pod.owner_kind = get_text(annotations, keys.KUBERAY_VERSION, _ANNOTATIONS), ""
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            pod.owner_kind = get_text(owner, "kind", "metadata.ownerReferences[]")
            break


def _read_state(pod: Any, spec: Fields, status: Fields) -> None:
    conditions = get_mappings(status, "conditions", "status")
    pod.node = intern(get_text(spec, "nodeName", "spec"))
    pod.gates = _gates(spec) if "schedulingGates" in spec else ()
    pod.phase = intern(get_text(status, "phase", "status") or PENDING)
    pod.readiness = intern(get_text(_with(conditions, "type", "Ready", _CONDITION), "status", _CONDITION))
    pod.ip = get_text(status, "podIP", "status")
    running = pod.phase == RUNNING
    may_have_ended = running and (pod.readiness != "True" or spec.get("restartPolicy") == "Never")
    pod.ray_ended = may_have_ended and _has_ended(spec, status)
    pod.trouble = None if running and pod.readiness == "True" else _trouble(spec, status, conditions)


def _with(entries: Sequence[Fields], key: str, value: str, path: str) -> Fields:
    for entry in entries:
        if entry.get(key) == value:
            return entry
    for entry in entries:  # it is absent only if every entry can be read
        get_text(entry, key, path)
    return NO_FIELDS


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
    return get_integer(port, "containerPort", f"{_RAY}.ports[]", _SERVE_PORT)


def _grace_seconds(metadata: Fields, deleted: datetime) -> int:
    """This field has 64 bits. A period is believed if the delete that it implies has a date."""
    seconds = metadata.get("deletionGracePeriodSeconds")
    if type(seconds) is int and 0 <= seconds <= deleted.timestamp():
        return seconds
    return get_integer(metadata, "deletionGracePeriodSeconds", "metadata")


def _has_ended(spec: Fields, status: Fields) -> bool:
    states = _states(status)
    if all(get_mapping(entry, "state", _CONTAINER).get("terminated") is None for entry in states):
        return False
    ray = ray_container(spec)
    state = _container_state(_with(states, "name", get_text(ray, "name", _RAY), _CONTAINER))
    return state.state == "terminated" and not will_restart(ray, spec, state.exit_code)


def _submitter_state(spec: Fields, entry: Fields) -> ContainerState:
    container = _with(get_mappings(spec, "containers", "spec"), "name", keys.SUBMITTER, _RAY)
    retried = get_text(container, "restartPolicy", _RAY) == "OnFailure"
    restarts = get_integer(entry, "restartCount", _CONTAINER) if retried else 0
    return attrs.evolve(_container_state(entry), restarts=restarts, retried=retried)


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


def _blocking_inits(spec: Fields, status: Fields) -> list[Fields]:
    """A native sidecar never ends, and once it has started it holds nothing up."""
    entries = get_mappings(status, "initContainerStatuses", "status")
    declared = get_mappings(spec, "initContainers", "spec") if entries else ()
    sidecars = [init.get("name") for init in declared if init.get("restartPolicy") == "Always"]
    return [
        entry
        for entry in entries
        # No other init container is ready as it runs, which tells one whose spec was trimmed away.
        if not (entry.get("name") in sidecars or entry.get("ready") is True)
        or entry.get("started") is False
        or _container_state(entry).state != "running"
    ]


def _trouble(spec: Fields, status: Fields, conditions: Sequence[Fields]) -> Trouble:
    if status == _JUST_CREATED:
        return _NOTHING_SAID
    scheduled, ready = (_with(conditions, "type", type_, _CONDITION) for type_ in ("PodScheduled", "Ready"))
    whole = scheduled if scheduled.get("status") == "False" and not status.get("reason") else status
    inits = map(_container_state, _blocking_inits(spec, status))
    containers = map(_container_state, _states(status))
    return Trouble(
        reason=get_text(whole, "reason", "status"),
        message=get_text(whole, "message", "status"),
        unready_reason=get_text(ready, "reason", _CONDITION),
        unready_message=get_text(ready, "message", _CONDITION),
        init_container=next((init for init in inits if init.state != "terminated" or init.exit_code), None),
        container=next((state for state in containers if state.state != "running"), None),
    )
