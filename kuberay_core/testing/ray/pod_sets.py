"""What the pod-set function tells a queue, against the pods that there are."""

from ...model.ray import keys
from ...sim import ray
from ...sim.ray import cluster_spec
from ...sim.stored import label, owner_of, terminating
from .._invariant import Step, Verdicts
from . import truth


def pod_sets_cover_pods(step: Step) -> Verdicts:
    world = step.after
    for cluster in world.list("RayCluster"):
        owner = world.objects.owner(cluster, owner_of(cluster))
        root = owner if owner and owner["kind"] in ("RayJob", "RayService") else cluster
        if truth.invalid(root):
            continue
        workloads = ray.pod_sets_of(world, root)
        counts = {pod_set.name: pod_set.count for workload in workloads for pod_set in workload.pod_sets}
        live = [pod for pod in truth.pods_of(world, cluster) if not terminating(pod)]
        yield "the head has no pod set" if counts.get("head", 0) < 1 else None
        for name, group in truth.groups(cluster_spec(root)).items():
            asked = truth.desired(group) * truth.hosts(group)
            have, count = (
                min(sum(label(pod, keys.GROUP) == name for pod in live), asked),
                counts.get(name.lower(), 0),
            )
            yield f"pod set {name} counts {count}, and the group has {have} pods" if count < have else None
