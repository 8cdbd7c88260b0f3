"""The Recreate upgrade, which replaces every pod when the spec changes, and the stamps that it goes by."""

from ...engine.draft import Draft
from ...engine.wording import listed
from ...engine.writer import delete_pod_step
from ...model import ClusterSpec, DeletionCause, Pod, RayCluster
from ...model._memo import cached_on
from ...model.ray.cluster import ClusterUpgrade
from .census import Census
from .head import provisioned, runs_once
from .pod_actions import ANY_POD, NOT_KUBERAY, delete_pods, pod_stamp
from .spec_hash import earlier_hashes, spec_hash


def recreates(cluster: RayCluster) -> bool:
    return cluster.spec.upgrade_strategy.type == ClusterUpgrade.RECREATE


def plan_recreate(draft: Draft[RayCluster], census: Census) -> bool:
    """Returns whether an upgrade is under way, in which case nothing else is done to pods."""
    spec, live = draft.root.spec, census.live
    digest = spec_hash(spec)

    def outdated(pod: Pod) -> bool:
        return pod.spec_hash not in ("", digest) and pod.spec_hash not in earlier_hashes(spec)

    # New workers could join an old head, so they wait until it is gone or has stopped for good.
    old_heads = [pod for pod in census.unfinished_heads if outdated(pod)]
    victims = live if old_heads else [pod for pod in live if outdated(pod)]
    if not (old_heads or victims):
        heads = [
            pod for pod in census.heads if pod.spec_hash == digest and pod.kuberay_version != NOT_KUBERAY
        ]
        unstamped = [pod for pod in live if not pod.spec_hash]
        _stamp(draft, heads + unstamped, "record today's spec, so that a later edit is noticed")
        return False
    # Such a cluster gets a new head only once its status no longer says that it has had one.
    if not (runs_once(draft.root) and provisioned(draft.root)):
        reason = "the spec has changed, and the upgrade strategy is Recreate"
        delete_pods(draft, victims, reason, ANY_POD, DeletionCause.OUTDATED)
    for head in old_heads:
        draft.wait(head.ref, "delete", "new workers could join the old head")
    # A worker whose delete is refused backs off alone, and must not keep the new cluster from being built.
    return bool(old_heads) or any(draft.last_failure(delete_pod_step(pod)) is None for pod in victims)


@cached_on
def _hashed_otherwise(spec: ClusterSpec) -> tuple[list[str], bool]:
    """The groups with `numOfHosts: 0`, and whether it has a field for idle termination."""
    hostless = [group.group_name for group in spec.worker_group_specs if group.num_of_hosts == 0]
    return hostless, bool(spec.idle_termination_options) or '"idleSuspend"' in spec.document.text


def plan_migration(draft: Draft[RayCluster], census: Census) -> None:
    """Renew the stamps that only version 1 of the hash agrees with, and then mend `numOfHosts: 0`.

    In that order, since version 1 would take the mended spec for an edit. It is done under any strategy,
    because a later switch to Recreate goes by the same stamps.
    """
    cluster, spec = draft.root, draft.root.spec
    hostless, idles = _hashed_otherwise(spec)
    if not (hostless or cluster.misspellings or idles):
        return
    earlier = earlier_hashes(spec)
    pods = dict.fromkeys(census.unfinished_heads + census.live) if earlier else {}
    if stale := [pod for pod in pods if pod.spec_hash in earlier]:
        _stamp(draft, stale, "record its spec under today's version of the hash")
    elif hostless and spec.enable_in_tree_autoscaling:
        groups = spec.document.thaw()["workerGroupSpecs"]
        mended = [{**group, "numOfHosts": 1} if group.get("numOfHosts") == 0 else group for group in groups]
        reason = f"set numOfHosts of {listed(hostless)} from 0 to 1, since Ray's autoscaler divides by it"
        draft.patch(cluster, {"spec": {"workerGroupSpecs": mended}}, reason, "mend")


def _stamp(draft: Draft[RayCluster], pods: list[Pod], reason: str) -> None:
    for pod in pods[: draft.settings.max_creates_per_group]:
        draft.annotate(pod, pod_stamp(draft.root, head=pod.node_type == "head"), reason, "stamp")
