"""The long runs behind docs/figures.md: many random histories, larger worlds, and every broken planner."""

import argparse
import multiprocessing
import os
from collections import Counter

from attrs import evolve

from kuberay_core._cli.garbage import search_less
from kuberay_core.sim import Scenario
from kuberay_core.sim import events as e
from kuberay_core.testing import SMALL_WORLDS, CheckFailed, check, explore
from kuberay_core.testing._check import drawn, openings
from kuberay_core.testing._histories import SETTINGS
from kuberay_core.testing._trial import Trial, smallest_failure
from kuberay_core.testing.ray.incremental import WORLD
from tests.testing import subtle
from tests.testing.broken import BROKEN
from tests.testing.support import SOURCES, SUBJECT, first_failure, openings_about

BATCH = 50
USUAL = Scenario(settings=SETTINGS)
EARLY_CUT = "a cut that comes before the Gateway"
CLUSTER, JOB, SERVICE, INCREMENTAL = (evolve(w, most_states=2_000_000) for w in (*SMALL_WORLDS, WORLD))
# Unless its cluster goes, a failed job's stop is tried for ever, and each try is a new state.
TIDY_JOB = JOB.objects[0].thaw()
TIDY_JOB["spec"]["shutdownAfterJobFinishes"] = True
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
    ),
    evolve(JOB, objects=[TIDY_JOB], faults=(e.FailSubmitter(), e.FailPod(group="head"), e.CrashController())),
    evolve(
        SERVICE,
        faults=(e.SetImage(image="ray:2"), e.LoseReply(kind="Service"), e.CrashController(), e.ForgetJobs()),
        most_faults=3,
        eager=("RayCluster",),
    ),
    evolve(
        INCREMENTAL,
        faults=(e.SetImage(image="ray:2"), e.SetImage(image="ray:1"), e.CrashController()),
        eager=("RayCluster",),
    ),
)


def histories(work):
    """A seed is one history. A failure does not stop the others."""
    seeds, aspect = work
    sources = [
        evolve(
            source, suite=evolve(source.suite, aspects=[a for a in source.suite.aspects if a.name == aspect])
        )
        for source in SOURCES
    ]
    sources = [source for source in sources if source.suite.aspects] if aspect else SOURCES
    return judged(zip((f"seed {seed}" for seed in seeds), drawn(sources, 0, seeds), strict=True))


def dressed_anew(seed):
    return judged((f"seed {seed}, {one.description}", one) for one in openings(SOURCES, seed))


def judged(named):
    applied, stories = Counter({invariant.name: 0 for invariant in SUBJECT.invariants}), []
    for name, scenario in named:
        if violation := Trial(scenario, SUBJECT, applied).violation:
            stories.append(f"{name}: {smallest_failure(scenario, violation, SUBJECT, USUAL)}")
    return applied, stories


def world(position):
    found = explore(LARGER_WORLDS[position])
    print(f"{found.world}: {found.states:,} states, {found.transitions:,} transitions", flush=True)
    trouble = found.counterexample.story if found.counterexample else "stopped at the bound"
    return Counter(), [trouble] * (bool(found.counterexample) or not found.exhausted)


def broken_planner(name):
    """Those that are wrong for one input meet the whole default check, and the others their own opening."""
    if name in subtle.EFFECTS:
        matches, words = subtle.EFFECTS[name]
        caught = first_failure(openings_about(words), planner=subtle.delaying(matches))
        return Counter(), [f"a delay of {name} is not caught"] * (not caught)
    if name in subtle.UNWRITTEN:
        planner, words = subtle.UNWRITTEN[name]
        caught = first_failure(openings_about(words), planner=planner)
        return Counter(), [f"the loss of {name} is not caught"] * (not caught)
    if name == EARLY_CUT:
        found = explore(WORLD, subtle.trusts_an_old_acceptance).counterexample
        caught = found and found.invariant == "traffic-within-capacity"
        return Counter(), [f"{name} is not caught"] * (not caught)
    planner = BROKEN[name][0] if name in BROKEN else subtle.refusing_workers(subtle.INPUTS[name])
    try:
        check(**{"pod_sets" if "pod_sets" in name else "planner": planner})
    except CheckFailed:
        return Counter(), []
    return Counter(), [f"{name} is not caught"]


def seed_range(text):
    first, _, end = text.rpartition(":")
    return range(int(first or 0), int(end))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["histories", "openings", "worlds", "broken"]
    parser.add_argument("part", nargs="?", choices=parts, default="histories")
    parser.add_argument(
        "--seeds", "--histories", type=seed_range, metavar="[FIRST:]END", help="END is left out"
    )
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--aspect", help="vary the histories by this aspect and no other")
    options = parser.parse_args()
    seeds = options.seeds or range(100_000 if options.part == "histories" else 10)
    function, work = {
        "histories": (
            histories,
            [(seeds[i : i + BATCH], options.aspect) for i in range(0, len(seeds), BATCH)],
        ),
        "openings": (dressed_anew, seeds),
        "worlds": (world, range(len(LARGER_WORLDS))),
        "broken": (broken_planner, [*subtle.EFFECTS, *subtle.UNWRITTEN, EARLY_CUT, *subtle.INPUTS, *BROKEN]),
    }[options.part]
    total, failures = Counter(), 0
    with multiprocessing.Pool(options.processes, search_less) as pool:
        for applied, stories in pool.imap(function, work):
            total.update(applied)
            failures += len(stories)
            for story in stories:
                print(story, end="\n\n", flush=True)
    for name, count in total.items():
        print(f"{count:>10,}  {name}")
    of_seeds = f" of seeds {seeds.start} to {seeds.stop - 1}" if options.part in parts[:2] else ""
    print(f"{failures} failures in the {options.part}{of_seeds}")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
