"""How every Service of ours is kept.

Its selector is ours alone. The rest takes an edit of the spec, and keeps what others have changed.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from ..._codec.kubernetes import SERVICE
from ...engine.draft import Draft
from ...engine.keeper import Kept
from ...engine.patches import KEPT_FIELDS, record
from ...model import Service
from ...model._frozen import Json
from ...model._template import ServiceTemplate
from ..manifests import filled

HEADLESS = "None"  # as a `clusterIP`
NO_TEMPLATE = ServiceTemplate()

_MERGED = ("metadata.labels",)
# Not the addresses that the server allocates, which cannot be changed.
_FOLLOWED_IN_SPEC = """
    type ports publishNotReadyAddresses externalTrafficPolicy internalTrafficPolicy trafficDistribution
    sessionAffinity sessionAffinityConfig externalIPs externalName ipFamilyPolicy
    loadBalancerIP loadBalancerClass loadBalancerSourceRanges allocateLoadBalancerNodePorts
"""
_FOLLOWED = ("metadata.annotations", *(f"spec.{field}" for field in _FOLLOWED_IN_SPEC.split()))


class ServiceType(StrEnum):
    CLUSTER_IP = "ClusterIP"
    NODE_PORT = "NodePort"
    LOAD_BALANCER = "LoadBalancer"


def is_internal(service_type: str) -> bool:
    return service_type in ("", ServiceType.CLUSTER_IP)


def service_manifest(
    template: ServiceTemplate, labels: Mapping[str, str], spec: Json, annotations: Mapping[str, str] = {}
) -> Json:
    """`labels` replace the template's, and `annotations` are laid over its own."""
    ours = {"labels": dict(labels), "annotations": {**template.metadata.annotations, **annotations}}
    return {"metadata": filled(template.document.thaw().get("metadata", {}) | ours), "spec": spec}


def service_record(manifest: Json) -> str:
    """What a Service that has taken every edit of this manifest has on record."""
    return record(manifest, _MERGED, _FOLLOWED)


def keep_service(
    draft: Draft[Any],
    name: str,
    wanted: Json | Callable[[], Json],
    reason: str,
    *,
    insist: tuple[str, ...] = (),
    selector_only: bool = False,
    edited: bool = False,
    is_current: Callable[[Service], bool] | None = None,
    needs: tuple[str, ...] = (),
) -> Kept[Service]:
    """The fields of the spec in `insist` are put back after a change by hand, as the selector is."""
    return draft.keep(
        SERVICE,
        name,
        wanted,
        reason,
        replace=("spec.selector", *insist),
        merge=() if selector_only else _MERGED,
        follow=() if selector_only else _FOLLOWED,
        edited=edited,
        recreate_if=_needs_an_address,
        is_current=is_current,
        needs=needs,
    )


def is_recorded(service: Service) -> bool:
    return KEPT_FIELDS in service.meta.annotations


def _needs_an_address(found: Service, patch: Json) -> bool:
    wanted = patch.get("spec", {}).get("type")
    return found.spec.cluster_ip == HEADLESS and wanted in (ServiceType.NODE_PORT, ServiceType.LOAD_BALANCER)
