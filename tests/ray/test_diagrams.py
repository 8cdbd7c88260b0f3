"""The state diagrams in docs/ show exactly the transitions that the planners make.

Each planner is walked from an empty status: every state that it reaches is put in every situation.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from kuberay_core._codec.strict import write
from kuberay_core.model import JobInfo, NoReply, NotFound
from tests import builders as b
from tests.builders import Json
from tests.support import SERVING, new_status, planned

DOCS = Path(__file__).parents[2] / "docs"
Edge = tuple[str, str]
Situation = tuple[list[Json], dict[str, Any]]  # the objects, and the options to plan them with
BOTH = False, True


def drawn(page: str) -> set[Edge]:
    (diagram,) = re.findall(
        r"```mermaid\nstateDiagram-v2\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL
    )
    return set(re.findall(r"^\s*(\w+) --> (\w+)", diagram, re.MULTILINE))


def taken(
    situations: Callable[[Json], Iterable[Situation]], state_of: Callable[[Json], tuple[Any, ...]]
) -> set[Edge]:
    """`state_of` gives the name of a status's state, then whatever else sets it apart for the walk."""
    edges: set[Edge] = set()
    queue: list[Json] = [{}]
    seen = {state_of({})}
    for status in queue:
        for objects, options in situations(status):
            if (written := new_status(planned(objects, **options))) is not None:
                after = write(written)
                edges.add((state_of(status)[0], state_of(after)[0]))
                if state_of(after) not in seen:
                    seen.add(state_of(after))
                    queue.append(after)
    return {(start, end) for start, end in edges if start != end}


def true_conditions(status: Json) -> set[str]:
    return {found["type"] for found in status.get("conditions", ()) if found["status"] == "True"}


def cluster_state(status: Json) -> tuple[Any, ...]:
    phases = true_conditions(status) & {"RayClusterSuspending", "RayClusterSuspended"}
    return "And".join(sorted(phases)).replace("RayCluster", "") or "Active", bool(status)


def cluster_situations(status: Json) -> Iterator[Situation]:
    pods: list[Json | None] = [None, {}, {"phase": "Failed"}, {"deleted": -900}]
    for suspend, valid, head, worker in itertools.product(BOTH, BOTH, pods, pods):
        cluster = b.ray_cluster(b.group(minReplicas=0 if valid else -1), suspend=suspend, status=status)
        objects = [cluster, b.head_service(cluster)]
        objects += [] if head is None else [b.head(cluster, **head)]
        objects += [] if worker is None else [b.worker(cluster, 0, **worker)]
        yield objects, {}


def job_state(status: Json) -> tuple[Any, ...]:
    return status.get("jobDeploymentStatus", "New"), status.get("jobStatus") in ("SUCCEEDED", "FAILED")


def job_situations(status: Json) -> Iterator[Situation]:
    modes = "K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"
    edits: list[Json] = [
        {},
        {"jobId": "given"},
        {"suspend": True},
        {"backoffLimit": 1},
        {"backoffLimit": -1},
        {"activeDeadlineSeconds": 1},
        {"preRunningDeadlineSeconds": 1, "backoffLimit": 1},
    ]
    answers = [NoReply(), NotFound(), *(JobInfo(status=word) for word in ("RUNNING", "SUCCEEDED", "FAILED"))]
    named = {"rayClusterName": "j-c"} if "rayClusterName" in status else {}
    for mode, edit in itertools.product(modes, edits):
        job = b.ray_job(submissionMode=mode, shutdownAfterJobFinishes=True, **edit)
        job["status"] = status | named | {"startTime": b.at(-100), "failed": 0}
        yield [job], {}
        yield [job, b.job_cluster(job, ready=False)], {}
        for verdict, state in ("", {"running": {}}), ("Complete", b.exited(0)), ("Failed", b.exited(1)):
            objects = [job, *b.with_head(b.job_cluster(job), submitter=state), b.submitter_job(job, verdict)]
            asks = job_state(status)[0] in ("Initializing", "Running")
            yield from ((objects, {"ray": {"job": answer}}) for answer in (answers if asks else answers[:1]))


_BY_READY_REASON = {
    "": "New",
    "NonZeroServeEndpoints": "Ready",
    "ZeroServeEndpoints": "NotReady",
    "ValidationFailed": "Invalid",
    "InitializingTimeout": "TimedOut",
}


def service_state(status: Json) -> tuple[Any, ...]:
    reasons = {found["type"]: found["reason"] for found in status.get("conditions", ())}
    ready = reasons.get("Ready", "")
    suspension = "And".join(sorted(true_conditions(status) & {"Suspending", "Suspended"}))
    sides = (
        bool(status.get("activeServiceStatus", {}).get("rayClusterName")),
        "pendingServiceStatus" in status,
    )
    return suspension or _BY_READY_REASON.get(ready, ready), reasons.get("UpgradeInProgress"), sides


def service_situations(status: Json) -> Iterator[Situation]:
    meta = {"annotations": {"ray.io/initializing-timeout": "10m"}}
    sides = [status.get(f"{side}ServiceStatus", {}).get("rayClusterName") for side in ("active", "pending")]
    for suspend, delay, has_endpoints, after in itertools.product(BOTH, (60, -1), BOTH, (0, 3600)):
        service = b.ray_service(
            meta=meta, status=status, suspend=suspend, rayClusterDeletionDelaySeconds=delay
        )
        objects = [service, *[b.endpoints(service)] * has_endpoints]
        clusters = [obj for name in sides if name for obj in b.with_head(b.service_cluster(service, name))]
        yield objects, {"after": after}
        yield objects + (clusters or [b.service_cluster(service, "s-old")]), {"after": after, "ray": SERVING}


@pytest.mark.parametrize(
    ("page", "situations", "state_of"),
    [
        ("cluster.md", cluster_situations, cluster_state),
        ("job.md", job_situations, job_state),
        ("service.md", service_situations, service_state),
    ],
)
def test_a_diagram_and_its_planner_agree(page: str, situations: Any, state_of: Any) -> None:
    """Every edge that is drawn is taken, and every transition that is taken is drawn."""
    assert taken(situations, state_of) == drawn(page)
