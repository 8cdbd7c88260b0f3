"""KubeRay's samples: the settings that each needs, and when it is up."""

import yaml

from kuberay_core import plan
from tests.support import snapshot

GATES = (
    *("GCSFaultToleranceEmbeddedStorage", "RayClusterHistoryServer", "RayClusterMTLS"),
    *("RayClusterNetworkPolicy", "RayCronJob"),
)
SCHEDULERS = {
    "volcano": "volcano",
    "yunikorn": "yunikorn",
    ".kai-": "kai-scheduler",
    "scheduler-plugins": "scheduler-plugins",
}


def documents(path):
    return [document for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if document]


def sample_files(shared):
    return sorted((shared / "kuberay" / "samples").glob("*.yaml"))


def scheduler_of(path):
    return next((name for word, name in SCHEDULERS.items() if word in path.name), "")


def gates_of(path):
    """Those that are off by default, and that its plan asks for."""
    said = " ".join(r.message for r in plan(snapshot(documents(path))).reports if r.code == "FeatureGateOff")
    return [gate for gate in GATES if gate in said]


def selected_clusters(objects):
    """The names of the clusters that a sample expects to exist."""
    selectors = (obj["spec"].get("clusterSelector") for obj in objects if obj["kind"] == "RayJob")
    return [selector["ray.io/cluster"] for selector in selectors if selector]


def is_up(root):
    spec, status = root["spec"], root.get("status", {})
    if root["kind"] == "RayJob":
        state = status.get("jobDeploymentStatus"), status.get("jobStatus")
        interactive = spec.get("submissionMode") == "InteractiveMode"
        return state == (("Waiting", None) if interactive else ("Running", "RUNNING"))
    if root["kind"] == "RayService":
        return any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ()))
    if root["kind"] == "RayCronJob":
        return "lastScheduleTime" in status
    return status.get("state") == "ready"
