"""Mutation testing of the engine, `ray` and `wire`: a seeded sample of Cosmic Ray's mutants, on a copy.

Each mutant meets the unit tests that run its line, as coverage.py measures them. It is killed if one fails
or hangs. One on a line that no test runs survives.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator
from coverage import CoverageData

ROOT = Path(__file__).resolve().parents[1]
LAYERS = ("engine", "ray", "wire")
TESTS = ["tests/engine", "tests/ray", "tests/wire", "tests/test_redaction.py", "tests/test_secrets.py"]
# One replacement of each sort: the full set has seven for each comparison, and most are trivially killed.
OPERATORS = [
    *("AddNot", "ReplaceUnaryOperator_Delete_Not", "ReplaceAndWithOr", "ReplaceOrWithAnd"),
    *("ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "NumberReplacer", "ZeroIterationForLoop"),
    *("ReplaceBreakWithContinue", "ReplaceContinueWithBreak"),
    *("ReplaceBinaryOperator_Add_Sub", "ReplaceBinaryOperator_Sub_Add", "ReplaceBinaryOperator_Mul_Add"),
    *(f"ReplaceComparisonOperator_{pair}" for pair in ("Eq_NotEq", "NotEq_Eq", "Is_IsNot", "IsNot_Is")),
    *(f"ReplaceComparisonOperator_{pair}" for pair in ("Lt_LtE", "LtE_Lt", "Gt_GtE", "GtE_Gt")),
]
PYTEST = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", "--tb=no"]
PLUGIN = """
import coverage

def pytest_runtest_logstart(nodeid):
    coverage.Coverage.current().switch_context(nodeid.partition("[")[0])
"""


def mutants(folder, within):
    """Each as its file, operator, occurrence and line. Decorators' arguments are passed over."""
    operators = [get_operator(f"core/{name}")() for name in OPERATORS]
    paths = (path for layer in LAYERS for path in (folder / "kuberay_core" / layer).rglob("*.py"))
    for path in sorted(path for path in paths if within in path.relative_to(folder).as_posix()):
        source = path.read_text(encoding="utf-8")
        nodes, lines = list(ast_nodes(get_ast(source))), source.split("\n")
        for operator in operators:
            places = (start[0] for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, line in enumerate(places):
                if not lines[line - 1].lstrip().startswith("@"):
                    yield path, operator, occurrence, line


def python(folder, arguments, timeout=None):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), *sys.path[1:]])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each mutant would compile the whole package
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=timeout
    )


def measure(folder, tests):
    """Pytest itself names the contexts, so each is a test that it can find again, with its fixtures."""
    (folder / ".coveragerc").write_text("[run]\nsource = kuberay_core\ncore = ctrace\n")
    (folder / "contexts.py").write_text(PLUGIN)
    done = python(folder, ["-m", "coverage", "run", *PYTEST, "-p", "contexts", *tests])
    if done.returncode:
        raise SystemExit(f"The tests fail with no mutant:\n{done.stdout}{done.stderr}")
    data = CoverageData(str(folder / ".coverage"))
    data.read()
    return data


def tests_of(data, path, line, everything):
    """A line that runs on import, as a constant's does, gets all the tests that run its file."""
    by_line = data.contexts_by_lineno(str(path))
    contexts = set(by_line.get(line) or by_line.get(statement_of(path, line), ()))
    if "" in contexts:
        contexts = {context for some in by_line.values() for context in some} - {""} or {*everything}
    return sorted(
        contexts, key=lambda test: (path.stem.strip("_") not in test, path.parent.name not in test, test)
    )


def statement_of(path, line):
    """Coverage may count only the first line of a statement."""
    tree = get_ast(path.read_text(encoding="utf-8"))
    inside = (n for n in ast_nodes(tree) if n.type == "simple_stmt" and n.start_pos[0] <= line < n.end_pos[0])
    return next((node.start_pos[0] for node in inside), line)


def survives(copies, timeout, mutant):
    path, text, tests = mutant
    folder = copies.get()
    source = (folder / path).read_text(encoding="utf-8")
    (folder / path).write_text(text, encoding="utf-8")
    try:
        # With -B no mutant is compiled into the cache, where it could outlive its source.
        return not tests or python(folder, ["-B", *PYTEST, *tests], timeout).returncode == 0
    except subprocess.TimeoutExpired:
        return False
    finally:
        (folder / path).write_text(source, encoding="utf-8")
        copies.put(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", default=TESTS, help="in place of the layers' unit tests")
    parser.add_argument("--sample", type=int, default=200, help="how many mutants to try; 0 for all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--within", default="", metavar="TEXT", help="mutate only files with this in their path"
    )
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "project"
        shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if (shared := ROOT.parent / "shared").exists():
            (folder.parent / "shared").symlink_to(shared)
        every, began = list(mutants(folder, options.within)), time.monotonic()
        data = measure(folder, options.tests)
        timeout = 30 + time.monotonic() - began  # all the tests took less, and that under coverage
        chosen = random.Random(options.seed).sample(every, min(options.sample or len(every), len(every)))
        work = [
            (
                path.relative_to(folder),
                mutate_code(path.read_text(encoding="utf-8"), operator, occurrence),
                tests_of(data, path, line, options.tests),
            )
            for path, operator, occurrence, line in chosen
        ]
        copies, killed = SimpleQueue(), 0
        for number in range(options.processes):
            copies.put(shutil.copytree(folder, folder.with_name(f"copy{number}")))
        with ThreadPoolExecutor(options.processes) as pool:
            for number, survived in enumerate(pool.map(partial(survives, copies, timeout), work)):
                (path, text, tests), line = work[number], chosen[number][-1]
                killed += not survived
                if survived:
                    mutated = text.split("\n")[line - 1].strip()
                    print(f"{number + 1}. {path}:{line}, under {len(tests)} tests: {mutated}", flush=True)
    print(f"{killed} of {len(chosen)} mutants killed, sampled from {len(every)}")


if __name__ == "__main__":
    main()
