"""What keeps a RayCluster from being as its spec says."""

from collections.abc import Iterator, Sequence

import attrs

from ..._codec.fields import Fields
from ...engine.wording import counted, listed
from ...model import CreatePod, Pod, Quantity, RayCluster, RayJob, RayService, Report, Service
from ...model._meta import find_condition
from ...model.ray import keys
from ...model.ray.cluster import Group
from ...ray.cluster.census import Census
from ...ray.cluster.recreate import recreates
from ...ray.features import collector
from ...ray.features.storage import claim_names
from ...ray.pods.requests import pod_requests
from .. import _causes
from .._dump import Dump, kubectl, note, see, warning
from .._gaps import fetch_everything
from .._loose import amounts, entry, items, text
from .._pods import diagnose_pods
from .dependents import obstacles, out_of_reach

_IDLE = (
    "; it may only hold no Serve replica, since a worker without one has no proxy and is unready by design"
)


def is_serving(service: RayService) -> bool:
    ready = find_condition(service.status.conditions, "Ready")
    return ready.status == "True" if ready else service.status.service_status == "Running"


def _groups(cluster: RayCluster, census: Census) -> Iterator[tuple[str, Group, int, list[Pod]]]:
    """What each group's pods are called, the group, how many it wants, and those that it has."""
    yield "the head", cluster.spec.head_group_spec, 1, census.heads
    for group in cluster.spec.worker_group_specs:
        name = group.group_name
        yield f"a worker of group {name}", group, group.target * group.hosts, census.workers.get(name, [])


def causes(dump: Dump, cluster: RayCluster, census: Census, creates: Sequence[CreatePod]) -> list[Report]:
    """Why pods are missing, unready or not going."""
    found = [*_refusals(dump, cluster, census), *obstacles(dump, cluster, census)]
    if census.empty and not (found or cluster.spec.suspended or cluster.terminating):
        message = "the input has no pods of this cluster; were they left out?"
        found.append(warning(cluster, "NoPods", message, remedy=fetch_everything(dump, cluster)))
    owner = dump.roots_by_uid.get(cluster.owner_uid)
    serves = cluster.meta.labels.get(keys.ORIGIN_KIND) == "RayService" and any(
        pod.ready for pod in census.heads
    )
    for report in diagnose_pods(dump, cluster, census.live + census.terminating, creates):
        if serves and report.code == "PodFailsReadiness":
            harmless = isinstance(owner, RayService) and is_serving(owner)
            report = attrs.evolve(
                report, message=report.message + _IDLE, level="info" if harmless else "warning"
            )
        found.append(report)
    return found


def _refusals(dump: Dump, cluster: RayCluster, census: Census) -> Iterator[Report]:
    failure = find_condition(cluster.status.conditions, "ReplicaFailure")
    failed = failure is not None and failure.status == "True"
    if failure and failed:
        message = (
            f"RayCluster {cluster.name} reports {failure.reason}: {dump.quote(cluster, failure.message)}"
        )
        where = see(cluster.meta.namespace, cluster.kind, cluster.name)
        remedy = f"it is retried once that is mended; {where}"
        yield warning(cluster, "ReplicaFailure", message, remedy=remedy)
    left_out = census.empty and cluster.status.state == "ready" and not failed
    short = [(whom, group) for whom, group, wanted, pods in _groups(cluster, census) if len(pods) < wanted]
    if not short or left_out or cluster.spec.suspended or cluster.terminating:
        return
    for whom, group in short[: _causes.MOST_ALIKE]:
        yield from _causes.quotas(dump, cluster, whom, _charged(group))
    if not failed:
        yield from _causes.events_of(dump, cluster, cluster)


def _charged(group: Group) -> dict[str, Quantity]:
    """What a quota counts for one of the group's pods, or less: the operator may add containers."""
    requests, one = pod_requests(group.template.spec), Quantity.parse(1)
    charged = {
        "pods": one,
        "count/pods": one,
        **requests,
        **{f"requests.{k}": v for k, v in requests.items()},
    }
    for container in group.template.spec.containers:
        for name, limit in container.resources.limits.items():
            charged[f"limits.{name}"] = charged.get(f"limits.{name}", Quantity()) + limit
    return charged


def mismatches(dump: Dump, cluster: RayCluster, census: Census) -> Iterator[Report]:
    """What runs, and is not what the spec or the head would have one believe."""
    services = dump.objects.labelled(Service, cluster.meta.namespace, keys.CLUSTER, cluster.name)
    if isinstance(owner := dump.roots_by_uid.get(cluster.owner_uid), RayJob | RayService):
        stable = dump.objects.owned(Service, owner)
        services = [
            *services,
            *(one for one in stable if one.spec.selector.get(keys.CLUSTER) == cluster.name),
        ]
    for service in {one.name: one for one in services}.values():
        selector = service.spec.selector
        for head in census.heads[:1] if selector.get(keys.NODE_TYPE) == "head" else ():
            if wrong := sorted(key for key, value in selector.items() if head.labels.get(key) != value):
                wants = ", ".join(f"{key}={selector[key]}" for key in wrong)
                message = f"Service {service.name} selects nothing: head pod {head.name} lacks {wants}"
                delete = kubectl(cluster.meta.namespace, "delete", "service", service.name)
                yield warning(
                    cluster, "ServiceSelectsNothing", message, remedy=f"have it made again: {delete}"
                )
    yield from out_of_reach(dump, cluster)
    if outdated := outdated_pods(dump, cluster, census):
        names, parts = sorted(outdated), sorted({part for some in outdated.values() for part in some})
        message = f"pods differ from their template in {listed(parts)}: {listed(names)}"
        remedy = "an edit reaches only new pods, unless upgradeStrategy.type was Recreate; delete these"
        yield warning(
            cluster,
            "PodsOutdated",
            message,
            remedy="delete them, if they stay" if recreates(cluster) else remedy,
        )


def outdated_pods(dump: Dump, cluster: RayCluster, census: Census) -> dict[str, list[str]]:
    """The pods that were built from another template, each with what differs."""
    found = {}
    for _, group, _, pods in _groups(cluster, census):
        last: list[Fields] | None = None  # a group's pods are nearly all alike
        for pod in pods:
            containers = items(dump.fields(pod.ref), "spec", "containers")
            if containers != last:
                last, parts = containers, list(_differing(group, containers))
                parts += _features_lacking(cluster, pod, dump.fields(pod.ref))
            if parts:
                found[pod.name] = parts
    return found


def _differing(group: Group, containers: list[Fields]) -> Iterator[str]:
    """Admission may add anything, and point an image at a mirror or a digest, so those do not count."""
    for wanted in group.template.spec.containers:
        actual = entry(containers, "name", wanted.name)
        image = text(actual, "image")
        if image and wanted.image and _name_and_tag(image) not in (_name_and_tag(wanted.image), ""):
            yield f"image ({image}, not {wanted.image})"
        for field, asked in (("limits", wanted.resources.limits), ("requests", wanted.resources.requests)):
            given = amounts(actual, "resources", field)
            yield from (
                f"{field}.{name}"
                for name, amount in asked.items()
                if given.get(name, amount).millis != amount.millis
            )
        values = {(text(one, "name"), text(one, "value")) for one in items(actual, "env")}
        for variable in wanted.env if values else ():
            if variable.value and (variable.name, variable.value) not in values:
                yield f"env {variable.name}"


def _features_lacking(cluster: RayCluster, pod: Pod, fields: Fields) -> Iterator[str]:
    """What an edit has switched on since the pod was built. A pod trimmed of its volumes says nothing."""
    containers, volumes = items(fields, "spec", "containers"), items(fields, "spec", "volumes")
    if cluster.spec.history_server_options and volumes and not entry(containers, "name", collector.NAME):
        yield "the history collector"
    mounted = {text(volume, "persistentVolumeClaim", "claimName") for volume in volumes}
    for claim in claim_names(cluster) if pod.node_type == "head" and volumes else ():
        if claim not in mounted:
            yield f"the head's storage (it keeps no state on claim {claim})"


def _name_and_tag(image: str) -> str:
    name, _, digest = image.rpartition("/")[2].partition("@")
    return name if ":" in name else "" if digest else f"{name}:latest"


def summary(cluster: RayCluster, census: Census) -> Report:
    if cluster.terminating or cluster.spec.suspended:
        pods = counted(len(census.live) + len(census.terminating), "pod")
        return note(
            cluster,
            "Summary",
            f"it is {'being deleted' if cluster.terminating else 'suspended'}, and has {pods}",
        )
    ready = sum(pod.ready for pods in census.workers.values() for pod in pods)
    wanted = sum(group.target * group.hosts for group in cluster.spec.worker_group_specs)
    head = "the head is ready" if any(pod.ready for pod in census.heads) else "no head is ready"
    return note(cluster, "Summary", f"{head}; workers ready: {ready} of {wanted}")
