"""Frozen values: resources, snapshots, memory, settings and actions."""

from ._actions import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    Patch,
    RecordEvent,
    Requeue,
    WriteStatus,
)
from ._answers import Answer, JobInfo, NoReply, NotFound, ProxyHealthy, Question, ServeInfo
from ._cluster import ClusterSpec, ClusterStatus, RayCluster, WorkerGroup
from ._dependents import Job, Secret, Service, Unreadable
from ._errors import InputError, Problem
from ._frozen import Document, FrozenMap
from ._job import JobSpec, JobStatus, RayJob
from ._memory import Backoff, Expectation, Memory, RootMemory
from ._meta import Condition, Meta, Ref, Resource
from ._plan import Plan, Planner, Report, Snapshot, Wait
from ._pod import ContainerState, Pod
from ._quantity import Quantity
from ._service import ApplicationStatus, RayService, RayServiceSpec, RayServiceStatus
from ._settings import Settings
from ._store import Store, UnreadableError
from ._template import PodTemplate

__all__ = [
    "Action",
    "Answer",
    "ApplicationStatus",
    "Backoff",
    "CallRay",
    "ClusterSpec",
    "ClusterStatus",
    "Condition",
    "ContainerState",
    "Create",
    "CreatePod",
    "Delete",
    "DeletePod",
    "Document",
    "Expectation",
    "FrozenMap",
    "InputError",
    "Job",
    "JobInfo",
    "JobSpec",
    "JobStatus",
    "MarkFailed",
    "Memory",
    "Meta",
    "NoReply",
    "NotFound",
    "Patch",
    "Plan",
    "Planner",
    "Pod",
    "PodTemplate",
    "Problem",
    "ProxyHealthy",
    "Quantity",
    "Question",
    "RayCluster",
    "RayJob",
    "RayService",
    "RayServiceSpec",
    "RayServiceStatus",
    "RecordEvent",
    "Ref",
    "Report",
    "Requeue",
    "Resource",
    "RootMemory",
    "Secret",
    "ServeInfo",
    "Service",
    "Settings",
    "Snapshot",
    "Store",
    "Unreadable",
    "UnreadableError",
    "Wait",
    "WorkerGroup",
    "WriteStatus",
]
