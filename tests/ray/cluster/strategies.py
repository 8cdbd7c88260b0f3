"""Generated clusters, with pods in every condition."""

from typing import Any

from hypothesis import strategies as st

from tests import builders as b
from tests.builders import Json

CONDITIONS: dict[str, dict[str, Any]] = {
    "ready": {},
    "pending": {"phase": "Pending"},
    "failed": {"phase": "Failed"},
    "young": {"phase": "Pending", "meta": {"creationTimestamp": b.at(-5)}},
    "leaving": {"deleted": -5},
    "stuck": {"deleted": -900},
    "stuck and failed": {"deleted": -900, "phase": "Failed"},
}


@st.composite
def groups(draw: st.DrawFn, name: str = "g") -> Json:
    low = draw(st.integers(0, 3))
    return b.group(
        name,
        draw(st.integers(-1, 6)),
        minReplicas=low,
        maxReplicas=low + draw(st.integers(0, 4)),
        numOfHosts=draw(st.sampled_from([1, 1, 0, 2, 3])),
    )


def wanted_replicas(group: Json) -> int:
    return int(sorted([group["minReplicas"], group["replicas"], group["maxReplicas"]])[1])


@st.composite
def untidy_clusters(draw: st.DrawFn) -> list[Json]:
    """A cluster `c`, first in the list, and pods: its own, and some that only look like it."""
    specs = [draw(groups(name)) for name in ("g", "h")[: draw(st.integers(1, 2))]]
    phase = draw(st.sampled_from(["", "", "", "", "RayClusterSuspending"]))
    cluster = b.ray_cluster(*specs, status={"conditions": [b.condition(phase)] if phase else []})
    conditions = st.sampled_from(list(CONDITIONS.values()))
    pods = [b.head(cluster, name=f"c-head-{n}", **draw(conditions)) for n in range(draw(st.integers(0, 2)))]
    for spec in specs:
        hosts = spec["numOfHosts"]
        for index in draw(st.sets(st.integers(0, 6), max_size=4)):
            for host in range(draw(st.integers(1, hosts))) if hosts > 1 else [None]:
                pods.append(b.worker(cluster, index, group=spec["groupName"], host=host, **draw(conditions)))
    earlier = b.ray_cluster(meta={"uid": "an-earlier-cluster-of-this-name"})
    pods += [
        b.worker(earlier, 8, **draw(conditions)),
        b.worker(b.ray_cluster(name="neighbour"), 0, phase="Failed"),
        b.worker(cluster, 9, phase="Failed", meta={"namespace": "elsewhere"}),
        b.pod(cluster, "not-a-ray-node", {"ray.io/group": "g"}, phase="Failed"),
    ]
    names = st.sampled_from([pod["metadata"]["name"] for pod in pods])
    specs[0]["scaleStrategy"] = {"workersToDelete": draw(st.lists(names, max_size=3))}
    return [cluster, b.head_service(cluster), *pods]


def own_pods(objects: list[Json]) -> list[Json]:
    """The pods of the first object, judged from the raw objects alone."""
    root = objects[0]["metadata"]
    return [
        obj
        for obj in objects
        if obj["kind"] == "Pod"
        and obj["metadata"]["namespace"] == root["namespace"]
        and obj["metadata"]["ownerReferences"][0]["uid"] == root["uid"]
        and "ray.io/node-type" in obj["metadata"]["labels"]
    ]
