"""The coscheduling plugin of scheduler-plugins. A RayJob's cluster is a gang like any other."""

from ...engine.controller import Owns, Permission, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need, NewPod
from ...model import RayCluster
from ...model.ray import keys
from .. import names
from ..cluster.suspension import Suspension
from ..kinds import RAY_CLUSTER
from ..pods.requests import LIMIT_RANGE
from . import common
from .kinds import PLUGINS_POD_GROUP
from .pod_group import empty_pod_group, keep_pod_group
from .size import EMPTY, is_active, size

NAME, _SCHEDULER = "scheduler-plugins", "scheduler-plugins-scheduler"


def _edit_pod(pod: NewPod) -> None:
    pod.manifest["spec"]["schedulerName"] = _SCHEDULER
    if common.asks_for_gang(pod.root):
        common.mark(pod.manifest, labels={keys.POD_GROUP: pod.root.name})


def _keep(draft: Draft[RayCluster]) -> list[Need]:
    """Without the label it is emptied and not deleted, since pods that name it may still be waiting."""
    cluster = draft.root
    common.report_overridden(draft, _SCHEDULER)
    if not is_active(cluster):
        return []
    wanted = size(draft.snapshot, cluster, gang=cluster.name) if common.asks_for_gang(cluster) else EMPTY
    return [keep_pod_group(draft, PLUGINS_POD_GROUP, cluster.name, wanted, {})]


def _release(suspension: Suspension) -> None:
    empty_pod_group(suspension.draft, PLUGINS_POD_GROUP, suspension.draft.root.name)


FEATURES = (
    Feature(
        name=NAME,
        of=RAY_CLUSTER,
        enabled=common.Chosen(NAME),
        owns=[Owns(PLUGINS_POD_GROUP, ["create", "patch"])],
        # To become the controller of one that KubeRay made, where OwnerReferencesPermissionEnforcement is on.
        permissions=[Permission(PLUGINS_POD_GROUP.group, PLUGINS_POD_GROUP.plural, ["delete"])],
        reads=[Reads(PLUGINS_POD_GROUP, names.own), LIMIT_RANGE],
        wanted=_keep,
        edits={NewPod: _edit_pod, Suspension: _release},
    ),
)
