"""The long run behind docs/figures.md: many random histories, and larger worlds for the explorer."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from attrs import evolve

from kuberay_core.sim import events as e
from kuberay_core.testing import SMALL_WORLDS, check, explore

BATCH = 2500
CLUSTER, JOB, SERVICE = (evolve(world, most_states=2_000_000) for world in SMALL_WORLDS)
LARGER_WORLDS = (
    evolve(
        CLUSTER,
        faults=(
            e.LoseNode(),
            e.PinPod(),
            e.FailPod(),
            e.Scale(replicas=2),
            e.LoseReply(kind="Pod"),
            e.RestartController(),
        ),
        most_faults=3,
    ),
    evolve(JOB, faults=(e.FailSubmitter(), e.FailPod(group="head"), e.CrashController()), lagging=("Pod",)),
    evolve(
        SERVICE,
        faults=(e.SetImage(image="ray:2"), e.LoseReply(kind="Service"), e.CrashController(), e.ForgetJobs()),
        most_faults=3,
        lagging=("Service", "RayCluster"),
    ),
)


def batch(seed_and_size):
    seed, size = seed_and_size
    return check(histories=size, seed=seed, worlds=()).applied


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=100_000)
    parser.add_argument("--quick", action="store_true", help="explore the small worlds, not the larger")
    options = parser.parse_args()
    batches = [
        (start + 1, min(BATCH, options.histories - start)) for start in range(0, options.histories, BATCH)
    ]
    with ProcessPoolExecutor() as pool:
        explorations = pool.map(explore, SMALL_WORLDS if options.quick else LARGER_WORLDS)
        applied = pool.map(batch, batches)
        for found in explorations:
            print(f"{found.world}: {found.states:,} states, {found.transitions:,} transitions", flush=True)
            if found.counterexample or not found.exhausted:
                raise SystemExit(
                    found.counterexample.story if found.counterexample else "stopped at the bound"
                )
        total = sum(map(Counter, applied), Counter())
    print(f"{options.histories:,} random histories passed. Each invariant applied:")
    for name, count in total.items():
        print(f"{count:>10,}  {name}")


if __name__ == "__main__":
    main()
