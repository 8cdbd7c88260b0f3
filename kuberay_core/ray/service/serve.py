"""Ray Serve on one cluster: the head's serve label, the config, and whether the applications run."""

from ipaddress import ip_address

import attrs

from ...engine.draft import Draft
from ...model import (
    CallRay,
    Document,
    FrozenMap,
    NoReply,
    Pod,
    ProxyHealthy,
    Question,
    RayCluster,
    RayService,
    ServeInfo,
    Snapshot,
)
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.cluster import ClusterCondition
from ...model.ray.service import ApplicationState, ApplicationStatus
from ..cluster.census import Census, live_heads
from ..dashboard import dashboard_address
from ..features.auth import token_secret
from .applications import shortened, storable
from .capacity import at_capacity, capacity_of, in_doubt, runs_unscaled
from .serve_config import accepted_digest, digest_of, has_room_for, parsed_config
from .sides import read_sides

_LONGEST_OBSTACLE = 200  # bytes


@attrs.frozen(kw_only=True)
class Reading:
    """`obstacle` is empty if every application runs the config that is wanted."""

    obstacle: str
    asked: bool = True
    answered: bool = False
    current: bool = False  # it has answered, and has its config and capacity
    applications: FrozenMap[str, ApplicationStatus] = FrozenMap()


def service_questions(snapshot: Snapshot, service: RayService) -> list[Question]:
    if service.terminating:
        return []
    sides, found = read_sides(snapshot.objects, service), []
    for cluster in filter(None, (sides.active, sides.pending)):
        found.append(_serve_question(snapshot, service, cluster))
        found += [_proxy_question(service, head) for head in live_heads(snapshot.objects, cluster)]
    return list(filter(None, found))


def _serve_question(snapshot: Snapshot, service: RayService, cluster: RayCluster) -> Question | None:
    address = holds(cluster.status.conditions, ClusterCondition.HEAD_READY) and dashboard_address(
        snapshot, cluster
    )
    if not address:
        return None
    url = f"http://{address}/api/serve/applications/?api_type=declarative"
    return Question(
        root=service.ref, topic="serve", url=url, token_secret=token_secret(snapshot.objects, cluster)
    )


def _proxy_question(service: RayService, head: Pod) -> Question | None:
    if service.spec.exclude_head_pod_from_serve_svc:
        return None
    try:
        address = ip_address(head.ip.partition("%")[0])
    except ValueError:  # it has none yet
        return None
    host = f"[{address}]" if address.version == 6 else address
    return Question(root=service.ref, topic="proxy", url=f"http://{host}:{head.serve_port}/-/healthz")


def running_config(draft: Draft[RayService], cluster: RayCluster) -> str | None:
    """For a cluster that was taken over: KubeRay keeps its config only in memory, but Ray has a copy."""
    question = None if accepted_digest(cluster) else _serve_question(draft.snapshot, draft.root, cluster)
    answer = draft.snapshot.answers.get(question) if question else None
    if not (isinstance(answer, ServeInfo) and answer.config):
        return None
    text = answer.config.text
    faithful = parsed_config(draft.root.spec, text) == answer.config
    return text if faithful and has_room_for(draft.root, text) else None


def label_head(draft: Draft[RayService], cluster: RayCluster) -> None:
    """The serve Service sends requests to the head only while its proxy takes them."""
    for head in live_heads(draft.objects, cluster):
        question = _proxy_question(draft.root, head)
        answer = draft.snapshot.answers.get(question) if question else NoReply()
        wanted = str(isinstance(answer, ProxyHealthy)).lower()
        if answer is not None and head.serve_label != wanted:
            reason = "its Serve proxy is healthy" if wanted == "true" else "it should get no requests"
            draft.patch(
                head,
                {"metadata": {"labels": {keys.SERVE: wanted}}},
                f"{keys.SERVE}={wanted}: {reason}",
                "label",
                noun="HeadPodServeLabel",
            )


def has_serving_pod(draft: Draft[RayService], cluster: RayCluster) -> bool:
    """Whether the serve Service would have an endpoint. A head that is about to lose its label is none."""
    census = Census(draft.objects, cluster)
    pods = [pod for pods in census.workers.values() for pod in pods]
    for head in census.heads:
        question = _proxy_question(draft.root, head)
        if question and isinstance(draft.snapshot.answers.get(question), ProxyHealthy):
            pods.append(head)
    return any(pod.ready and pod.serve_label == "true" for pod in pods)


def plan_serve(draft: Draft[RayService], cluster: RayCluster, config: str | None) -> Reading:
    """Make the cluster run `config`. With None, only look."""
    question = _serve_question(draft.snapshot, draft.root, cluster)
    if question is None:
        ready = holds(cluster.status.conditions, ClusterCondition.HEAD_READY)
        return Reading(
            obstacle="it has no head Service with a port named dashboard"
            if ready
            else "its head is not ready"
        )
    answer = draft.snapshot.answers.get(question)
    if answer is None:
        return Reading(obstacle="Ray was not asked about its applications", asked=False)
    if not isinstance(answer, ServeInfo):
        why = answer.why if isinstance(answer, NoReply) else "not an answer about Serve"
        return Reading(obstacle=f"its dashboard gave no answer ({why})")
    # The answer predates anything sent in this pass, so a cluster that gets a config is not ready.
    obstacle = _deploy(draft, cluster, config, question, answer) if config is not None else ""
    current = not obstacle and not in_doubt(cluster)

    states = ((name, app.status) for name, app in answer.applications.items())
    if lagging := min((entry for entry in states if entry[1] != ApplicationState.RUNNING), default=None):
        obstacle = obstacle or shortened(f"application {lagging[0]} is {lagging[1]}", _LONGEST_OBSTACLE)
    elif not answer.applications:
        obstacle = obstacle or "it runs no application"
    applications, left_out = storable(answer.applications, draft.hide_secrets)
    if left_out:
        message = (
            f"the status has no room for {left_out} of the applications and deployments on {cluster.name}"
        )
        draft.report("info", "StatusShortened", message)
    return Reading(obstacle=obstacle, answered=True, current=current, applications=applications)


def _deploy(
    draft: Draft[RayService], cluster: RayCluster, config: str, question: Question, answer: ServeInfo
) -> str:
    """Send the config if the cluster may not have it. Returns what keeps the cluster from being ready."""
    body = parsed_config(draft.root.spec, config)
    if not isinstance(body, Document):
        return "serveConfigV2 cannot be read"
    annotations, record = cluster.meta.annotations, digest_of(config)
    capacity, flagged = capacity_of(draft.root, cluster), in_doubt(cluster)
    unscaled = runs_unscaled(cluster, body, record, capacity, answer)
    if unscaled:
        message = f"has a target_capacity that KubeRay overrode; cluster {cluster.name} takes the next edit"
        draft.report("warning", "ChangeNotApplied", message, "spec.serveConfigV2")
    body = at_capacity(body, capacity, scaled=not unscaled)
    on_record = accepted_digest(cluster) == record and not flagged
    emptied = not answer.applications and body.thaw().get("applications")
    resized = capacity is not None and answer.target_capacity not in (
        None,
        body.thaw().get("target_capacity"),
    )
    if on_record and not (emptied or resized):
        return ""
    step, needs = f"deploy to {cluster.name}", tuple[str, ...]()
    if not (on_record or flagged) and keys.SERVE_CONFIG in annotations:
        # Set first: should the reply be lost and the spec reverted, the old record would look current.
        reason = "a new Serve config is about to be sent"
        needs = (draft.annotate(cluster, {keys.SERVE_CONFIG_IN_DOUBT: "true"}, reason, "flag"),)
    lack = "has lost its applications" if on_record and emptied else "does not have this Serve config"
    lack += "" if capacity is None else f", at {capacity}% capacity"
    call = CallRay(
        root=draft.ref,
        operation="deploy-serve",
        url=question.url.partition("?")[0],
        body=body,
        token_secret=question.token_secret,
        reason=f"cluster {cluster.name} {lack}",
        step=step,
        needs=needs,
        noun="ServeApplications",
    )
    if draft.do(call) and not on_record:
        accepted = {keys.SERVE_CONFIG: record, keys.SERVE_CONFIG_IN_DOUBT: None}
        if unscaled or keys.UNSCALED in annotations:
            accepted[keys.UNSCALED] = record if unscaled else None
        draft.annotate(cluster, accepted, "record the Serve config that it accepted", "record on", step)
    return "its Serve config is being deployed"
