"""What each event does to a world."""

from collections.abc import Mapping
from typing import Any

from rpds import HashTrieMap

from .._codec.merge import replacement
from .._codec.metadata import read_name, read_namespace
from ..model import InputError, Ref
from ..model.ray import keys
from . import _autoscaler, _controller, _kubelet, _ray, _server, _submitters, events
from ._state import Task
from ._turn import Turn
from .trees import (
    CLUSTER_SPEC_FIELD,
    EMPTY,
    Tree,
    cluster_spec,
    dig,
    finished,
    label,
    merged,
    name_of,
    owner_of,
    phase,
    ref_of,
    terminating,
    uid_of,
)

ACTOR = "scenario"
_ROOT_KINDS = ("RayService", "RayJob", "RayCluster")


def happen(turn: Turn, event: events.Event) -> None:
    turn.note(ACTOR, str(event))
    turn.pristine &= isinstance(event, events.Heal)
    if not _acted(turn, event):
        turn.note(ACTOR, "but there is nothing for that to act on")


def _acted(turn: Turn, event: events.Event) -> bool:
    match event:
        case events._OnPod():
            pod = _pick_pod(turn, event)
            return pod is not None and _on_pod(turn, event, pod)
        case events._OnResource():
            roots = _roots(turn, event.name)
            return bool(roots) and _on_resource(turn, event, roots[0])
        case events.Apply():
            _apply(turn, event.manifest.thaw())
        case events.SetQuota(pods=None):
            return _user(turn, "delete", Ref("ResourceQuota", event.namespace, "pods"))
        case events.SetQuota():
            metadata = {"name": "pods", "namespace": event.namespace}
            _apply(
                turn, {"kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": event.pods}}}
            )
        case events.Bind():
            pod = turn.get(Ref("Pod", event.namespace, event.pod))
            if pod is None or pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates"):
                return False
            turn.patch("scheduler", pod, {"spec": {"nodeName": event.node}})
        case events.RestoreNodes():
            _kubelet.restore_nodes(turn)
        case events.FailJob():
            jobs = [
                (head, job) for head in _ray.running_heads(turn) for job in _ray.memory_of(turn, head).jobs
            ]
            return sum(_ray.end_job(turn, head, job, "FAILED") for head, job in jobs) > 0
        case events.ForgetJobs():
            turn.heads = HashTrieMap()
            _submitters.nudge(turn)
        case events.RestartController():
            _controller.restart(turn)
        case events.Heal():
            _heal(turn)
        case events.StallPods() | events.CutDashboard() | events.LagCache() | events.RefuseRequests():
            turn.troubles += ((event, turn.now + event.lasting),)
            turn.later("recover", after=event.lasting)
        case events.FailSubmitter() | events.LoseReply() | events.CrashController():
            turn.troubles += ((event, None),)
            _submitters.nudge(turn)
        case _:
            raise InputError(f"{type(event).__name__} is not an event that the simulator knows")
    return True


def _user(turn: Turn, verb: _server.Verb, ref: Ref, body: Mapping[str, Any] = EMPTY) -> bool:
    return _server.write(turn, "user", verb, ref, body)[0] != 404


def _apply(turn: Turn, manifest: Mapping[str, Any]) -> None:
    metadata = manifest["metadata"]
    ref = Ref(manifest["kind"], read_namespace(metadata), read_name(metadata))
    if existing := turn.get(ref):
        _user(
            turn,
            "update",
            ref,
            {**manifest, "spec": replacement(existing.get("spec", EMPTY), manifest.get("spec", EMPTY))},
        )
    elif ref.kind in _server.SERVED:
        _user(turn, "create", ref, manifest)


def apply_again(turn: Turn, task: Task) -> None:
    manifest, turn.reborn = turn.reborn[task.target], turn.reborn.remove(task.target)
    _apply(turn, manifest)


def recover(turn: Turn, _: Task | None = None) -> None:
    turn.troubles = tuple((event, end) for event, end in turn.troubles if end is None or end > turn.now)
    for _event, end in turn.troubles:
        if end is not None:
            turn.later("recover", after=end - turn.now)
    for cluster in turn.objects.of_kind("RayCluster"):
        for pod in turn.objects.pending(*ref_of(cluster)[1:]):
            _kubelet.expect_start(turn, pod)


def _heal(turn: Turn) -> None:
    turn.troubles = ()
    turn.cancel("recover")
    recover(turn)
    for quota in turn.objects.of_kind("ResourceQuota"):
        _user(turn, "delete", ref_of(quota))


def _roots(turn: Turn, name: str) -> list[Tree]:
    roots = [root for kind in _ROOT_KINDS for root in turn.objects.of_kind(kind)]
    return [root for root in roots if (name_of(root) == name if name else not owner_of(root))]


def _clusters(turn: Turn, root: Tree) -> list[Tree]:
    """Oldest first."""
    if root["kind"] == "RayCluster":
        return [root]
    selected = dig(root, "spec", "clusterSelector", keys.CLUSTER)
    found = [obj for obj in turn.objects.owned_by(uid_of(root)) if obj["kind"] == "RayCluster"]
    found += filter(None, [selected and turn.get(Ref("RayCluster", root["metadata"]["namespace"], selected))])
    return sorted(found, key=lambda cluster: cluster["metadata"]["creationTimestamp"])


def _group(spec: Tree, name: str) -> Tree | None:
    return next(
        (group for group in spec.get("workerGroupSpecs", ()) if name in ("", group["groupName"])), None
    )


def _edit_cluster_spec(turn: Turn, root: Tree, patch: dict[str, Any]) -> bool:
    field = CLUSTER_SPEC_FIELD.get(root["kind"])
    return _user(turn, "update", ref_of(root), {"spec": {field: patch} if field else patch})


def _with_image(group: Tree, image: str) -> Tree:
    containers = dig(group, "template", "spec", "containers", default=())
    changed = [{**container, "image": image} for container in containers[:1]] + list(containers[1:])
    updated: Tree = merged(group, {"template": {"spec": {"containers": changed}}})
    return updated


def _on_resource(turn: Turn, event: events.Event, root: Tree) -> bool:
    ref, spec = ref_of(root), cluster_spec(root)
    match event:
        case events.Edit():
            return _user(turn, "update", ref, event.patch.thaw())
        case events.Suspend() | events.Resume():
            return _user(
                turn, "update", ref, {"spec": {"suspend": isinstance(event, events.Suspend) or None}}
            )
        case events.Scale() if chosen := _group(spec, event.group):
            groups = [
                {**g, "replicas": event.replicas} if g is chosen else g for g in spec["workerGroupSpecs"]
            ]
            return _edit_cluster_spec(turn, root, {"workerGroupSpecs": groups})
        case events.SetImage() if spec:
            workers = [_with_image(group, event.image) for group in spec.get("workerGroupSpecs", ())]
            head = _with_image(spec["headGroupSpec"], event.image)
            return _edit_cluster_spec(
                turn, root, {"headGroupSpec": head, "workerGroupSpecs": workers or None}
            )
        case events.Autoscale():
            for cluster in _clusters(turn, root):
                if cluster["spec"].get("enableInTreeAutoscaling") and (
                    group := _group(cluster["spec"], event.group)
                ):
                    _autoscaler.resize(turn, cluster, group, event.replicas)
                    return True
        case events.Remove():
            victims = _clusters(turn, root) if event.cluster else [root]
            return bool(victims) and _user(turn, "delete", ref_of(victims[0]))
        case events.Recreate():
            kept = {key: root["metadata"].get(key) for key in ("name", "namespace", "labels", "annotations")}
            turn.reborn = turn.reborn.insert(
                ref, merged(None, {"kind": ref.kind, "metadata": kept, "spec": root["spec"]})
            )
            return _user(turn, "delete", ref)
    return False


def _pick_pod(turn: Turn, event: events._OnPod) -> Tree | None:
    if event.pod:
        return next((pod for pod in turn.objects.of_kind("Pod") if name_of(pod) == event.pod), None)
    for cluster in (cluster for root in _roots(turn, event.name)[:1] for cluster in _clusters(turn, root)):
        namespace, name = ref_of(cluster)[1:]
        pods = (
            turn.objects.heads(namespace, name)
            if event.group == "head"
            else turn.objects.pods(namespace, name)
        )
        fitting = [
            pod for pod in pods if _fits(event, pod) and owner_of(pod).get("uid") in (None, uid_of(cluster))
        ]
        if fitting:
            return min(
                fitting, key=lambda pod: (_number(pod, keys.REPLICA_INDEX), _number(pod, keys.HOST_INDEX))
            )
    return None


def _number(pod: Tree, key: str) -> int:
    return int(label(pod, key)) if label(pod, key).isdecimal() else 0


def _fits(event: events._OnPod, pod: Tree) -> bool:
    if terminating(pod) or event.group == "head":
        return not terminating(pod)
    in_group = label(pod, keys.NODE_TYPE) == "worker" and event.group in ("", label(pod, keys.GROUP))
    return in_group and event.index in (None, _number(pod, keys.REPLICA_INDEX))


def _on_pod(turn: Turn, event: events.Event, pod: Tree) -> bool:
    node = pod["spec"].get("nodeName")
    reachable = node and not _kubelet.on_lost_node(turn, pod)
    match event:
        case events.EvictPod():
            _user(turn, "delete", ref_of(pod))
        case events.PinPod():
            finalizers = sorted({*pod["metadata"].get("finalizers", ()), "example.com/pinned"})
            _user(turn, "update", ref_of(pod), {"metadata": {"finalizers": finalizers}})
        case events.LoseNode() if reachable:
            _kubelet.lose_node(turn, node)
        case events.FailPod() if reachable and not finished(pod):
            _kubelet.fail(turn, pod, reason="Evicted", message="The node was low on memory.")
        case events.FailContainer() if phase(pod) == "Running" and _kubelet.runs_ray(turn, pod):
            _kubelet.crash_ray(turn, pod)
        case _:
            return False
    return True
