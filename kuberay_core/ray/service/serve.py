"""Ray Serve on one cluster: the head's serve label, the config, and whether the applications run."""

import hashlib

import attrs

from ..._codec.yaml_text import embedded_mapping
from ...engine.draft import Draft
from ...model import (
    CallRay,
    Document,
    FrozenMap,
    InputError,
    NoReply,
    Pod,
    ProxyHealthy,
    Question,
    RayCluster,
    RayService,
    RayServiceSpec,
    ServeInfo,
    Snapshot,
)
from ...model._memo import cached_on
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.service import ApplicationStatus
from ..cluster.census import Census
from ..dashboard import dashboard_address
from ..features.auth import token_secret
from .sides import read_sides

_LONGEST_RECORD = 100_000  # bytes; an object's annotations may total 256 KiB
_DIGEST = "sha256:"


@attrs.frozen(kw_only=True)
class Reading:
    """`obstacle` is empty if every application runs the config that is wanted."""

    obstacle: str
    asked: bool = True
    applications: FrozenMap[str, ApplicationStatus] = FrozenMap()


def service_questions(snapshot: Snapshot, service: RayService) -> list[Question]:
    if service.terminating:
        return []
    sides, found = read_sides(snapshot.objects, service), []
    for cluster in filter(None, (sides.active, sides.pending)):
        found.append(_serve_question(snapshot, service, cluster))
        found += [_proxy_question(service, head) for head in Census(snapshot.objects, cluster).heads]
    return list(filter(None, found))


def _serve_question(snapshot: Snapshot, service: RayService, cluster: RayCluster) -> Question | None:
    address = holds(cluster.status.conditions, "HeadPodReady") and dashboard_address(snapshot, cluster)
    if not address:
        return None
    url = f"http://{address}/api/serve/applications/?api_type=declarative"
    return Question(
        root=service.ref, topic="serve", url=url, token_secret=token_secret(snapshot.objects, cluster)
    )


def _proxy_question(service: RayService, head: Pod) -> Question | None:
    if service.spec.exclude_head_pod_from_serve_svc or not head.ip:
        return None
    host = f"[{head.ip}]" if ":" in head.ip else head.ip
    return Question(root=service.ref, topic="proxy", url=f"http://{host}:{head.serve_port}/-/healthz")


def label_head(draft: Draft[RayService], cluster: RayCluster) -> None:
    """The serve Service sends requests to the head only while its proxy takes them."""
    for head in Census(draft.objects, cluster).heads:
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


def last_config(cluster: RayCluster) -> str | None:
    """The config that the cluster last accepted, if it is on record."""
    record = cluster.meta.annotations.get(keys.SERVE_CONFIG)
    return None if record is None or record.startswith(_DIGEST) else record


def _record(config: str) -> str:
    data = config.encode(errors="replace")
    return config if len(data) <= _LONGEST_RECORD else _DIGEST + hashlib.sha256(data).hexdigest()


def plan_serve(draft: Draft[RayService], cluster: RayCluster, config: str | None) -> Reading:
    """Make the cluster run `config`. With None, only look."""
    question = _serve_question(draft.snapshot, draft.root, cluster)
    if question is None:
        ready = holds(cluster.status.conditions, "HeadPodReady")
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
    obstacle = (
        _deploy(draft, cluster, config, question, empty=not answer.applications) if config is not None else ""
    )
    lagging = [
        f"{name} is {app.status}"
        for name, app in sorted(answer.applications.items())
        if app.status != "RUNNING"
    ]
    if not obstacle and (lagging or not answer.applications):
        obstacle = f"application {lagging[0]}" if lagging else "it runs no application"
    return Reading(obstacle=obstacle, applications=answer.applications)


@cached_on
def _parsed(_: RayServiceSpec, config: str) -> Document:
    return embedded_mapping(config) or Document()


def _deploy(
    draft: Draft[RayService], cluster: RayCluster, config: str, question: Question, *, empty: bool
) -> str:
    """Send the config if the cluster may not have it. Returns what keeps the cluster from being ready."""
    try:
        body = _parsed(draft.root.spec, config)
    except InputError as error:
        draft.report("warning", "FailedToUpdateServeApplications", str(error), "spec.serveConfigV2")
        return "serveConfigV2 cannot be read"
    annotations, record = cluster.meta.annotations, _record(config)
    in_doubt = keys.SERVE_CONFIG_IN_DOUBT in annotations
    on_record = annotations.get(keys.SERVE_CONFIG) == record and not in_doubt
    if on_record and not (empty and body.thaw().get("applications")):
        return ""
    step, needs = f"deploy to {cluster.name}", tuple[str, ...]()
    if not (on_record or in_doubt) and keys.SERVE_CONFIG in annotations:
        # Set first: should the reply be lost and the spec reverted, the old record would look current.
        reason = "a new Serve config is about to be sent"
        needs = (draft.annotate(cluster, {keys.SERVE_CONFIG_IN_DOUBT: "true"}, reason, "flag"),)
    lack = "has lost its applications" if on_record else "does not have this Serve config"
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
        draft.annotate(cluster, accepted, "record the Serve config that it accepted", "record on", step)
    return "its Serve config is being deployed"
