"""A Workspace is a Ray cluster with a home volume. A namespace's Workspaces share a budget of GPU-hours.

kuberay-core check --operator workspace:operator workspace.yaml
"""

from datetime import datetime, timedelta
from typing import Any

import attrs

from kuberay_core import KUBERAY, Controller, Draft, Kind, Owns
from kuberay_core.kinds import CLAIM, RAY_CLUSTER
from kuberay_core.model import Quantity, Resource


@attrs.frozen(kw_only=True)
class Budget:
    """Given as `Settings(custom={"gpuHours": 8})`."""

    gpu_hours: float = 100


@attrs.frozen(kw_only=True)
class WorkspaceSpec:
    image: str
    gpus: int = attrs.field(default=1, validator=attrs.validators.ge(0))
    storage: Quantity = Quantity.parse("10Gi")


@attrs.frozen(kw_only=True)
class WorkspaceStatus:
    """A meter, which is written only when its rate changes: a settled Workspace gets no writes."""

    phase: str = ""
    gpus: int = 0
    since: datetime | None = None
    gpu_seconds: int = 0  # used before `since`

    def used(self, now: datetime) -> int:
        return self.gpu_seconds + self.gpus * max(int((now - (self.since or now)).total_seconds()), 0)


@attrs.frozen(kw_only=True)
class Workspace(Resource):
    spec: WorkspaceSpec
    status: WorkspaceStatus = WorkspaceStatus()


WORKSPACE = Kind("example.com/v1", "Workspace", "workspaces", type=Workspace, has_status=True)


def claim(workspace: Workspace) -> dict[str, Any]:
    resources = {"requests": {"storage": str(workspace.spec.storage)}}
    return {"spec": {"accessModes": ["ReadWriteOnce"], "resources": resources}}


def cluster(workspace: Workspace, *, suspend: bool) -> dict[str, Any]:
    ray = {"name": "ray", "image": workspace.spec.image}
    head = {
        "containers": [{**ray, "volumeMounts": [{"name": "home", "mountPath": "/home/ray/work"}]}],
        "volumes": [{"name": "home", "persistentVolumeClaim": {"claimName": workspace.name}}],
    }
    worker = {"containers": [{**ray, "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}
    groups = [{"groupName": "gpu", "replicas": workspace.spec.gpus, "template": {"spec": worker}}]
    return {
        "spec": {
            "suspend": suspend,
            "headGroupSpec": {"template": {"spec": head}},
            "workerGroupSpecs": groups,
        }
    }


def plan_workspace(draft: Draft[Workspace]) -> None:
    workspace, now = draft.root, draft.now.replace(microsecond=0)
    if workspace.terminating:
        clusters = draft.objects.owned(RAY_CLUSTER, workspace)
        for owned in clusters:
            draft.delete(owned, "Ray is told to stop before its volume is deleted")
        if not clusters and not draft.expects_any("create"):
            draft.release_finalizer("its cluster is gone")
        return
    draft.hold_finalizer("so that the cluster goes before the volume")

    meters = [other.status for other in draft.objects.all(WORKSPACE, draft.namespace)]
    left = draft.own_settings(Budget).gpu_hours * 3600 - sum(meter.used(now) for meter in meters)
    if left > 0 and (rate := sum(meter.gpus for meter in meters)):
        draft.wake_at(now + timedelta(seconds=left // rate + 1), "the budget runs out")

    home = draft.keep(CLAIM, workspace.name, claim(workspace), "the head needs a home")
    if home.taken:
        return
    wanted, reason = cluster(workspace, suspend=left <= 0), f"{max(left, 0) / 3600:.1f} GPU-hours are left"
    ray = draft.keep(RAY_CLUSTER, workspace.name, wanted, reason, merge=("spec",), needs=home.steps).found

    gpus = workspace.spec.gpus if ray and left > 0 else 0
    phase = "OverBudget" if left <= 0 else "Ready" if ray and ray.status.state == "ready" else "Starting"
    status = attrs.evolve(workspace.status, phase=phase)
    if gpus != status.gpus:
        status = attrs.evolve(status, gpus=gpus, since=now, gpu_seconds=status.used(now))
    draft.write_status(status, f"it is {phase}")


operator = KUBERAY.extended(
    Controller(
        WORKSPACE,
        plan_workspace,
        owns=[RAY_CLUSTER, Owns(CLAIM, verbs=["create"])],
        reads=[WORKSPACE],  # any Workspace's meter wakes the others of its namespace
        finalizer="example.com/workspace",
    )
)
