"""Measures the speed and memory figures of docs/figures.md, which gives the method."""

import contextlib
import io
import json
import sys
import tempfile
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

from kuberay_core import load, plan, update
from kuberay_core._cli import main
from kuberay_core.sim import World, events
from kuberay_core.testing import INVARIANTS
from kuberay_core.testing._judge import Judge
from kuberay_core.wire import reconcile

from .timing import best, job, kept_bytes, ratio
from .workloads import NOW, SOURCE, cluster, fleet, manifest, unlike_fleet


class Workload:
    def __init__(self, name, objects, rounds):
        self.name, self.text = name, json.dumps(objects)
        self.parsing = job(lambda _: json.loads(self.text))
        self.whole = job(lambda objects: plan(load(objects, now=NOW)), lambda: json.loads(self.text))
        self.unit, loading, planning = best(
            self.parsing, job(lambda _: self.snapshot()), job(plan, self.snapshot), rounds=rounds
        )
        self.load, self.plan = loading / self.unit, planning / self.unit
        self.bytes = kept_bytes(self.snapshot)

    def snapshot(self):
        return load(json.loads(self.text), now=NOW)


def row(what, measured, at_most=None, at_least=None):
    target, verdict = at_most or at_least, ""
    if target:
        verdict = "met" if (measured <= at_most if at_most else measured >= at_least) else "MISSED"
    figure = f"{measured:,.0f}" if measured >= 100 else f"{measured:.3g}"
    print(f"| {what} | {figure} | {f'{target:,}' if target else ''} | {verdict} |", flush=True)


def scale_up(workers):
    def send(request):
        json.dumps(request.body)
        return 201, {}

    objects = cluster(workers, existing=0)
    return job(lambda snapshot: reconcile(snapshot, send=send), lambda: load(objects, now=NOW))


def encoding_alone(workers):
    bodies = []
    reconcile(cluster(workers, existing=0), now=NOW, send=lambda r: bodies.append(r.body) or (201, {}))
    return job(lambda _: sum(len(json.dumps(body)) for body in bodies))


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

    return job(run)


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
    return 86_400 / (time.process_time() - began)


def command(workload):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "dump.json")
        path.write_text(f'{{"apiVersion": "v1", "items": {workload.text}, "kind": "List"}}', encoding="utf-8")
        arguments = ["plan", str(path), "--now", NOW.isoformat()]
        return ratio(job(lambda _: main(arguments, standalone_mode=False)), workload.parsing, rounds=5)


def measure():
    print(f"Python {sys.version.split()[0]}, on {SOURCE}\n")
    print("| What | Measured | Target | |\n|---|---|---|---|")
    small = Workload("`settled-1000`", cluster(1000), 41)
    large = Workload("`settled-10000`", cluster(10_000), 7)
    many = Workload("`fleet-1000`", fleet(1000), 15)
    unlike = Workload("`fleet-1000` with 1,000 different specs", unlike_fleet(1000), 7)
    row("One unit of `settled-1000`, in ms", small.unit * 1000)
    for workload, target in ((small, 0.05), (large, 0.05), (many, 0.45), (unlike, None)):
        row(f"`plan`, {workload.name}", workload.plan, target)
    for workload, target in ((small, 1.5), (large, 1.5), (many, 2), (unlike, None)):
        row(f"JSON text to a snapshot, {workload.name}", workload.load, target)
    row("100 pods planned, built and encoded", ratio(scale_up(100), small.parsing, 41), 0.18)
    row("Of that, `json.dumps`", ratio(encoding_alone(100), small.parsing, 41))
    row("Bytes kept for each pod", small.bytes / 1001, 1000)
    growth = ratio(one_change(10_000), one_change(100))
    row("One pod replaced and its cluster planned: 10,000 clusters against 100", growth, 2)
    for name, smaller, larger in (("pods", small, large), ("clusters", Workload("", fleet(100), 1), many)):
        row(f"Ten times the {name}: time to load and plan", ratio(larger.whole, smaller.whole, 7), 12)
        row(f"Ten times the {name}: memory", larger.bytes / smaller.bytes, 12)
    row("Ten times the scale-up: time", ratio(scale_up(500), scale_up(50)), 12)
    row("`kuberay-core plan` on a JSON dump of 10,000 pods", command(large), 3)
    row("100 simulator steps, invariants on", ratio(job(hundred_steps), small.parsing, 41), 1)
    if "--quick" not in sys.argv:
        row("A simulated day of 10,000 pods, in multiples of real time", simulated_day(), at_least=1000)


measure()
