"""Frozen values: resources, snapshots, memory, settings and actions."""

from ._actions import (
    Action,
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    DeletionCause,
    MarkFailed,
    Patch,
    RecordEvent,
    Requeue,
    WriteStatus,
)
from ._answers import Answer, Answered, NoReply, NotFound, Question
from ._dependents import Job, Object, Secret, Service, Unreadable
from ._errors import InputError, Problem
from ._frozen import Document, FrozenMap
from ._memory import Backoff, Expectation, Memory, RootMemory
from ._meta import Condition, Meta, Ref, Resource
from ._plan import Plan, Planner, Report, Snapshot, Wait
from ._pod import ContainerState, PlaceLabels, Pod
from ._quantity import Quantity
from ._settings import Settings
from ._store import Store, UnreadableError
from ._template import PodTemplate
from .ray.answers import JobInfo, ProxyHealthy, ServeInfo
from .ray.cluster import ClusterSpec, ClusterStatus, RayCluster, WorkerGroup
from .ray.cron import RayCronJob
from .ray.job import JobSpec, JobStatus, RayJob
from .ray.service import ApplicationStatus, RayService, RayServiceSpec, RayServiceStatus

__all__ = [
    "Action",
    "Answer",
    "Answered",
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
    "DeletionCause",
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
    "Object",
    "Patch",
    "PlaceLabels",
    "Plan",
    "Planner",
    "Pod",
    "PodTemplate",
    "Problem",
    "ProxyHealthy",
    "Quantity",
    "Question",
    "RayCluster",
    "RayCronJob",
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
