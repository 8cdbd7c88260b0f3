"""SimPy owns the clock and the scheduling: each pod waits for a machine, and two boot at a time."""

from collections.abc import Generator
from datetime import timedelta
from itertools import count

import simpy

from kuberay_core.sim import Environment, World, events

TEMPLATE = {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.56.0"}]}}
CLUSTER = {
    "apiVersion": "ray.io/v1",
    "kind": "RayCluster",
    "metadata": {"name": "demo"},
    "spec": {
        "headGroupSpec": {"template": TEMPLATE},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 3, "template": TEMPLATE}],
    },
}


def run() -> tuple[World, float]:
    """The world once the cluster is ready, and how many seconds that took."""
    env, world = simpy.Environment(), World.start([CLUSTER], environment=Environment(scheduler="external"))
    start, booting, numbers = world.now, simpy.Resource(env, capacity=2), count(1)
    changed = env.event()

    def provision(pod: str) -> Generator[simpy.Event, None, None]:
        nonlocal world, changed
        with booting.request() as turn:
            yield turn
            yield env.timeout(90)
        world = world.advance(start + timedelta(seconds=env.now))
        world = world.apply(events.Bind(pod=pod, node=f"vm-{next(numbers)}"))
        woken, changed = changed, env.event()
        woken.succeed()

    def kubernetes() -> Generator[simpy.Event, None, None]:
        nonlocal world
        seen: set[str] = set()
        while world.list("RayCluster")[0].get("status", {}).get("state") != "ready":
            due = world.next_time or start + timedelta(days=1)
            yield env.timeout(max((due - start).total_seconds() - env.now, 0)) | changed
            world = world.advance(start + timedelta(seconds=env.now))
            for name in sorted({pod["metadata"]["name"] for pod in world.unscheduled} - seen):
                seen.add(name)
                env.process(provision(name))

    env.run(until=env.process(kubernetes()))
    return world, env.now


if __name__ == "__main__":
    print(f"The cluster is ready after {run()[1]:.0f} s.")
