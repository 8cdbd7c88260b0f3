"""Loading and planning the baseline's workloads."""

import json

from kuberay_core import load, plan, update
from kuberay_core.wire import reconcile

from ..rows import Row
from ..timing import in_turns, job
from ..workloads import FEW, LARGE, MANY, NOW, SMALL, UNLIKE, cluster, fleet


def planning(workload, target):
    return Row(f"`plan`, {workload.name}", lambda: ((t[2], t[0]) for t in workload.rounds()), target)


def loading(workload, target):
    what = f"JSON text to a snapshot, {workload.name}"
    return Row(what, lambda: ((t[1], t[0]) for t in workload.rounds()), target)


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


def ten_times(name, smaller, larger):
    return [
        Row(
            f"Ten times the {name}: time to load and plan",
            lambda: in_turns(larger.whole, smaller.whole, rounds=7),
            12,
        ),
        Row(f"Ten times the {name}: memory", lambda: [(larger.bytes, smaller.bytes)], 12, in_bytes=True),
    ]


ROWS = [
    Row("One unit of `settled-1000`, in ms", lambda: ((t[0], 0.001) for t in SMALL.rounds())),
    *map(planning, (SMALL, LARGE, MANY, UNLIKE), (0.05, 0.05, 0.45, None)),
    *map(loading, (SMALL, LARGE, MANY, UNLIKE), (1.5, 1.5, 2, None)),
    Row(
        "100 pods planned, built and encoded", lambda: in_turns(scale_up(100), SMALL.parsing, rounds=41), 0.18
    ),
    Row("Of those 100 pods, `json.dumps`", lambda: in_turns(encoding_alone(100), SMALL.parsing, rounds=41)),
    Row("Bytes kept for each pod", lambda: [(SMALL.bytes, 1001)], 1000, in_bytes=True),
    Row(
        "One pod replaced and its cluster planned: 10,000 clusters against 100",
        lambda: in_turns(one_change(10_000), one_change(100)),
        2,
    ),
    *ten_times("pods", SMALL, LARGE),
    *ten_times("clusters", FEW, MANY),
    Row("Ten times the scale-up: time", lambda: in_turns(scale_up(500), scale_up(50)), 12),
]
