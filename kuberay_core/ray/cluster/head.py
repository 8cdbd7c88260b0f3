"""The head pod. Two running heads would split the cluster, so every doubt ends in waiting."""

from functools import partial

from ...engine.draft import Draft
from ...engine.names import generated
from ...engine.replicas import deaths
from ...engine.replicas.pass_state import is_taken, unseen_names
from ...engine.wording import listed
from ...engine.writer import delete_pod_step
from ...model import CreatePod, DeletionCause, Document, Pod, RayCluster, Ref
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.cluster import ClusterCondition
from .. import names
from .census import Census, may_use
from .pod_actions import CREATE_HEAD, HEAD_POD, awaited_groups, delete_pods, manifest, why_unhealthy

_SEEN_UNSTARTED = "submitter-unstarted"  # a note, so that a restart forgets it
_UNSEEN_POD = "unknown"


def runs_once(cluster: RayCluster) -> bool:
    """Whether a second head would run a RayJob's entrypoint again."""
    return cluster.meta.annotations.get(keys.NO_HEAD_RESTART) == "true"


def provisioned(cluster: RayCluster) -> bool:
    return holds(cluster.status.conditions, ClusterCondition.PROVISIONED)


def submitter_started(pod: Pod) -> bool:
    return pod.submitter is not None and pod.submitter.started


def _had_sidecar_head(cluster: RayCluster) -> bool:
    containers = cluster.spec.head_group_spec.template.spec.containers
    known = cluster.status.head
    return bool(known.pod_name or known.pod_ip) and any(box.name == keys.SUBMITTER for box in containers)


def mark_submitter(draft: Draft[RayCluster], census: Census) -> None:
    """Record which pod ran the submitter, since the pod may go and take the evidence with it.

    Memory holds the fact until the annotation shows. Marking here, not in the job planner, means
    that the planner which creates heads never acts without knowing.
    """
    cluster = draft.root
    if runs_once(cluster) and keys.SUBMITTER_POD not in cluster.meta.annotations:
        seen = next((pod.uid for pod in census.all_heads if submitter_started(pod)), "")
        if census.all_heads:
            draft.notes[_SEEN_UNSTARTED] = ""
        elif _SEEN_UNSTARTED not in draft.notes and _had_sidecar_head(cluster):
            seen = _UNSEEN_POD  # it went while nobody was watching, so its submitter may have run
        if uid := draft.notes.get(keys.SUBMITTER_POD) or seen:
            draft.notes[keys.SUBMITTER_POD] = uid
            reason = "the submitter may have started, so no other head may follow this one"
            draft.annotate(cluster, {keys.SUBMITTER_POD: uid}, reason, "mark")
    else:
        draft.notes.pop(keys.SUBMITTER_POD, None)


def head_is_spent(draft: Draft[RayCluster], census: Census) -> bool:
    """Whether the cluster has lost a head that must not be replaced."""
    cluster = draft.root
    if census.heads or not runs_once(cluster):
        return False
    return (
        provisioned(cluster)
        or keys.SUBMITTER_POD in draft.notes
        or keys.SUBMITTER_POD in cluster.meta.annotations
    )


def watch_head(draft: Draft[RayCluster], census: Census) -> None:
    """Keep count of heads that die without being ready. Every pass calls this, whatever else it does."""
    if draft.notes or any(head.readiness != "True" for head in census.heads):
        blocked = keys.HEAD_GROUP in awaited_groups(draft)
        deaths.observe(
            draft, keys.HEAD_GROUP, census.heads, filter(why_unhealthy, census.heads), blocked=blocked
        )


def plan_head(draft: Draft[RayCluster], census: Census, needs: tuple[str, ...] | None) -> None:
    """`needs` are the steps that a new head depends on, or None if none may be created."""
    if not census.heads:
        draft.keep_failure(CREATE_HEAD)  # a create that got a 5xx is awaited, and has not recovered
    if draft.unmet and keys.HEAD_GROUP in awaited_groups(draft):
        for head in census.heads:
            draft.keep_failure(delete_pod_step(head))
        return
    match census.heads:
        case []:
            if needs is not None:
                _create(draft, census, needs)
        case [head]:
            # Until the RayJob has read it, a dead head that ran the submitter is the only evidence.
            evidence = runs_once(draft.root) and not provisioned(draft.root) and submitter_started(head)
            if head.unhealthy and not evidence:
                delete_pods(draft, [head], why_unhealthy(head), HEAD_POD, DeletionCause.UNHEALTHY)
        case heads:
            found = listed([head.name for head in heads])
            draft.report(
                "warning", "MultipleHeadPods", f"there are {len(heads)} heads ({found}); delete all but one"
            )


def _create(draft: Draft[RayCluster], census: Census, needs: tuple[str, ...]) -> None:
    cluster = draft.root
    if old_heads := census.unfinished_heads or _earlier_heads(draft):
        reason = "the old head may still be running, and a second head would split the cluster"
        draft.wait(old_heads[0].ref, "delete", reason, keys.HEAD_GROUP)
        if not may_use(cluster, old_heads[0]):
            message = f"pod {old_heads[0].name} is the head of an earlier cluster of this name"
            draft.report("warning", "EarlierHead", f"{message}; no head is created until it has gone")
        return
    taken = partial(is_taken, draft)
    name = (
        names.fixed_head_name(cluster, draft.settings)
        or next(iter(unseen_names(draft, keys.HEAD_GROUP)), "")
        or generated(names.head_pod_stem(cluster.name) + "-", f"{cluster.uid}/{draft.now}", taken)
    )
    if taken(name):
        draft.wait(
            Ref("Pod", draft.namespace, name), "delete", "the new head needs its name", keys.HEAD_GROUP
        )
    elif not (deaths.delays(draft, keys.HEAD_GROUP) or draft.hold_back(CREATE_HEAD)):
        deaths.expect(draft, keys.HEAD_GROUP, [deaths.NO_INDEX])
        draft.do(
            CreatePod(
                root=draft.ref,
                name=name,
                group=keys.HEAD_GROUP,
                manifest=Document.of(manifest(draft, cluster.spec.head_group_spec)),
                reason="the cluster has no head",
                step=CREATE_HEAD,
                noun=HEAD_POD,
                needs=needs,
            )
        )


def _earlier_heads(draft: Draft[RayCluster]) -> list[Pod]:
    """Our head Service would select them, and so our workers would join them."""
    heads = draft.objects.heads(draft.namespace, draft.root.name)
    return [pod for pod in heads if pod.owner_kind == draft.root.kind and not pod.finished]
