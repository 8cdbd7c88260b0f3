"""A cluster's head Service."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from ...engine.draft import Draft
from ...engine.patches import KEPT_FIELDS
from ...model import ClusterSpec, Pod, RayCluster, Service, Settings
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.job_words import Mode
from .. import names
from ..cluster.census import may_use
from ..manifests import APP_NAME, OPERATOR_LABELS, filled, has_unobserved_edit
from .ports import head_ports
from .upkeep import (
    HEADLESS,
    NO_TEMPLATE,
    is_internal,
    is_recorded,
    keep_service,
    service_manifest,
    service_record,
)

_SELECTED_BY = (keys.CLUSTER, keys.NODE_TYPE, keys.IDENTIFIER, *OPERATOR_LABELS)
_EDIT_NOTE = "head-service-edit"
_name_and_number = attrgetter("name", "port")
_PUBLISH = "publishNotReadyAddresses"


def _identity(name: str) -> dict[str, str]:
    """The labels by which a cluster's head Service is found."""
    return {keys.CLUSTER: name, keys.NODE_TYPE: "head", keys.IDENTIFIER: names.label_sized(f"{name}-head")}


def head_selector(cluster: RayCluster, heads: Sequence[Pod]) -> dict[str, str]:
    """The labels of the live head or, while there is none, of the next."""
    labels: Mapping[str, str]
    if len(heads) == 1:
        labels = heads[0].labels
    elif heads:  # a second head, which another made, must not take the Service from the first
        labels = min(heads, key=lambda head: (head.created is None, head.created, head.name)).labels
    else:
        group = cluster.spec.head_group_spec
        labels = {
            **OPERATOR_LABELS,
            **_identity(cluster.name),
            **group.template.metadata.labels,
            **group.labels,
        }
        labels |= {keys.CLUSTER: cluster.name, keys.NODE_TYPE: "head"}
    return {key: labels[key] for key in _SELECTED_BY if key in labels}


def has_sidecar(cluster: RayCluster) -> bool:
    """Its head is unready once the submitter has ended, and Ray must still be asked about the job."""
    return cluster.meta.labels.get(keys.SUBMISSION_MODE) == Mode.SIDECAR


def insisted(cluster: RayCluster) -> tuple[str, ...]:
    return (f"spec.{_PUBLISH}",) if has_sidecar(cluster) else ()


def head_service_spec(spec: ClusterSpec, settings: Settings, *, sidecar: bool) -> Json:
    """All but the selector."""
    head = spec.head_group_spec
    fields: Json = (head.head_service or NO_TEMPLATE).document.thaw().get("spec", {})
    written = (head.head_service or NO_TEMPLATE).spec.ports
    # The server refuses a name or a number twice, so the user's port stands for ours.
    taken = {port.name for port in written} | {port.port for port in written if port.protocol in ("", "TCP")}
    generated = [
        {"name": name, "port": port, "appProtocol": "tcp"}
        for name, port in head_ports(spec).items()
        if taken.isdisjoint((name, port))
    ]
    fields["ports"] = [*fields.get("ports", ()), *generated]
    fields |= filled({"type": fields.get("type") or head.service_type, _PUBLISH: sidecar})
    if not (head.head_service or settings.head_cluster_ip_service) and is_internal(head.service_type):
        fields |= {"clusterIP": HEADLESS, _PUBLISH: True}
    return fields


def _manifest(name: str, spec: ClusterSpec, selector: Json, settings: Settings, sidecar: bool) -> Json:
    head = spec.head_group_spec
    template = head.head_service or NO_TEMPLATE
    labels = {**template.metadata.labels, **_identity(name), **OPERATOR_LABELS}
    labels[APP_NAME] = head.template.metadata.labels.get(APP_NAME, labels[APP_NAME])
    fields = head_service_spec(spec, settings, sidecar=sidecar) | {"selector": selector}
    return service_manifest(template, labels, fields, spec.head_service_annotations)


def head_services(draft: Draft[RayCluster]) -> list[Service]:
    """Those that have the head's labels, starting with the one that the spec names."""
    cluster = draft.root
    identity = _identity(cluster.name).items()
    labelled = draft.objects.labelled(Service, draft.namespace, keys.CLUSTER, cluster.name)
    found = [s for s in labelled if identity <= s.meta.labels.items() and may_use(cluster, s)]
    if len(found) > 1:
        found.sort(key=lambda service: service.name != names.head_service(cluster))
    return found


def plan_head_service(draft: Draft[RayCluster], found: list[Service], heads: Sequence[Pod]) -> None:
    """`found` are the `head_services`, and `heads` the live heads."""
    cluster, name = draft.root, names.head_service(draft.root)
    selector, sidecar = head_selector(cluster, heads), has_sidecar(cluster)
    if len(found) > 1:
        message = f"{len(found)} Services have the head's labels; keep only {name}"
        draft.report("warning", "MultipleHeadServices", message)
    for service in found:
        if service.meta.name != name and service.meta.owner_uid:
            # Left by a rename. The workers that run still reach the head by it.
            wanted = {"spec": {"selector": selector}}
            keep_service(draft, service.name, wanted, "it selects the head", selector_only=True)
    if found and not found[0].meta.owner_uid:
        return
    named = found[0] if found and found[0].meta.name == name else None
    noted = draft.notes.pop(_EDIT_NOTE, None)
    if named and _is_current(draft, named, selector, sidecar):
        return
    edited = (
        named is not None and _is_untouched(cluster, named) and bool(noted or has_unobserved_edit(cluster))
    )
    if edited:  # the status is about to call this edit observed, whether or not our write succeeds
        draft.notes[_EDIT_NOTE] = "true"
    keep_service(
        draft,
        name,
        lambda: _manifest(cluster.name, cluster.spec, selector, draft.settings, sidecar),
        "the cluster needs a head Service",
        insist=insisted(cluster),
        edited=edited,
    )


def _is_current(draft: Draft[RayCluster], found: Service, selector: Json, sidecar: bool) -> bool:
    spec, live = draft.root.spec, found.spec
    head = spec.head_group_spec
    if live.selector != selector or (sidecar and not live.publish_not_ready_addresses):
        return False
    if recorded := found.meta.annotations.get(KEPT_FIELDS):
        labels = head.head_service.metadata.labels.items() if head.head_service else ()
        return recorded == _record(spec, draft.settings, sidecar) and all(
            found.meta.labels.get(key) == value for key, value in labels if key not in _SELECTED_BY
        )
    # A default Service of a default spec needs no record, so taking over a fleet writes nothing. Any
    # other gets one at once. So one that has none and differs was as wanted until an edit.
    return (
        not (head.head_service or spec.head_service_annotations)
        and is_internal(head.service_type)
        and is_internal(live.type)
        and dict(map(_name_and_number, live.ports)) == head_ports(spec)
    )


@cached_on
def _record(spec: ClusterSpec, settings: Settings, sidecar: bool) -> str:
    """It has no value that depends on the cluster's name, so clusters of one spec share it."""
    return service_record(_manifest("", spec, {}, settings, sidecar))


def _is_untouched(cluster: RayCluster, found: Service) -> bool:
    """Whether it has no record, and nothing that may have been set by hand would be overwritten."""
    template = cluster.spec.head_group_spec.head_service or NO_TEMPLATE
    wanted = {**template.metadata.annotations, **cluster.spec.head_service_annotations}
    return (
        not is_recorded(found)
        and is_internal(found.spec.type)
        and all(found.meta.annotations.get(key, value) == value for key, value in wanted.items())
    )
