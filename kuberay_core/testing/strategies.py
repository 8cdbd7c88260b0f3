"""Hypothesis strategies for manifests, pods, snapshots and faults. They need the extra `testing`."""

from collections.abc import Callable
from datetime import timedelta

from hypothesis import strategies as st

from ..model import InputError, Snapshot
from ..model._frozen import Json, timestamp
from ..model.ray import keys
from ..ray.defaults import KUBERAY, load
from ..sim import Scenario
from ..sim._world import START
from ..sim.events import Event
from ..sim.ray import cluster_spec
from ._histories import MOST_EVENTS, Histories
from ._suite import Choose
from .ray import SUITES
from .ray import manifests as _manifests

__all__ = ["fault_sequences", "pods", "ray_clusters", "ray_jobs", "ray_services", "scenarios", "snapshots"]

_CLUSTER_UID = "00000000-0000-0000-0000-000000000000"


def _chooser(draw: Callable[[st.SearchStrategy[int]], int]) -> Choose:
    return lambda options: options[draw(st.integers(0, len(options) - 1))]


def _counted(name: str, value: int) -> int:
    if value < 0:
        raise InputError(f"{name}: must not be negative")
    return value


@st.composite
def ray_clusters(draw: st.DrawFn, *, max_groups: int = 2) -> Json:
    """Valid RayCluster manifests."""
    return _manifests.ray_cluster(_chooser(draw), _counted("max_groups", max_groups))


@st.composite
def ray_jobs(draw: st.DrawFn, *, max_groups: int = 1) -> Json:
    """Valid RayJob manifests."""
    return _manifests.ray_job(_chooser(draw), _counted("max_groups", max_groups))


@st.composite
def ray_services(draw: st.DrawFn, *, max_groups: int = 1) -> Json:
    """Valid RayService manifests."""
    return _manifests.ray_service(_chooser(draw), _counted("max_groups", max_groups))


@st.composite
def pods(draw: st.DrawFn, cluster: Json) -> Json:
    """Pods of this RayCluster, in any phase: live, within their grace period, or long stuck."""
    metadata = cluster["metadata"]
    group = draw(st.sampled_from([*cluster_spec(cluster).get("workerGroupSpecs", ()), None]))  # type: ignore[arg-type]
    labels = {keys.CLUSTER: metadata["name"], keys.NODE_TYPE: "head", keys.GROUP: keys.HEAD_GROUP}
    if group:
        index = str(draw(st.integers(0, 4)))
        labels |= {keys.NODE_TYPE: "worker", keys.GROUP: group["groupName"], keys.REPLICA_INDEX: index}
        labels |= (
            {keys.REPLICA_NAME: f"{group['groupName']}-{index}"} if group.get("numOfHosts", 1) > 1 else {}
        )
    name = f"{metadata['name']}-{labels[keys.GROUP]}-{draw(st.integers(0, 9999))}"
    own = {
        "name": name,
        "namespace": metadata.get("namespace", "default"),
        "uid": f"uid-{name}",
        "labels": labels,
    }
    if "uid" in metadata:
        own["ownerReferences"] = [
            {"kind": "RayCluster", "name": metadata["name"], "uid": metadata["uid"], "controller": True}
        ]
    if (overdue := draw(st.none() | st.integers(-30, 3600))) is not None:
        own |= {
            "deletionTimestamp": timestamp(START - timedelta(seconds=overdue)),
            "deletionGracePeriodSeconds": 30,
        }
    phase = draw(st.sampled_from(["Running", "Pending", "Failed", "Succeeded"]))
    ready = {"type": "Ready", "status": str(phase == "Running" and not draw(st.booleans()))}
    status = {"phase": phase, "conditions": [ready]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": own,
        **_manifests.template(nodeName="node"),
        "status": status,
    }


@st.composite
def snapshots(draw: st.DrawFn, *, max_pods: int = 8) -> Snapshot:
    """A RayCluster with any pods at all, whether or not a controller could have led to them."""
    cluster = draw(ray_clusters())
    cluster["metadata"] |= {"uid": _CLUSTER_UID, "resourceVersion": "1"}
    some = st.lists(
        pods(cluster), max_size=_counted("max_pods", max_pods), unique_by=lambda pod: pod["metadata"]["name"]
    )
    return load([cluster, *draw(some)], now=START)


@st.composite
def fault_sequences(
    draw: st.DrawFn, resource: Json, *, max_events: int = MOST_EVENTS
) -> list[tuple[timedelta, Event]]:
    """Timed edits and faults that suit this RayCluster, RayJob or RayService, for a Scenario's `events`."""
    suite = next((suite for suite in SUITES if suite.kind.name == resource.get("kind")), None)
    if suite is None:
        raise InputError("resource: expected the manifest of one of Ray's kinds")
    return Histories(suite=suite, operator=KUBERAY).events(
        _chooser(draw), resource, _counted("max_events", max_events)
    )


@st.composite
def scenarios(draw: st.DrawFn) -> Scenario:
    """The histories that `check` runs, for `check_scenario`."""
    choose = _chooser(draw)
    suite = choose([suite for suite in SUITES for _ in range(suite.share)])
    return Histories(suite=suite, operator=KUBERAY).draw_wide(choose)
