"""A NetworkPolicy for the head and for each worker group. No pod is created until its own is seen."""

from collections.abc import Iterator
from typing import Any

from ..._codec.kubernetes import NETWORK_POLICY
from ...engine import syntax
from ...engine.controller import Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need
from ...model import ClusterSpec, Document, Problem, RayCluster, Ref
from ...model._dependents import NetworkPolicy
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.job_words import Mode
from ...model.ray.options import NetworkPolicyOptions, NetworkRules
from .. import gates
from ..cluster.census import Census
from ..cluster.pod_actions import awaited_groups
from ..kinds import RAY_CLUSTER
from ..manifests import OPERATOR_LABELS, origin_labels
from ..pods.probes import param_port

_PATH = "spec.networkPolicy"
_RESTRICTED = {"DenyAll": ("Ingress", "Egress"), "DenyAllIngress": ("Ingress",), "DenyAllEgress": ("Egress",)}
_SELECTORS = ("podSelector", "namespaceSelector")  # an empty one selects everything


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    if cluster.spec.network_policy is None:
        return ()
    return _problems(cluster)


@cached_on
def _problems(cluster: RayCluster) -> tuple[Problem, ...]:
    options = cluster.spec.network_policy
    assert options is not None
    if options.mode not in _RESTRICTED:
        return (Problem(f"{_PATH}.mode", f"must be one of {', '.join(_RESTRICTED)}"),)
    return (*_broken_rules(cluster.spec, options), *_cut_off(cluster, options))


def _broken_rules(spec: ClusterSpec, options: NetworkPolicyOptions) -> Iterator[Problem]:
    entries = {f"workerGroups[{at}]": entry for at, entry in enumerate(options.worker_groups)}
    for path, rules in {"head": options.head, "worker": options.worker, **entries}.items():
        for direction, given in ("Ingress", rules.ingress_rules), ("Egress", rules.egress_rules):
            field = f"{_PATH}.{path}.{direction.lower()}Rules"
            if given and direction not in _RESTRICTED[options.mode]:
                yield Problem(field, f"has no effect: {options.mode} allows all {direction.lower()}")
            elif not all(isinstance(rule.thaw(), dict) for rule in given):
                yield Problem(field, "expected a list of mappings")
    groups = [group.group_name for group in spec.worker_group_specs]
    for position, name in enumerate(groups):
        if not syntax.is_dns_label(name):
            message = "must be lower-case letters, digits and '-', since it names a NetworkPolicy"
            yield Problem(f"spec.workerGroupSpecs[{position}].groupName", message)
    for path, entry in entries.items():
        if entry.group_name not in groups:
            yield Problem(f"{_PATH}.{path}.groupName", f"no worker group is named {entry.group_name}")
        elif options.rules_of(entry.group_name) is not entry:
            yield Problem(f"{_PATH}.{path}.groupName", f"an earlier entry is also for {entry.group_name}")


def _cut_off(cluster: RayCluster, options: NetworkPolicyOptions) -> Iterator[Problem]:
    """Nothing is allowed unasked, so say what a direction that is needed and has no rule will break."""

    def warning(path: str, loss: str, allow: str) -> Problem:
        message, remedy = f"is empty, so {loss}", f"add a rule that allows {allow}"
        return Problem(
            f"{_PATH}.{path}", message, code="NetworkPolicyCutsOff", level="warning", remedy=remedy
        )

    spec, origin = cluster.spec, cluster.meta.labels.get(keys.ORIGIN_KIND)
    restricted = _RESTRICTED[options.mode]
    entries = {entry.group_name: f"workerGroups[{at}]" for at, entry in enumerate(options.worker_groups)}
    names = (group.group_name for group in spec.worker_group_specs)
    workers = {entries.get(name, "worker"): options.rules_of(name) for name in names}
    if "Egress" in restricted:
        reviews_tokens = spec.auth_options is not None and spec.auth_options.enable_k8s_token_auth
        for path in (path for path, rules in workers.items() if not rules.egress_rules):
            yield warning(f"{path}.egressRules", "workers cannot look up the head's name and join", "DNS")
        for needed, loss, peer in (
            (cluster.uses_redis, "the head cannot start", "Redis"),
            (spec.enable_in_tree_autoscaling, "the autoscaler cannot work", "the API server"),
            (reviews_tokens, "the head cannot check a token", "the API server"),
            (spec.history_server_options is not None, "the collector stores nothing", "its storage"),
        ):
            if needed and not options.head.egress_rules:
                yield warning("head.egressRules", loss, f"DNS and {peer}")
    if "Ingress" in restricted:
        if origin in ("RayJob", "RayService") and not options.head.ingress_rules:
            loss = f"the operator cannot reach the dashboard, which a {origin} needs"
            serve = ", and it and the clients on Serve's" if origin == "RayService" else ""
            yield warning("head.ingressRules", loss, f"the operator in on the dashboard's port{serve}")
        if spec.head_group_spec.enable_ingress and not options.head.ingress_rules:
            loss = "the Ingress or Route of enableIngress cannot reach the dashboard"
            yield warning("head.ingressRules", loss, "its controller's pods in on the dashboard's port")
        if origin == "RayService" and keys.NO_WORKER_PROXY not in cluster.meta.annotations:
            for path in (path for path, rules in workers.items() if not rules.ingress_rules):
                loss = "the requests that the serve Service sends to these workers are lost"
                yield warning(f"{path}.ingressRules", loss, "the clients in on Serve's port")


def shuts_out_jobs(cluster: RayCluster) -> bool:
    """Whether a RayJob that selects it has no way to its dashboard."""
    options = cluster.spec.network_policy
    return bool(options and "Ingress" in _RESTRICTED.get(options.mode, ()) and not options.head.ingress_rules)


def policy_name(cluster: RayCluster, group: str) -> str:
    return f"{cluster.name}-head" if group == keys.HEAD_GROUP else f"{cluster.name}-workers-{group}"


def _groups(cluster: RayCluster) -> list[str]:
    if cluster.spec.network_policy is None:
        return []
    return [keys.HEAD_GROUP, *(group.group_name for group in cluster.spec.worker_group_specs)]


def _names(cluster: RayCluster) -> list[str]:
    return [policy_name(cluster, group) for group in _groups(cluster)]


def _wanted(draft: Draft[RayCluster]) -> list[Need]:
    needs = [_keep(draft, group) for group in _groups(draft.root)]
    _drop_unwanted(draft)
    return needs


def _keep(draft: Draft[RayCluster], group: str) -> Need:
    name, wanted = policy_name(draft.root, group), _manifest(draft.root, group)
    kept = draft.keep(
        NETWORK_POLICY,
        name,
        wanted.thaw,
        f"spec.networkPolicy isolates group {group}",
        merge=("metadata.labels",),
        replace=("spec",),
        is_current=lambda found: _matches(found, wanted),
    )
    # A create that got no reply, or met a namesake, proves nothing: only the policy itself does.
    ref = Ref(NETWORK_POLICY.key, draft.namespace, name)
    exists = kept.found is not None and not (kept.found.terminating or draft.expects("delete", ref))
    if not (exists or kept.blocked or ref in draft.unmet):
        draft.wait(ref, "create", f"no pod of group {group} is created until it is isolated", group)
    return Need(kept.steps if exists else (), exists, group)


def _drop_unwanted(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    for policy in draft.objects.owned(NETWORK_POLICY, cluster):
        group = policy.meta.labels.get(keys.GROUP, "")
        if policy.name != policy_name(cluster, group) or group in _groups(cluster):
            continue
        if cluster.spec.network_policy is None:
            draft.delete(policy, "spec.networkPolicy has been removed")
            continue
        census = Census(draft.objects, cluster)
        pods = *census.workers.get(group, ()), *census.leaving.get(group, ())
        if all(pod.finished for pod in pods) and group not in awaited_groups(draft):
            draft.delete(policy, f"group {group} is not in the spec, and its pods have gone")


@cached_on
def _manifest(cluster: RayCluster, group: str) -> Document:
    options, head = cluster.spec.network_policy, group == keys.HEAD_GROUP
    assert options is not None
    rules: NetworkRules = options.head if head else options.rules_of(group)
    own = {keys.CLUSTER: cluster.name}
    peers = [{"podSelector": {"matchLabels": own}}]
    node = {keys.NODE_TYPE: "head"} if head else {keys.NODE_TYPE: "worker", keys.GROUP: group}
    allowed = {
        "Ingress": [
            {"from": peers},
            *(_submitter_rule(cluster) if head else ()),
            *(rule.thaw() for rule in rules.ingress_rules),
        ],
        "Egress": [{"to": peers}, *(rule.thaw() for rule in rules.egress_rules)],
    }
    restricted = _RESTRICTED[options.mode]
    spec = {
        "podSelector": {"matchLabels": own | node},
        "policyTypes": list(restricted),
        **{direction.lower(): allowed[direction] for direction in restricted},
    }
    labels = {**OPERATOR_LABELS, **own, keys.GROUP: group}
    return Document.of({"metadata": {"labels": labels}, "spec": _as_stored(spec)})


def _submitter_rule(cluster: RayCluster) -> Iterator[Json]:
    labels = cluster.meta.labels
    of_a_job = cluster.owner_uid and labels.get(keys.ORIGIN_KIND) == "RayJob"
    if of_a_job and labels.get(keys.SUBMISSION_MODE) == Mode.K8S_JOB:
        port = param_port(cluster.spec.head_group_spec.ray_start_params, "dashboard-port", 8265)
        submitter = origin_labels(labels.get(keys.ORIGIN_NAME, ""), "RayJob")
        yield {"from": [{"podSelector": {"matchLabels": submitter}}], "ports": [{"port": port}]}


def _as_stored(value: Any, key: str = "") -> Any:
    """The server drops what is empty, and takes a port to be TCP."""
    if isinstance(value, list):
        return [_as_stored(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _as_stored(item, name) for name, item in value.items()}
    kept = {name: item for name, item in fields.items() if item not in ([], {}) or name in _SELECTORS}
    return {"protocol": "TCP", **kept} if key == "ports" else kept


@cached_on
def _matches(found: NetworkPolicy, manifest: Document) -> bool:
    wanted = manifest.thaw()
    labelled = wanted["metadata"]["labels"].items() <= found.meta.labels.items()
    return bool(labelled and _as_stored(found.spec.thaw()) == wanted["spec"])


NETWORK_POLICIES = Feature(
    name="network policies",
    of=RAY_CLUSTER,
    owns=[NETWORK_POLICY],
    reads=[Reads(NETWORK_POLICY, _names)],
    enabled=gates.NETWORK_POLICY,
    validate=_validate,
    wanted=_wanted,
)
