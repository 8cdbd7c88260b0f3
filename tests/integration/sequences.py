"""Seeded sequences of requests over a few names, so that they meet each other's objects."""

import random
from collections.abc import Callable, Iterator

import attrs

from kuberay_core import KUBERAY
from kuberay_core.wire import Request

from .api import Json, collection, dig
from .resources import cluster_spec, template

_HOLD = "example.com/hold"
_ROLE = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "reader"}
_JOB = {"template": {"spec": {**template()["spec"], "restartPolicy": "Never"}}}


def _condition(number: int) -> Json:
    stamp = {"reason": f"Take{number}", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
    return {"conditions": [{"type": "Seen", "status": "True", **stamp}]}


@attrs.frozen
class Shape:
    """A valid object of a kind, and valid edits of it. Each number gives a different edit."""

    body: Json
    edit: Callable[[int], Json]
    status: Callable[[int], Json] = _condition


SHAPES = {
    "Pod": Shape(
        template(),
        lambda n: template(f"image:{n}"),
        lambda n: {"phase": ("Running", "Failed", "Succeeded")[n]},
    ),
    "Service": Shape({"spec": {"ports": [{"port": 80}]}}, lambda n: {"spec": {"selector": {"n": str(n)}}}),
    "Secret": Shape({}, lambda n: {"stringData": {"auth_token": str(n)}}),
    "ServiceAccount": Shape({}, lambda n: {"imagePullSecrets": [{"name": f"s{n}"}]}),
    "Role": Shape({}, lambda n: {"rules": [{"apiGroups": [""], "resources": [f"r{n}"], "verbs": ["get"]}]}),
    "RoleBinding": Shape({"roleRef": _ROLE}, lambda n: {"subjects": [{"kind": "User", "name": f"u{n}"}]}),
    "Job": Shape({"spec": _JOB}, lambda n: {"spec": {"parallelism": n + 2}}, lambda n: {"active": n + 1}),
    "Ingress": Shape(
        {"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}},
        lambda n: {"spec": {"ingressClassName": f"c{n}"}},
        lambda n: {"loadBalancer": {"ingress": [{"hostname": f"h{n}.example.com"}]}},
    ),
    "EndpointSlice": Shape(
        {"addressType": "IPv4"}, lambda n: {"endpoints": [{"addresses": [f"192.0.2.{n + 1}"]}]}
    ),
    "RayCluster": Shape({"spec": cluster_spec()}, lambda n: {"spec": {"rayVersion": f"2.{n}.0"}}),
    "RayJob": Shape(
        {"spec": {"entrypoint": "true"}},
        lambda n: {"spec": {"entrypoint": f"exit {n}"}},
        lambda n: {"message": str(n)},
    ),
    "RayService": Shape(
        {"spec": {"rayClusterConfig": cluster_spec()}}, lambda n: {"spec": {"serveConfigV2": f"n: {n}"}}
    ),
    "RayCronJob": Shape(
        {"spec": {"schedule": "0 * * * *", "jobTemplate": {"entrypoint": "true"}}},
        lambda n: {"spec": {"schedule": f"{n + 1} * * * *"}},
        lambda n: {"lastScheduleTime": f"2030-01-01T0{n}:00:00Z"},
    ),
}


@attrs.frozen
class Step:
    """`guards` maps `uid` or `resourceVersion` to whether it is current: each server has its own values."""

    method: str
    kind: str
    name: str
    body: Json | None = None
    subresource: str = ""
    guards: dict[str, bool] = attrs.field(factory=dict)
    query: str = ""

    def request(self, namespace: str, stored: object) -> Request:
        url = collection(self.kind, namespace)
        url += "" if self.method == "POST" else f"/{self.name}{self.subresource}"
        url += self.query
        values = {
            field: (current and dig(stored, f"metadata.{field}")) or "999999999"
            for field, current in self.guards.items()
        }
        if self.body is None or not values:
            return Request(method=self.method, url=url, body=self.body)
        place = "preconditions" if self.method == "DELETE" else "metadata"
        return Request(
            method=self.method, url=url, body={**self.body, place: self.body.get(place, {}) | values}
        )


def steps(kind: str, seed: int, length: int) -> Iterator[Step]:
    draw = random.Random(f"{kind}/{seed}")
    for _ in range(length):
        make = draw.choices([_create, _patch, _write_status, _delete, _get], [5, 6, 3, 5, 1])[0]
        step = make(draw, kind, draw.choice("aab"))
        yield (
            attrs.evolve(step, query="?dryRun=All")
            if make in (_create, _patch) and draw.random() < 0.1
            else step
        )


def _create(draw: random.Random, kind: str, name: str) -> Step:
    extras: list[Json] = [{}, {}, {"labels": {"x": "1"}}, {"finalizers": [_HOLD]}]
    metadata = {"name": name, **draw.choice(extras)}
    body = {
        "apiVersion": KUBERAY.kinds[kind].api_version,
        "kind": kind,
        "metadata": metadata,
        **SHAPES[kind].body,
    }
    if kind == "Job":  # one with no labels gets its pods' generated ones, but the library's all have some
        metadata["labels"] = {"app": "submitter"}
    if kind == "Pod":
        bound = draw.choice(
            [{}, {"nodeName": "node"}, {"nodeName": "node", "terminationGracePeriodSeconds": 600}]
        )
        body |= {"spec": body["spec"] | bound, "status": {"phase": "Running"}}  # a create ignores status
    return Step("POST", kind, name, body)


def _patch(draw: random.Random, kind: str, name: str) -> Step:
    edits: list[Json] = [
        {},
        {"metadata": {"labels": {draw.choice("xy"): draw.choice(["1", "2", None])}}},
        {"metadata": {"finalizers": draw.choice([[], None, [_HOLD]])}},
        SHAPES[kind].edit(draw.randrange(2)),
        {"status": SHAPES[kind].status(draw.randrange(3))},  # ignored on this path
    ]
    return Step("PATCH", kind, name, draw.choice(edits), guards=_guards(draw))


def _write_status(draw: random.Random, kind: str, name: str) -> Step:
    body = {"status": SHAPES[kind].status(draw.randrange(3))}
    return Step("PATCH", kind, name, body, "/status", _guards(draw))


def _delete(draw: random.Random, kind: str, name: str) -> Step:
    options = {
        "gracePeriodSeconds": draw.choice([None, None, 0, 300, 900]),
        "propagationPolicy": draw.choice([None, None, "Background", "Background", "Foreground", "Orphan"]),
    }
    body = {key: value for key, value in options.items() if value is not None}
    return Step("DELETE", kind, name, body, guards=_guards(draw))


def _get(draw: random.Random, kind: str, name: str) -> Step:
    return Step("GET", kind, name)


def _guards(draw: random.Random) -> dict[str, bool]:
    return {field: draw.random() < 0.6 for field in ("uid", "resourceVersion") if draw.random() < 0.25}
