"""The objects in which schedulers are told of a gang."""

import attrs

from ..._codec.fields import Fields, get_mapping, get_mappings, get_text
from ..._codec.kinds import Kind
from ..._codec.strict import read
from ...model import FrozenMap, Meta, Quantity, Resource
from ...model._whole import Whole


@attrs.frozen(kw_only=True, eq=False)
class PodGroupSpec(Whole):
    min_member: int = 0
    min_resources: FrozenMap[str, Quantity] = FrozenMap()


@attrs.frozen(kw_only=True)
class PodGroup(Resource):
    spec: PodGroupSpec
    owners: tuple[str, ...] = ()  # the UIDs of all, controlling or not


def _pod_group(obj: Fields, meta: Meta) -> PodGroup:
    owners = get_mappings(get_mapping(obj, "metadata", ""), "ownerReferences", "metadata")
    return PodGroup(
        meta=meta,
        spec=read(get_mapping(obj, "spec", ""), PodGroupSpec, "spec"),
        owners=tuple(get_text(owner, "uid", "metadata.ownerReferences[]") for owner in owners),
    )


@attrs.frozen(kw_only=True)
class GangPolicy:
    min_count: int = 0


@attrs.frozen(kw_only=True)
class Policy:
    gang: GangPolicy = GangPolicy()


@attrs.frozen(kw_only=True)
class GroupTemplate:
    name: str = ""
    scheduling_policy: Policy = Policy()


@attrs.frozen(kw_only=True)
class FixedSpec:
    scheduling_policy: Policy = Policy()  # of a PodGroup
    pod_group_templates: tuple[GroupTemplate, ...] = ()  # of a Workload


@attrs.frozen(kw_only=True)
class Fixed(Resource):
    """Kubernetes' own PodGroup or Workload, whose spec cannot be changed."""

    spec: FixedSpec = FixedSpec()


_VOLCANO, _PLUGINS = "scheduling.volcano.sh/v1beta1", "scheduling.x-k8s.io/v1alpha1"
_KUBERNETES = "scheduling.k8s.io/v1alpha2"

VOLCANO_POD_GROUP = Kind(_VOLCANO, "PodGroup", "podgroups", type=PodGroup, read=_pod_group)
PLUGINS_POD_GROUP = Kind(_PLUGINS, "PodGroup", "podgroups", type=PodGroup, read=_pod_group, has_status=True)
KUBERNETES_POD_GROUP = Kind(_KUBERNETES, "PodGroup", "podgroups", type=Fixed, has_status=True)
WORKLOAD = Kind(_KUBERNETES, "Workload", "workloads", type=Fixed)
