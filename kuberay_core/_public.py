"""The names that the package itself offers."""

from ._codec.kinds import Kind
from ._codec.memory import memory_from_json, memory_to_json
from .engine.conditions import Conditions
from .engine.controller import Controller, Owns, Permission, Reads
from .engine.draft import Draft
from .engine.feature import CleanUp, Feature, Need, NewPod
from .engine.operator import Operator
from .engine.remote import Remote
from .engine.replicas import keep_replicas
from .engine.termination import is_stuck, kai_status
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
from .ray.cluster.suspension import Suspension
from .ray.defaults import KUBERAY, load, plan, plan_clusters, plan_jobs, plan_services, questions, update
from .ray.job.hooks import Attempt, JobCluster, Submitter
from .ray.job.submitter_manifest import Sidecar
from .ray.kueue.derive import pod_sets
from .ray.kueue.gates import Ungating, pods_to_ungate
from .ray.kueue.values import PodSet, Workload
from .ray.pods.hooks import CleanUpPod, NewCluster, RayClient, RayPod, RayStart

__all__ = [
    "KUBERAY",
    "Action",
    "Attempt",
    "CallRay",
    "CleanUp",
    "CleanUpPod",
    "Conditions",
    "Controller",
    "Create",
    "CreatePod",
    "Delete",
    "DeletePod",
    "Draft",
    "Feature",
    "InputError",
    "JobCluster",
    "Kind",
    "MarkFailed",
    "Memory",
    "Need",
    "NewCluster",
    "NewPod",
    "Operator",
    "Owns",
    "Patch",
    "Permission",
    "Plan",
    "Planner",
    "PodSet",
    "RayClient",
    "RayPod",
    "RayStart",
    "Reads",
    "RecordEvent",
    "Ref",
    "Remote",
    "Report",
    "Requeue",
    "Settings",
    "Sidecar",
    "Snapshot",
    "Submitter",
    "Suspension",
    "Ungating",
    "Wait",
    "Workload",
    "WriteStatus",
    "is_stuck",
    "kai_status",
    "keep_replicas",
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
