"""The KubeRay operator's decisions as values: a snapshot goes in, actions come out, and there is no I/O."""

from ._codec.memory import memory_from_json, memory_to_json
from ._codec.snapshots import load, update
from ._planners.dispatch import plan, plan_clusters, plan_jobs, plan_services, questions
from ._planners.kueue.derive import pod_sets
from ._planners.kueue.gates import Ungating, pods_to_ungate
from ._planners.kueue.values import PodSet, Workload
from ._planners.termination import is_stuck, kai_status
from .model import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    InputError,
    MarkFailed,
    Memory,
    Patch,
    Plan,
    Planner,
    RecordEvent,
    Ref,
    Report,
    Requeue,
    Settings,
    Snapshot,
    Wait,
    WriteStatus,
)

__all__ = [
    "Action",
    "CallRay",
    "Create",
    "CreatePod",
    "Delete",
    "DeletePod",
    "InputError",
    "MarkFailed",
    "Memory",
    "Patch",
    "Plan",
    "Planner",
    "PodSet",
    "RecordEvent",
    "Ref",
    "Report",
    "Requeue",
    "Settings",
    "Snapshot",
    "Ungating",
    "Wait",
    "Workload",
    "WriteStatus",
    "is_stuck",
    "kai_status",
    "load",
    "memory_from_json",
    "memory_to_json",
    "plan",
    "plan_clusters",
    "plan_jobs",
    "plan_services",
    "pod_sets",
    "pods_to_ungate",
    "questions",
    "update",
]
