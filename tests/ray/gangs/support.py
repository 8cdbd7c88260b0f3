"""A simulated server, with the operator under one batch scheduler."""

import json
from datetime import timedelta

from kuberay_core import Settings
from kuberay_core.sim import Environment, World
from kuberay_core.sim.stored import dig
from tests import builders as b

GANG = {"ray.io/gang-scheduling-enabled": "true"}
KINDS = {
    "volcano": "PodGroup.scheduling.volcano.sh",
    "scheduler-plugins": "PodGroup.scheduling.x-k8s.io",
    "KubernetesWAS": "PodGroup.scheduling.k8s.io",
}


def settings(scheduler, **more):
    if scheduler == "KubernetesWAS":
        return Settings(feature_gates={scheduler: True}, **more)
    return Settings(batch_scheduler=scheduler, **more)


def cluster(*groups, labels=GANG, annotations=None, **spec):
    return b.ray_cluster(*groups, meta={"labels": labels, "annotations": annotations or {}}, **spec)


def job(labels=GANG, state="", **spec):
    return b.ray_job(state, meta={"labels": labels}, **spec)


class Run:
    def __init__(self, scheduler, *objects, seconds=20, environment=None, **more):
        self.scheduler, self.effects = scheduler, []
        self.world = World.start(
            objects, now=b.NOW, settings=settings(scheduler, **more), environment=environment or Environment()
        )
        self.after(seconds=seconds)

    def after(self, *events, seconds=20):
        for event in events:
            self.world = self.world.apply(event)
        self.world = self.world.advance(self.world.now + timedelta(seconds=seconds))
        self.effects += self.world.effects
        return self

    def get(self, kind, name):
        return self.world.get(kind, name, b.NAMESPACE)

    @property
    def pods(self):
        return self.world.list("Pod")

    @property
    def groups(self):
        return self.world.list(KINDS[self.scheduler])

    @property
    def size(self):
        (group,) = self.groups
        return group["spec"].get("minMember"), dict(group["spec"].get("minResources", {}))

    @property
    def state(self):
        return self.get("RayJob", "j")["status"]["jobDeploymentStatus"]

    def writes(self):
        """Verb and kind of what the controller has changed, in order."""
        changes = [e for e in self.effects if e.actor == "controller" and e.before is not e.after]
        return [(e.verb, e.target.kind) for e in changes]


def task_groups(obj):
    text = dig(obj, "metadata", "annotations", "yunikorn.apache.org/task-groups")
    return text and {group.pop("name"): group for group in json.loads(text)}
