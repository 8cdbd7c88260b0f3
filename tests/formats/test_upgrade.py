"""What release 0.1.0 built and stored is taken over with no pod restarted and no edit lost.

released_worlds.py made the worlds, and says how. Here they stand still but for what the controller writes.
"""

import copy
import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from kuberay_core import CreatePod, DeletePod, MarkFailed, memory_from_json
from kuberay_core.wire import reconcile
from tests.support import merged

LINES = gzip.decompress(Path(__file__).with_name("worlds-v1.jsonl.gz").read_bytes()).splitlines()
WORLDS = {world["name"]: world for world in map(json.loads, LINES)}
WHAT_RUNS = ("pods", "rayclusters", "jobs")
SOON, LATER = (0, 1, 2, 3), (40, 400, 4000)


def named(*starts):
    return [name for name in WORLDS if name.startswith(starts)]


class Upgraded:
    """Today's controller on a stored world. `disruptions` has each write that starts or ends something."""

    def __init__(self, name, *, remembering=True):
        world = copy.deepcopy(WORLDS[name])
        self.start, self.ray = datetime.fromisoformat(world["now"]), world["ray"]
        self.memory = memory_from_json(world["memory"]) if remembering else None
        self.objects = {(obj["kind"], obj["metadata"]["name"]): obj for obj in world["objects"]}
        self.disruptions, self.actions, self.reports = [], [], []

    def run(self, *times):
        for seconds in times:
            now = self.start + timedelta(seconds=seconds)
            outcome = reconcile(list(self.objects.values()), now=now, memory=self.memory, send=self.send)
            self.memory = outcome.memory
            self.actions += outcome.plan.actions
            self.reports += outcome.plan.reports
        return self

    def send(self, request):
        if request.to_ray:
            if request.method != "GET":
                self.disruptions.append((request.method, request.url))
            return (reply := self.ray.get(request.url)) and tuple(reply)
        plural, name, *_ = *request.url.partition("/namespaces/default/")[2].split("/"), ""
        if request.method == "PATCH":
            (key,) = [key for key in self.objects if key[1] == name and plural in plurals(key[0])]
            return 200, self.patch(key, request.body)
        if plural in WHAT_RUNS or request.method == "DELETE":
            self.disruptions.append((request.method, plural, name))
        return 200, {}

    def patch(self, key, patch):
        old = self.objects[key]
        new = self.objects[key] = merged(old, patch)
        versions = {"resourceVersion": str(int(old["metadata"]["resourceVersion"]) + 1)}
        if new.get("spec") != old.get("spec"):
            versions["generation"] = old["metadata"].get("generation", 0) + 1
        new["metadata"] = new["metadata"] | versions
        return new

    def edit(self):
        """A user gives the head another image."""
        key = ("RayService" if ("RayService", "demo") in self.objects else "RayCluster"), "demo"
        spec = copy.deepcopy(self.objects[key]["spec"])
        spec.get("rayClusterConfig", spec)["headGroupSpec"]["template"]["spec"]["containers"][0]["image"] += (
            "-gpu"
        )
        self.patch(key, {"spec": spec})
        return self

    def statuses(self, kind):
        return [obj["status"] for (its_kind, _), obj in self.objects.items() if its_kind == kind]


def plurals(kind):
    return f"{kind.lower()}s", f"{kind.lower()}es"


@pytest.mark.parametrize("remembering", [True, False], ids=["saved memory", "no memory"])
@pytest.mark.parametrize("name", WORLDS)
def test_nothing_is_started_or_ended(name, remembering):
    later = () if name == "upgrading: switched" else LATER
    upgraded = Upgraded(name, remembering=remembering).run(*SOON, *later)
    assert upgraded.disruptions == []
    assert [report for report in upgraded.reports if report.level in ("invalid", "unsupported")] == []
    assert [action for action in upgraded.actions if isinstance(action, MarkFailed)] == []
    assert {status["jobDeploymentStatus"] for status in upgraded.statuses("RayJob")} <= {"Running"}


@pytest.mark.parametrize("edited", ["before", "after"])
@pytest.mark.parametrize("name", named("cluster", "service"))
def test_an_edit_is_noticed_on_either_side_of_the_first_pass(name, edited):
    upgraded = Upgraded(name).run(*(SOON if edited == "after" else ()))
    assert upgraded.disruptions == []
    upgraded.edit().run(4, 5, 6, 7)
    if name.startswith("service"):
        assert upgraded.disruptions == [("POST", "rayclusters", "")]
    else:
        pods = {pod for kind, pod in upgraded.objects if kind == "Pod"}
        assert {action.name for action in upgraded.actions if isinstance(action, DeletePod)} == pods


def test_an_old_cluster_goes_at_its_stored_deadline():
    upgraded = Upgraded("upgrading: switched")
    ((old, deadline),) = [
        (name, datetime.fromisoformat(stored))
        for (_, name), obj in upgraded.objects.items()
        if (stored := obj["metadata"].get("annotations", {}).get("kuberay-core/delete-after"))
    ]
    left = (deadline - upgraded.start).total_seconds()
    assert upgraded.run(0, left - 1).disruptions == []
    assert upgraded.run(left + 1).disruptions == [("DELETE", "rayclusters", old)]


@pytest.mark.parametrize("name", named("job"))
def test_a_job_that_was_running_is_seen_to_end(name):
    upgraded = Upgraded(name).run(*SOON)
    upgraded.ray = {url: [200, reply[1] | {"status": "SUCCEEDED"}] for url, reply in upgraded.ray.items()}
    ended = upgraded.start.strftime("%Y-%m-%dT%H:%M:%SZ")
    for (kind, _), obj in upgraded.objects.items():
        if kind == "Job":
            obj["status"] = {
                "conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": ended}]
            }
        for container in obj.get("status", {}).get("containerStatuses", ()):
            if container["name"] == "ray-job-submitter":
                container["state"] = {"terminated": {"exitCode": 0, "finishedAt": ended}}
    (status,) = upgraded.run(4, 5, 400, 401).statuses("RayJob")
    assert (status["jobDeploymentStatus"], status["jobStatus"]) == ("Complete", "SUCCEEDED")


@pytest.mark.parametrize("name", named("starting"))
def test_saved_memory_covers_pods_that_the_cache_has_yet_to_show(name):
    for remembering in True, False:
        upgraded = Upgraded(name, remembering=remembering)
        for key, obj in list(upgraded.objects.items()):
            if key[0] == "Pod" and obj["status"]["phase"] == "Pending":
                del upgraded.objects[key]
        assert any(isinstance(action, CreatePod) for action in upgraded.run(0).actions) != remembering
