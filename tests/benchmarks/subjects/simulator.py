"""The simulator."""

import math
import statistics
import time
import tracemalloc
from collections import Counter
from datetime import timedelta

import attrs

from kuberay_core.sim import Environment, NodePool, Scenario, World, events, ray, simulate
from kuberay_core.testing import INVARIANTS
from kuberay_core.testing._judge import Judge

from ..rows import Row, tenfold
from ..timing import in_turns, job
from ..workloads import SMALL, manifest

HALF_HOUR = timedelta(minutes=30)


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


def week(jobs, nodes=16, days=7, seed=0):
    """Gangs of 2 workers with 8 GPUs each, which arrive at random and run for half an hour on average."""
    pool = NodePool(name="gpu", nodes=nodes, resources={"nvidia.com/gpu": 8})
    stream = events.Arrivals(
        jobs=jobs, over=timedelta(days=days), length=HALF_HOUR, lengths="exponential", workers=2, gpus=8
    )
    environment = Environment(scheduler="gang", pools=[pool])
    return Scenario(events=[(timedelta(0), stream)], environment=environment, seed=seed)


def completed(scenario):
    jobs = simulate(scenario).summary.jobs
    assert [record.state for record in jobs] == ["complete"] * scenario.events[0][1].jobs


def cost_of_a_job():
    units = [SMALL.parsing() for _ in range(21)]
    yield job(completed, lambda: week(2000))() / 2000, min(units)


def for_longer(jobs):
    return week(jobs, days=7 * jobs / 2000)


def on_more_nodes(jobs):
    return week(jobs, nodes=16 * jobs // 200, days=0.7)


def peak_bytes(scenario):
    tracemalloc.start()
    completed(scenario)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(what, scenario_of):
    def memory():
        completed(scenario_of(200))  # what is built once for each class is not counted
        yield peak_bytes(scenario_of(2000)), peak_bytes(scenario_of(200))

    timed = tenfold(what, lambda jobs: job(completed, lambda: scenario_of(jobs)), 200, rounds=1)
    in_bytes = Row(f"Ten times the {what}, in memory", memory, at_most=12, in_bytes=True, slow=True)
    return attrs.evolve(timed, slow=True), in_bytes


def autoscaled_day(minutes=24 * 60):
    """One worker fills a node. The demand swings between 800 and 1,000 tasks, and jumps about as it goes."""
    began, cluster = time.process_time(), manifest(900)
    cluster["spec"]["enableInTreeAutoscaling"] = True
    cluster["spec"]["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    pool = NodePool(name="node", nodes=1001, resources={"cpu": "1500m"})
    system = NodePool(name="system", nodes=1)
    world = World.start([cluster], environment=Environment(pools=[system, pool]))
    start = world.now
    for minute in range(1, minutes + 1):
        world = world.advance(start + timedelta(minutes=minute))
        tasks = round(900 + 90 * math.sin(minute / 120)) + minute * 7 % 11
        world = world.apply(events.Demand(tasks=tasks))
    assert len(world.list("Pod")) > 800
    assert world.state(ray.SCALING).waiting < 20
    yield time.process_time() - began, minutes * 60


def against_erlang(jobs=2000, seeds=4):
    """The simulated mean wait for room, and that of an M/M/2 queue. A job holds its nodes for 17 s more."""
    servers, days = 2, jobs / 48
    service = HALF_HOUR.total_seconds() + 17
    load = jobs / (days * 86_400) * service
    all_busy = load**servers / math.factorial(servers) / (1 - load / servers)
    queues = all_busy / (all_busy + sum(load**n / math.factorial(n) for n in range(servers)))
    means = [simulate(week(jobs, 2 * servers, days, seed)).summary.waits.mean for seed in range(seeds)]
    simulated = statistics.fmean(mean.total_seconds() - 15 for mean in means)
    expected = queues * service / (servers - load)
    yield abs(simulated - expected), expected


ROWS = [
    Row(
        "100 simulator steps, invariants on",
        lambda: in_turns(job(hundred_steps), SMALL.parsing, rounds=41),
        1,
    ),
    Row("A simulated day of 10,000 pods, in multiples of real time", simulated_day, at_least=1000, slow=True),
    Row("A job in a week of 2,000 gangs on 16 nodes", cost_of_a_job, at_most=0.4, slow=True),
    *growth("simulated jobs", for_longer),
    *growth("simulated nodes and jobs", on_more_nodes),
    Row(
        "A day of 1,000 nodes under the autoscaler, in multiples of real time",
        autoscaled_day,
        at_least=1000,
        slow=True,
    ),
    Row(
        "The simulated mean wait's distance from Erlang's, as a share of it",
        against_erlang,
        at_most=0.15,
        slow=True,
    ),
]
