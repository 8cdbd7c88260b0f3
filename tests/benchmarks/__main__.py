"""Measures every figure of docs/figures.md. Times are the best of several runs, in CPU time.

One unit is `json.loads` of the same workload, timed beside it. No snapshot is planned twice, and
whatever the library keeps by content is emptied before each run.
"""

import contextlib
import functools
import gc
import io
import json
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from datetime import timedelta
from pathlib import Path

from kuberay_core import load, plan, update
from kuberay_core._cli import main
from kuberay_core.sim import World, events
from kuberay_core.testing import INVARIANTS
from kuberay_core.testing._judge import Judge
from kuberay_core.wire import reconcile

from .workloads import NOW, SOURCE, cluster, fleet, manifest, unlike_fleet

CACHES = [obj for obj in gc.get_objects() if isinstance(obj, functools._lru_cache_wrapper)]
CONTENT_CACHES = [c for c in CACHES if c.__module__.startswith("kuberay_core") and c.cache_info().maxsize]


def best(run, prepare=lambda: None, repeats=9):
    times = []
    for _ in range(repeats):
        for cache in CONTENT_CACHES:
            cache.cache_clear()
        given = prepare()
        gc.collect()
        gc.disable()  # as timeit does: a collection's cost depends on all else that the process holds
        began = time.process_time()
        kept = run(given)
        times.append(time.process_time() - began)
        gc.enable()
        del kept, given
    return min(times)


def kept_bytes(text):
    gc.collect()
    tracemalloc.start()
    snapshot = load(json.loads(text), now=NOW)
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del snapshot
    return size


class Workload:
    def __init__(self, objects, repeats=9):
        self.text = json.dumps(objects)
        self.unit = best(lambda _: json.loads(self.text), repeats=repeats)
        self.load = best(lambda parsed: load(parsed, now=NOW), lambda: json.loads(self.text), repeats)
        self.plan = best(plan, lambda: load(objects, now=NOW), repeats)


def row(what, measured, target=None, at_least=False):
    met = (
        ""
        if target is None
        else "met"
        if (measured >= target if at_least else measured <= target)
        else "MISSED"
    )
    figure = f"{measured:,.0f}" if measured >= 100 else f"{measured:.3g}"
    print(f"| {what} | {figure} | {'' if target is None else f'{target:,}'} | {met} |", flush=True)


def scale_up(workers):
    def run(snapshot):
        return reconcile(snapshot, send=lambda request: (201, {"size": len(json.dumps(request.body))}))

    return best(run, lambda: load(cluster(workers, existing=0), now=NOW))


def one_change(size):
    objects = fleet(size)
    snapshot, pods = load(objects, now=NOW), [obj for obj in objects if obj["kind"] == "Pod"]
    chosen = pods[:: len(pods) // 100][:100]
    roots = {(root.namespace, root.name): root for root in snapshot.roots}

    def run(_):
        for pod in chosen:
            changed = {**pod, "status": {**pod["status"], "phase": "Failed"}}
            root = roots[pod["metadata"]["namespace"], pod["metadata"]["labels"]["ray.io/cluster"]]
            plan(update(snapshot, changed=[changed]).only(root))

    return best(run)


def hundred_steps(_):
    judge, world, steps = Judge(INVARIANTS, timedelta(0), Counter()), World.start([manifest(3)]), 0
    while steps < 100:
        if world.next_time - world.now > timedelta(minutes=1):
            world = world.apply(events.Scale(replicas=1 if len(world.list("Pod")) > 2 else 3))
        world, steps = judge.move(world, World.step), steps + 1


def simulated_day():
    began = time.process_time()
    world = World.start([manifest(10_000)])
    start = world.now
    for minute in range(1, 24 * 60 + 1):
        world = world.advance(start + timedelta(minutes=minute))
        world = world.apply(events.Scale(replicas=10_000 + minute % 2))
    assert len(world.list("Pod")) > 10_000
    return 86_400 / (time.process_time() - began)


def command(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dump.json")
        path.write_text(f'{{"apiVersion": "v1", "items": {text}, "kind": "List"}}', encoding="utf-8")

        def run(_):
            with contextlib.redirect_stdout(io.StringIO()):
                main(["plan", str(path), "--now", NOW.isoformat()], standalone_mode=False)

        return best(run, repeats=3)


def measure():
    print(f"Python {sys.version.split()[0]}, on {SOURCE}\n")
    print("| What | Measured | Target | |\n|---|---|---|---|")
    small, large = Workload(cluster(1000), 21), Workload(cluster(10_000), 5)
    many, unlike = Workload(fleet(1000)), Workload(unlike_fleet(1000))
    row("One unit of `settled-1000`, in ms", small.unit * 1000)
    for name, workload, target in (
        ("settled-1000", small, 0.05),
        ("settled-10000", large, 0.05),
        ("fleet-1000", many, 0.45),
    ):
        row(f"`plan`, `{name}`", workload.plan / workload.unit, target)
    row("`plan`, `fleet-1000` with 1,000 different specs", unlike.plan / unlike.unit)
    for name, workload, target in (
        ("settled-1000", small, 1.5),
        ("settled-10000", large, 1.5),
        ("fleet-1000", many, 2),
    ):
        row(f"JSON text to a snapshot, `{name}`", 1 + workload.load / workload.unit, target)
    row("JSON text to a snapshot, `fleet-1000` with 1,000 different specs", 1 + unlike.load / unlike.unit)
    row("100 pods planned, built and encoded", scale_up(100) / small.unit, 0.18)
    row("Bytes kept for each pod", kept_bytes(small.text) / 1001, 1000)
    row(
        "One pod replaced and its cluster planned: 10,000 clusters against 100",
        one_change(10_000) / one_change(100),
        2,
    )
    tenth = Workload(fleet(100), 21)
    for name, smaller, larger in (("pods", small, large), ("clusters", tenth, many)):
        row(
            f"Ten times the {name}: time to load and plan",
            (larger.load + larger.plan) / (smaller.load + smaller.plan),
            12,
        )
        row(f"Ten times the {name}: memory", kept_bytes(larger.text) / kept_bytes(smaller.text), 12)
    row("Ten times the scale-up: time", scale_up(500) / scale_up(50), 12)
    row("`kuberay-core plan` on a JSON dump of 10,000 pods", command(large.text) / large.unit, 3)
    row("100 simulator steps, invariants on", best(hundred_steps) / small.unit, 1)
    if "--quick" not in sys.argv:
        row("A simulated day of 10,000 pods, in multiples of real time", simulated_day(), 1000, at_least=True)


measure()
