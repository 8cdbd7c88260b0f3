"""A Pool keeps `spec.replicas` pods, each with an index of its own.

kuberay-core check --operator pool:operator pool.yaml
"""

from typing import Any

import attrs

from kuberay_core import Controller, Draft, Kind, Operator, keep_replicas
from kuberay_core.kinds import POD
from kuberay_core.model import PlaceLabels, Resource

INDEX = "example.com/pool-index"


@attrs.frozen(kw_only=True)
class PoolSpec:
    image: str
    replicas: int = attrs.field(default=1, validator=attrs.validators.ge(0))


@attrs.frozen(kw_only=True)
class PoolStatus:
    ready_replicas: int = 0


@attrs.frozen(kw_only=True)
class Pool(Resource):
    spec: PoolSpec
    status: PoolStatus = PoolStatus()


POOL = Kind("example.com/v1", "Pool", "pools", type=Pool, has_status=True)


def plan_pool(draft: Draft[Pool]) -> None:
    pool = draft.root
    if pool.terminating:  # its pods go with it
        return

    def pod() -> dict[str, Any]:
        return {"spec": {"containers": [{"name": "main", "image": pool.spec.image}]}}

    count = keep_replicas(draft, draft.objects.pods_of(pool), wanted=pool.spec.replicas, build=pod)
    draft.write_status(PoolStatus(ready_replicas=count.ready), f"{count.ready} pods are ready")


operator = Operator(
    [Controller(POOL, plan_pool, owns=[POD.selecting(INDEX)], places=PlaceLabels(index=INDEX))]
)
