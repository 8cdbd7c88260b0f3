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
from pathlib import Path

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


def mutants(folder):
    """Each as its file, operator, occurrence and line. Decorators' arguments are passed over."""
    operators = [get_operator(f"core/{name}")() for name in OPERATORS]
    for path in sorted(path for layer in LAYERS for path in (folder / "kuberay_core" / layer).rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        nodes, lines = list(ast_nodes(get_ast(source))), source.split("\n")
        for operator in operators:
            places = (start[0] for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, line in enumerate(places):
                if not lines[line - 1].lstrip().startswith("@"):
                    yield path, operator, occurrence, line


def passes(folder, arguments, timeout=None):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), *sys.path[1:]])}
    command = [sys.executable, *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return False
    if done.returncode and timeout is None:
        raise SystemExit(f"The tests fail with no mutant:\n{done.stdout.decode()}")
    return done.returncode == 0


def measure(folder):
    (folder / ".coveragerc").write_text("[run]\nsource = kuberay_core\ndynamic_context = test_function\n")
    passes(folder, ["-m", "coverage", "run", *PYTEST, *TESTS])
    data = CoverageData(str(folder / ".coverage"))
    data.read()
    return data


def tests_of(data, path, line):
    """A line that runs on import, as a constant's does, gets all the tests that run its file."""
    by_line = data.contexts_by_lineno(str(path))
    contexts = set(by_line.get(line, ()))
    if contexts == {""}:
        contexts = {context for some in by_line.values() for context in some}
    named = (context.rpartition(".") for context in contexts if context)
    tests = [f"{module.replace('.', '/')}.py::{name}" for module, _, name in named]
    return sorted(tests, key=lambda test: (path.parent.name not in test, test))


def statement_of(data, path, line):
    """Coverage may count only the first line of a statement."""
    tree = get_ast(path.read_text(encoding="utf-8"))
    inside = (n for n in ast_nodes(tree) if n.type == "simple_stmt" and n.start_pos[0] <= line < n.end_pos[0])
    covered = line in (data.lines(str(path)) or ())
    return line if covered else next((node.start_pos[0] for node in inside), line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=200, help="how many mutants to try; 0 for all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "project"
        shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if (shared := ROOT.parent / "shared").exists():
            (folder.parent / "shared").symlink_to(shared)
        every, data = list(mutants(folder)), measure(folder)
        chosen = random.Random(options.seed).sample(every, min(options.sample or len(every), len(every)))
        survivors = 0
        for number, (path, operator, occurrence, line) in enumerate(chosen, 1):
            source, tests = (
                path.read_text(encoding="utf-8"),
                tests_of(data, path, statement_of(data, path, line)),
            )
            for compiled in path.parent.glob(f"__pycache__/{path.stem}.*"):
                compiled.unlink()
            path.write_text(mutant := mutate_code(source, operator, occurrence), encoding="utf-8")
            if not tests or passes(folder, ["-B", *PYTEST, *tests], timeout=300):
                survivors += 1
                where = f"{path.relative_to(folder)}:{line}, under {len(tests)} tests"
                print(f"{number}. {where}: {mutant.split(chr(10))[line - 1].strip()}", flush=True)
            path.write_text(source, encoding="utf-8")
    print(f"{len(chosen) - survivors} of {len(chosen)} mutants killed, sampled from {len(every)}")


if __name__ == "__main__":
    main()
