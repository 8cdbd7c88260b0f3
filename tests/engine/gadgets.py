"""A kind that is not Ray's, and ways to run one pass of a planner over it."""

import attrs

from kuberay_core import Controller, Kind, Operator, load, plan
from kuberay_core.model import Resource
from tests import builders as b


@attrs.frozen(kw_only=True)
class GadgetSpec:
    size: int = 1
    uses: str = ""


@attrs.frozen(kw_only=True)
class GadgetStatus:
    seen_size: int = 0


@attrs.frozen(kw_only=True)
class Gadget(Resource):
    spec: GadgetSpec = GadgetSpec()
    status: GadgetStatus = GadgetStatus()


GADGET = Kind("example.com/v1", "Gadget", "gadgets", type=Gadget, has_status=True)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
NODE = Kind("v1", "Node", "nodes", namespaced=False)


def nothing(draft):
    pass


def gadget(name="g", meta=None, **spec):
    return b.resource("Gadget", name, meta=meta, spec=spec) | {"apiVersion": "example.com/v1"}


def operator_of(planner=nothing, **declared):
    return Operator([Controller(GADGET, planner, **declared)])


def run(planner, *objects, **declared):
    return plan(load([gadget(), *objects], now=b.NOW, operator=operator_of(planner, **declared)))
