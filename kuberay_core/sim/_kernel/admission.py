"""What the server does to an object before it stores it: checks, defaults and quota."""

import base64
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..._codec.objects import read_object
from ..._codec.scalars import moment
from ...model import FrozenMap, Problem, Quantity, Ref, Unreadable
from ...model._frozen import timestamp
from ..stored import EMPTY, Tree, dig, freeze, merged
from .objects import Index
from .routes import Route
from .shapes import misshapen

if TYPE_CHECKING:
    from .context import Context
    from .rules import Wiring

_WITH_GENERATION = ("Pod", "Job", "Ingress", "EndpointSlice")


def _namespace(obj: Tree) -> tuple[str]:
    return (obj["metadata"]["namespace"],)


QUOTAS = Index("quotas by namespace", "ResourceQuota", _namespace)


def problem_with(wiring: "Wiring", key: str, obj: Mapping[str, Any]) -> Problem | None:
    """What a schema would refuse. Actors can then trust the shape of what is stored."""
    return _problem_of(_read(wiring, key, obj)) or misshapen(obj, wiring.checks[key])


def problem_of_write(
    sim: "Context", key: str, obj: Tree, patch: Mapping[str, Any] | None = None
) -> Problem | None:
    """The same, of a new object or of one that was sound before this patch."""
    changes = {field: obj[field] for field in patch or obj if field in obj}
    if patch is None or patch.keys() - {"metadata"}:
        # Equal specs are read once for as long as one is held, and the controller is about to read this.
        sim.last_read = _read(sim.rules.wiring, key, obj)
        if problem := _problem_of(sim.last_read):
            return problem
    spec = changes.get("spec")
    if sim.last_spec[0] == key and sim.last_spec[1] is spec:
        del changes["spec"]
    problem = misshapen(changes, sim.rules.wiring.checks[key])
    if not problem and type(spec) is FrozenMap:  # it cannot change, and the next pod of its group has it too
        sim.last_spec = key, spec
    return problem


def _read(wiring: "Wiring", key: str, obj: Mapping[str, Any]) -> object:
    kind = wiring.routes.kinds.get(key)
    return read_object(obj, kind) if kind else None


def _problem_of(found: object) -> Problem | None:
    return found.problems[0] if isinstance(found, Unreadable) else None


def admitted(sim: "Context", route: Route, ref: Ref, body: Mapping[str, Any]) -> Tree:
    """The object as it would be stored, with whatever of the server's own fields it already has."""
    digits, obj = sim.digest(f"{ref}/{sim.serial}"), freeze(dict(body))
    metadata = {
        "uid": f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}",
        "creationTimestamp": timestamp(sim.now),
        **({"generation": 1} if route.custom or route.key in _WITH_GENERATION else {}),
        **obj.get("metadata", EMPTY),
        "name": ref.name,
        "namespace": ref.namespace,
    }
    if not route.namespaced:
        del metadata["namespace"]
    if "deletionTimestamp" in metadata:
        metadata["deletionTimestamp"] = timestamp(moment(metadata["deletionTimestamp"]))
    envelope = {"apiVersion": route.api_version, "kind": route.name, "metadata": FrozenMap(metadata)}
    return defaulted(sim, route.key, FrozenMap(obj, **envelope))


def defaulted(sim: "Context", kind: str, obj: Tree) -> Tree:
    """The defaults that a planner can tell from their absence."""
    spec = obj.get("spec", EMPTY)
    if kind == "Pod":
        spec = FrozenMap({"restartPolicy": "Always", "terminationGracePeriodSeconds": 30, **spec})
        return FrozenMap(obj, spec=spec, status=obj.get("status") or FrozenMap(phase="Pending"))
    if kind == "Service":
        address = f"10.96.{sim.serial // 250 % 250}.{sim.serial % 250 + 1}"
        ports = [
            {"protocol": "TCP", "targetPort": port.get("port"), **port} for port in spec.get("ports", ())
        ]
        return FrozenMap(
            obj, spec=freeze({"type": "ClusterIP", "clusterIP": address, **spec, "ports": ports})
        )
    if kind == "Secret" and "stringData" in obj:
        plain = obj["stringData"].items()
        data = {key: base64.b64encode(text.encode(errors="replace")).decode() for key, text in plain}
        encoded: Tree = merged(obj, {"stringData": None, "data": data})
        return encoded
    return obj


def pod_count(quota: Tree, *path: str) -> int | None:
    found = dig(quota, *path, "pods")
    return None if found is None else Quantity.parse(found).units


def over_quota(sim: "Context", ref: Ref) -> str:
    """Why a pod may not be created; or nothing, and then each quota has been charged for it."""
    for quota in sim.objects.find(QUOTAS, ref.namespace):
        hard, used = pod_count(quota, "status", "hard"), pod_count(quota, "status", "used") or 0
        if hard is not None:
            name = quota["metadata"]["name"]
            if used >= hard:
                return f"exceeded quota: {name}, requested: pods=1, used: pods={used}, limited: pods={hard}"
            sim.patch_status(
                "quota", Ref("ResourceQuota", ref.namespace, name), {"used": {"pods": str(used + 1)}}
            )
    return ""
