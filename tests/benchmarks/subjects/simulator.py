"""The simulator."""

import time
from collections import Counter
from datetime import timedelta

from kuberay_core.sim import World, events
from kuberay_core.testing import INVARIANTS
from kuberay_core.testing._judge import Judge

from ..rows import Row
from ..timing import in_turns, job
from ..workloads import SMALL, manifest


def hundred_steps(_):
    judge, world = Judge(INVARIANTS, timedelta(0), Counter()), World.start([manifest(3)])
    for _ in range(100):
        if world.next_time - world.now > timedelta(minutes=1):  # an idle step would flatter the figure
            world = world.apply(events.Scale(replicas=1 if len(world.list("Pod")) > 2 else 3))
        world = judge.move(world, World.step)


def simulated_day():
    began = time.process_time()
    world = World.start([manifest(10_000)])
    start = world.now
    for minute in range(1, 24 * 60 + 1):
        world = world.advance(start + timedelta(minutes=minute))
        world = world.apply(events.Scale(replicas=10_000 + minute % 2))
    assert len(world.list("Pod")) > 10_000
    yield time.process_time() - began, 86_400


ROWS = [
    Row(
        "100 simulator steps, invariants on",
        lambda: in_turns(job(hundred_steps), SMALL.parsing, rounds=41),
        1,
    ),
    Row("A simulated day of 10,000 pods, in multiples of real time", simulated_day, at_least=1000, slow=True),
]
