"""Cosmic Ray's mutants of the engine, `ray` and `wire`, and how one takes hold in a running process."""

import gc
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator

LAYERS = ("kuberay_core/engine", "kuberay_core/ray", "kuberay_core/wire")
# One replacement of each sort: the full set has seven for each comparison, and most are trivially killed.
OPERATORS = [
    *("AddNot", "ReplaceUnaryOperator_Delete_Not", "ReplaceAndWithOr", "ReplaceOrWithAnd"),
    *("ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "NumberReplacer", "ZeroIterationForLoop"),
    *("ReplaceBreakWithContinue", "ReplaceContinueWithBreak"),
    *("ReplaceBinaryOperator_Add_Sub", "ReplaceBinaryOperator_Sub_Add", "ReplaceBinaryOperator_Mul_Add"),
    *(f"ReplaceComparisonOperator_{pair}" for pair in ("Eq_NotEq", "NotEq_Eq", "Is_IsNot", "IsNot_Is")),
    *(f"ReplaceComparisonOperator_{pair}" for pair in ("Lt_LtE", "LtE_Lt", "Gt_GtE", "GtE_Gt")),
]


class Mutant(NamedTuple):
    path: str
    operator: str
    occurrence: int
    line: int
    statement: int  # its first line, which may be the only one that coverage counts

    def source(self):
        original = Path(self.path).read_text(encoding="utf-8")
        return mutate_code(original, get_operator(f"core/{self.operator}")(), self.occurrence)

    def compiles(self):
        """Not every one does: Cosmic Ray takes the `*` of a signature for a product."""
        try:
            compile(self.source(), self.path, "exec")
        except SyntaxError:
            return False
        return True

    def graft(self):
        """Give the functions that are already imported the mutant's code. False if it does not fit them."""
        path = Path(self.path).resolve()
        old, new = (compile(text, path, "exec") for text in (path.read_bytes(), self.source()))
        try:
            twins = dict(zip(_nested(old), _nested(new), strict=True))
            for function in gc.get_objects():
                if type(function) is FunctionType and function.__code__.co_filename == str(path):
                    function.__code__ = twins[function.__code__]
        except (ValueError, KeyError):
            return False
        return True

    def await_import(self):
        """Have the next import of the project bring the mutant. No file changes."""
        path, get_code = str(Path(self.path).resolve()), SourceFileLoader.get_code
        code = compile(self.source(), path, "exec")
        SourceFileLoader.get_code = lambda loader, name: (
            code if loader.path == path else get_code(loader, name)
        )
        forget_project()


def forget_project():
    for name in list(sys.modules):
        if name.partition(".")[0] in ("kuberay_core", "tests") and not name.startswith(__package__):
            del sys.modules[name]


def every_mutant(within):
    """Decorators' arguments are passed over."""
    operators = {name: get_operator(f"core/{name}")() for name in OPERATORS}
    paths = (path for layer in LAYERS for path in Path(layer).rglob("*.py"))
    for path in sorted(path for path in paths if within in path.as_posix()):
        source = path.read_text(encoding="utf-8")
        nodes, lines = list(ast_nodes(get_ast(source))), source.split("\n")
        for name, operator in operators.items():
            places = ((node, start[0]) for node in nodes for start, _ in operator.mutation_positions(node))
            for occurrence, (node, line) in enumerate(places):
                if not lines[line - 1].lstrip().startswith("@"):
                    statement = node.search_ancestor("simple_stmt") or node
                    yield Mutant(path.as_posix(), name, occurrence, line, statement.start_pos[0])


def _nested(code):
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
