"""Mutation testing of the engine, `ray` and `wire`: a seeded sample of Cosmic Ray's mutants, on a copy.

Each mutant meets the unit tests that run its line, the nearest and cheapest first. It is killed if one fails
or hangs. One on a line that no test runs survives.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

from hypothesis import Phase, settings

from tests.mutation.mutants import Mutant, every_mutant, forget_project
from tests.mutation.trials import choose, measure, survives, warm_up

ROOT = Path(__file__).resolve().parents[2]
TESTS = [
    *("tests/engine", "tests/ray", "tests/wire", "tests/test_redaction.py", "tests/test_secrets.py"),
    "tests/explain/test_validate.py",  # the rules that it checks are in `ray`
]


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="*", default=TESTS, help="in place of the layers' unit tests")
    add("--sample", type=int, default=200, help="how many mutants to try; 0 for all")
    add("--seed", type=int, default=0)
    add("--within", default="", metavar="TEXT", help="mutate only files with this in their path")
    add("--allowance", type=float, default=5, metavar="SECONDS", help="of tests for a mutant, as measured")
    add("--keep", type=Path, metavar="FOLDER", help="keep the copy and its coverage here, or use those kept")
    add("--processes", type=int, default=os.cpu_count())
    return parser.parse_args()


def enter_copy(folder):
    """From here on, imports and paths mean the copy, so the project may be edited during a run."""
    project = folder.resolve() / "project"
    if not project.exists():
        shutil.copytree(ROOT, project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if (shared := ROOT.parent / "shared").exists():
            (folder / "shared").symlink_to(shared)
    os.chdir(project)
    sys.path.insert(0, str(project))
    sys.dont_write_bytecode = False
    forget_project()


def score(options):
    settings.register_profile("unshrunk", phases=[Phase.explicit, Phase.generate])
    settings.load_profile("unshrunk")  # the tests' own profile inherits from it
    if not (kept := Path("measured.json")).exists():
        measure(options.tests, kept)
    measured = json.loads(kept.read_text())
    every = list(every_mutant(options.within))
    random.Random(options.seed).shuffle(every)
    sample = list(islice(filter(Mutant.compiles, every), options.sample or None))
    tests, totals, on_import = zip(*(choose(m, measured, options.allowance) for m in sample), strict=True)
    warm_up(options.tests)
    killed = 0
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("fork")) as pool:
        for number, survived in enumerate(pool.map(survives, sample, tests, on_import)):
            killed += not survived
            if survived:
                mutant, tried = sample[number], f"{len(tests[number])} of {totals[number]} tests"
                mutated = mutant.source().split("\n")[mutant.line - 1].strip()
                print(f"{number + 1}. {mutant.path}:{mutant.line}, under {tried}: {mutated}", flush=True)
    print(f"{killed} of {len(sample)} mutants killed, sampled from {len(every)}")


def main():
    options = arguments()
    with tempfile.TemporaryDirectory() as temporary:
        enter_copy(options.keep or Path(temporary))
        score(options)


if __name__ == "__main__":
    main()
