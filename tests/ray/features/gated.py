"""A simulated cluster with every gated feature switched on."""

from datetime import timedelta

import attrs

from kuberay_core import Settings, plan
from kuberay_core.sim import World, events
from tests import builders as b
from tests.support import planned

GATES = {
    "GCSFaultToleranceEmbeddedStorage": {"gcsFaultToleranceOptions": {"backend": "rocksdb"}},
    "RayClusterHistoryServer": {"historyServerOptions": {}},
    "RayClusterMTLS": {"tlsOptions": {"enabled": True}},
    "RayClusterNetworkPolicy": {"networkPolicy": {}},
}
ON = Settings(feature_gates=dict.fromkeys([*GATES, "SidecarSubmitterRestart"], True))


def planned_on(objects, after=0, **options):
    return planned(objects, after, settings=ON, **options)


def faults(cluster):
    return [(r.path, r.message) for r in planned_on([cluster]).reports if r.level == "invalid"]


class Run:
    """`writes` holds the controller's requests during the last wait, Events aside."""

    def __init__(self, *objects, settings=ON):
        self.world, self.writes, self.events = World.start(objects, now=b.NOW, settings=settings), [], []

    def wait(self, seconds=60):
        self.world = self.world.advance(self.world.now + timedelta(seconds=seconds))
        ours = [e for e in self.world.effects if e.actor == "controller"]
        self.writes = [(e.verb, e.target.name) for e in ours if e.verb in ("create", "update", "delete")]
        self.events += [e.note for e in ours if e.verb == "event"]
        return self

    def do(self, *happenings):
        for event in happenings:
            self.world = self.world.apply(event)
        return self

    def edit(self, **spec):
        return self.do(events.Edit(patch={"spec": spec}))

    def get(self, kind, name):
        return self.world.get(kind, name, b.NAMESPACE)

    def names(self, kind):
        return [obj["metadata"]["name"] for obj in self.world.list(kind)]

    def pods(self, group=None):
        pods = self.world.list("Pod")
        return [pod for pod in pods if group in (None, pod["metadata"]["labels"]["ray.io/group"])]

    def running(self):
        return sum(pod["status"]["phase"] == "Running" for pod in self.pods())

    def plan(self, later=timedelta(0)):
        return plan(attrs.evolve(self.world.snapshot, now=self.world.now + later))

    def codes(self, later=timedelta(0)):
        return [report.code for report in self.plan(later).reports]

    def taken_over(self, settings=ON):
        """The same objects as KubeRay would have left them: without our annotations."""
        objects = [thawed(obj) for obj in self.world.objects]
        for metadata in (obj["metadata"] for obj in objects):
            entries = metadata.get("annotations", {}).items()
            metadata["annotations"] = {k: v for k, v in entries if not k.startswith("kuberay-core/")}
        self.world = World.start(objects, now=self.world.now, settings=settings)
        return self


def thawed(tree):
    if isinstance(tree, dict):
        return {key: thawed(value) for key, value in tree.items()}
    return [thawed(item) for item in tree] if isinstance(tree, tuple) else tree
