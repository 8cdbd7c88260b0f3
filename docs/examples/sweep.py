"""How long does a job take if its first attempt fails? One run for each seed, on a process pool.

With `--ray ADDRESS` the runs go to a Ray cluster instead.
"""

import argparse
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

from kuberay_core.sim import Environment, Scenario, Trace, events, sweep

HEAD = {"template": {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.56.0"}]}}}
JOB = {
    "apiVersion": "ray.io/v1",
    "kind": "RayJob",
    "metadata": {"name": "train"},
    "spec": {"entrypoint": "python train.py", "backoffLimit": 1, "rayClusterSpec": {"headGroupSpec": HEAD}},
}
SCENARIO = Scenario(
    objects=[JOB],
    events=[(timedelta(seconds=30), events.FailJob())],
    environment=Environment(jitter=0.5),
)
SEEDS = range(20)


def summary(traces: list[Trace]) -> str:
    ends = [
        span.since.total_seconds() for trace in traces for span in trace.spans if span.state == "complete"
    ]
    median = statistics.median(ends)
    return f"{len(ends)} of {len(traces)} complete: median {median:.1f} s, worst {max(ends):.1f} s"


def ray_map(function: Callable[[int], Trace], seeds: Iterable[int]) -> list[Trace]:
    import ray

    task = ray.remote(lambda seed: function(seed))
    return ray.get([task.remote(seed) for seed in seeds])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray", metavar="ADDRESS")
    if address := parser.parse_args().ray:
        import ray

        ray.init(address)
        print(summary(sweep(SCENARIO, SEEDS, map=ray_map)))
    else:
        with ProcessPoolExecutor() as pool:
            print(summary(sweep(SCENARIO, SEEDS, map=pool.map)))
