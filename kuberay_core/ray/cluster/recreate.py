"""The Recreate upgrade: when the spec changes, every pod is replaced."""

from ...engine.draft import Draft, delete_pod_step
from ...model import Pod, RayCluster
from .census import Census
from .head import provisioned, runs_once
from .pod_actions import ANY_POD, delete_pods
from .spec_hash import spec_hash, stamp


def plan_recreate(draft: Draft[RayCluster], census: Census) -> bool:
    """Returns whether an upgrade is under way, in which case nothing else is done to pods."""
    digest, live = spec_hash(draft.root.spec), census.live

    def outdated(pod: Pod) -> bool:
        return pod.spec_hash not in ("", digest)

    # New workers could join an old head, so they wait until it is gone or has stopped for good.
    old_heads = [pod for pod in census.unfinished_heads if outdated(pod)]
    victims = live if old_heads else [pod for pod in live if outdated(pod)]
    if not (old_heads or victims):
        unstamped = [pod for pod in live if not pod.spec_hash]
        for pod in unstamped[: draft.settings.max_creates_per_group]:
            draft.annotate(
                pod, stamp(digest), "record today's spec, so that a later edit is noticed", "stamp"
            )
        return False
    # Such a cluster gets a new head only once its status no longer says that it has had one.
    if not (runs_once(draft.root) and provisioned(draft.root)):
        delete_pods(draft, victims, "the spec has changed, and the upgrade strategy is Recreate", ANY_POD)
    for head in old_heads:
        draft.wait(head.ref, "delete", "new workers could join the old head")
    # A worker whose delete is refused backs off alone, and must not keep the new cluster from being built.
    return bool(old_heads) or any(draft.last_failure(delete_pod_step(pod)) is None for pod in victims)
