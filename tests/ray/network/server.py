"""An API server that stores what it is sent and does nothing of its own. A Ray that runs what it is sent."""

import copy
from datetime import timedelta

from kuberay_core import load
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.support import merged

APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Server:
    """Only roots of the first object's kind are planned. `refused` holds "METHOD name" pairs."""

    def __init__(self, *objects):
        self.objects = {(obj["kind"], obj["metadata"]["name"]): copy.deepcopy(obj) for obj in objects}
        self.root = next(iter(self.objects))
        self.memory, self.clock, self.refused, self.made = None, 0, set(), 0
        self.applications = {"app": {"status": "RUNNING"}}
        self.writes, self.deployed, self.reports = [], [], []

    def get(self, kind, name):
        return self.objects.get((kind, name))

    def annotations(self, kind, name):
        found = self.objects[kind, name]["metadata"].get("annotations", {})
        return {key: value for key, value in found.items() if not key.startswith("kuberay-core/")}

    def names(self, kind):
        return sorted(name for its_kind, name in self.objects if its_kind == kind)

    def add(self, *objects):
        self.objects |= {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects}
        return self

    def patch(self, kind, name, patch):
        old = self.objects[kind, name]
        new = merged(old, patch)
        version = str(int(old["metadata"]["resourceVersion"]) + 1)
        generation = old["metadata"]["generation"] + (new.get("spec") != old.get("spec"))
        stamps = {"resourceVersion": version, "generation": generation}
        self.objects[kind, name] = merged(new, {"metadata": stamps})
        return self

    def edit(self, **spec):
        return self.patch(*self.root, {"spec": spec})

    def restart(self):
        self.memory = None
        return self

    def run(self, passes=4, after=1):
        """`writes`, `deployed` and `reports` then hold what these passes did."""
        self.writes, self.deployed, self.reports = [], [], []
        for _ in range(passes):
            self.clock += after
            loaded = load(
                self.objects.values(), now=b.NOW + timedelta(seconds=self.clock), memory=self.memory
            )
            outcome = reconcile(
                loaded.only(*(r for r in loaded.roots if r.kind == self.root[0])), send=self.send
            )
            self.memory = outcome.memory
            self.reports += outcome.plan.reports
        return self

    def send(self, request):
        if request.to_ray:
            if request.method == "PUT":
                self.deployed.append((request.url.split("//")[1].partition("-head-svc")[0], request.body))
            return 200, {"applications": self.applications}
        plural, name, *_ = *request.url.partition(f"/{b.NAMESPACE}/")[2].split("/"), ""
        if plural in ("events", "pods") and request.method == "POST":
            return 403, {}
        name = name or request.body["metadata"]["name"]
        if f"{request.method} {name}" in self.refused:
            return 422, {"message": "refused"}
        self.writes.append(f"{request.method} {name}")
        if request.method == "POST":
            self.made += 1
            born = b.resource(request.body["kind"], name, meta={"uid": f"made-{self.made}"})
            self.add(merged(born, request.body))
            return 201, self.objects[request.body["kind"], name]
        (key,) = [key for key in self.objects if key[1] == name and plural.startswith(key[0].lower())]
        if request.method == "DELETE":
            return 200, self.objects.pop(key)
        return 200, self.patch(*key, request.body).objects[key]
