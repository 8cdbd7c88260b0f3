"""The edits of `rayClusterConfig` that need no new cluster: sizes, tolerations, gates and a resumption.

Kueue, the autoscaler and people write to the same fields of the cluster. So the cluster has a record of
what the goal last said, and takes only what the goal has changed since.
"""

from ...engine.edits import edits, fingerprint
from ...engine.patches import parsed_record
from ...model import ClusterSpec, Document, RayCluster, WorkerGroup
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import Group

_IN_POD = ("tolerations", "schedulingGates")
_SIZES = ("replicas", "minReplicas", "maxReplicas")


def _fields(group: Group) -> Json:
    pod = group.template.document.thaw().get("spec", {})
    fields = {field: pod.get(field) for field in _IN_POD}
    if isinstance(group, WorkerGroup):
        fields |= zip(_SIZES, (group.replicas, group.min_replicas, group.max_replicas), strict=True)
    return fields


def _view(spec: ClusterSpec) -> Json:
    workers = {group.group_name: _fields(group) for group in spec.worker_group_specs}
    return {"head": _fields(spec.head_group_spec), "workers": workers}


@cached_on
def goal_record(goal: ClusterSpec) -> str:
    return Document.of({"groups": fingerprint(_view(goal)), "suspend": _written_suspend(goal)}).text


@cached_on
def _written_suspend(goal: ClusterSpec) -> bool | None:
    """Writing `false` where nothing stood is an edit too."""
    return goal.suspend if "suspend" in goal.document.thaw() else None


def follow_goal(goal: ClusterSpec, cluster: RayCluster, *, outgoing: bool) -> tuple[Json, str]:
    """The merge patch for the cluster's spec, and its next record.

    An outgoing cluster is only ever resumed. A cluster with no record only gets one.
    """
    stored, record = cluster.meta.annotations.get(keys.GOAL), goal_record(goal)
    if stored == record or not (old := parsed_record(stored)):
        return {}, record
    patch: Json = {}
    if old.get("suspend") != _written_suspend(goal) and not goal.suspend and cluster.spec.suspend:
        patch["suspend"] = False
    if outgoing:
        return patch, Document.of(old | {"suspend": _written_suspend(goal)}).text
    return patch | _group_edits(old.get("groups"), goal, cluster.spec), record


def _group_edits(stamp: object, goal: ClusterSpec, spec: ClusterSpec) -> Json:
    wanted = _view(goal)
    changes, patch = edits(stamp, _view(spec), wanted), dict[str, object]()
    if head := changes.get("head"):
        patch["headGroupSpec"] = {"template": {"spec": head}}
    groups = spec.document.thaw().get("workerGroupSpecs", [])
    for group, live in zip(groups, spec.worker_group_specs, strict=True):
        if live.group_name in wanted["workers"]:
            change = changes.get("workers", {}).get(live.group_name, {})
            if spec.enable_in_tree_autoscaling:
                change.pop("replicas", None)
            if change.get("minReplicas", live.min_replicas) > change.get("maxReplicas", live.max_replicas):
                # Another has moved the other bound, and the two together would be invalid.
                change |= {bound: wanted["workers"][live.group_name][bound] for bound in _SIZES[1:]}
            for field, value in change.items():
                holder = group["template"].setdefault("spec", {}) if field in _IN_POD else group
                holder[field] = value
                if value is None:
                    del holder[field]
            if change:
                patch["workerGroupSpecs"] = groups
    return patch


def unapplied_sizes(goal: ClusterSpec, spec: ClusterSpec) -> list[str]:
    """The groups whose size is not the goal's, other than by autoscaling."""

    def size(group: WorkerGroup) -> tuple[int, ...]:
        return (
            group.min_replicas,
            group.max_replicas,
            0 if spec.enable_in_tree_autoscaling else group.replicas,
        )

    wanted = {group.group_name: size(group) for group in goal.worker_group_specs}
    return [g.group_name for g in spec.worker_group_specs if wanted.get(g.group_name, size(g)) != size(g)]
