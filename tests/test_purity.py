"""Only the command line touches files, sockets, the clock, the environment or randomness.

The source is read, which reaches every branch; and a pass is watched, which reaches into dependencies.
"""

import ast
import gc
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

import kuberay_core
from kuberay_core import pod_sets
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.support import snapshot

PACKAGE = Path(kuberay_core.__file__).parent
EXEMPT = ("_cli", "__main__.py", "live", "testing")

# Anything not listed is refused, so a new import has to be thought about.
PURE_MODULES = """
    __future__ abc attrs base64 bisect cattrs collections contextlib copy dataclasses datetime decimal difflib
    enum fractions functools hashlib heapq itertools json kuberay_core math operator re rpds shlex
    statistics string struct textwrap types typing typing_extensions unicodedata weakref yaml zlib
    csv durationpy inspect.signature email.utils.parsedate_to_datetime
    http.HTTPStatus io.StringIO ipaddress sys.intern urllib.parse uuid.NAMESPACE_URL uuid.UUID uuid.uuid5
"""
# The time-zone database is constant data, although it is read from files. `exec` compiles constructors.
GRANTED = {
    "ray": ["cronsim", "zoneinfo"],
    "wire": ["secrets.token_bytes"],
    "sim": ["random.Random"],
    "model": ["exec"],
}
CLOCKS = (
    "datetime.datetime.now",
    "datetime.datetime.utcnow",
    "datetime.datetime.today",
    "datetime.date.today",
)
BUILTINS = ("open", "print", "input", "eval", "exec", "__import__", "breakpoint")
# With fewer arguments than this, these take their seed or time zone from the machine.
LEAST_ARGUMENTS = {"Random": 1, "seed": 1, "astimezone": 1, "fromtimestamp": 2}


def impurities(source: str, layer: str) -> Iterator[str]:
    nodes = list(ast.walk(ast.parse(source)))
    allowed = (*PURE_MODULES.split(), *GRANTED.get(layer, ()))
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                imported[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and id(node) not in inner:
            first, dot, rest = ast.unparse(node).partition(".")
            name = imported.get(first, first) + dot + rest
            foreign = first in imported and not any(f"{name}.".startswith(f"{pure}.") for pure in allowed)
            if foreign or name in CLOCKS or (name in BUILTINS and name not in allowed):
                yield f"line {node.lineno}: {name}"
        elif isinstance(node, ast.Call):
            given = [
                arg for arg in (*node.args, *(k.value for k in node.keywords)) if ast.unparse(arg) != "None"
            ]
            if len(given) < LEAST_ARGUMENTS.get(ast.unparse(node.func).rpartition(".")[2], 0):
                yield f"line {node.lineno}: {ast.unparse(node)}"


def test_no_layer_but_the_command_line_names_anything_impure() -> None:
    """The exceptions are the token in `wire`, a seeded generator in `sim`, and `testing`."""
    layers = {path: path.relative_to(PACKAGE).parts[0] for path in sorted(PACKAGE.rglob("*.py"))}
    assert {"model", "_codec", "engine", "ray", "wire", "sim"} <= set(layers.values())
    found = [
        f"{path.relative_to(PACKAGE)}, {impurity}"
        for path, layer in layers.items()
        if layer not in EXEMPT
        for impurity in impurities(path.read_text(encoding="utf-8"), layer)
    ]
    assert found == []


@pytest.mark.parametrize(
    ("layer", "source"),
    [
        ("_codec", "open('x').read()"),
        ("_codec", "from pathlib import Path\nPath('x').read_text()"),
        ("wire", "import socket\nsocket.socket()"),
        ("wire", "import urllib.request\nurllib.request.urlopen"),
        ("engine", "from datetime import datetime as dt\nfactory = dt.now"),
        ("engine", "def f():\n    import time\n    return time.monotonic()"),
        ("model", "moment.astimezone()"),
        ("model", "import os\nos.environ['X']"),
        ("ray", "import uuid\nuuid.uuid4()"),
        ("engine", "import secrets\nsecrets.token_bytes(8)"),
        ("engine", "import random\nrandom.Random(1)"),
        ("sim", "import random\nrandom.choice([1])"),
        ("sim", "from random import Random\nRandom()"),
        ("sim", "import random\nrandom.Random(None)"),
    ],
)
def test_the_source_check_can_fail(layer: str, source: str) -> None:
    """Each kind of effect is caught, under an alias or inside a function too."""
    assert list(impurities(source, layer))


def effects(run: Callable[[], object]) -> set[str]:
    """The calls into the operating system, its clock and its randomness that `run` makes."""
    seen: set[str] = set()

    def watch(frame: FrameType, event: str, function: Any) -> None:
        if event == "call" and frame.f_globals.get("__name__") in ("os", "random", "socket"):
            seen.add(frame.f_code.co_qualname)
        elif event == "c_call" and (
            function.__module__ in ("time", "posix", "nt", "io", "_io", "_socket")
            or function.__qualname__ in ("datetime.now", "datetime.today", "Random.random")
        ):
            seen.add(function.__qualname__)

    before = sys.getprofile()
    gc.disable()  # Hypothesis times collections, from a callback that would be seen here
    sys.setprofile(watch)
    try:
        run()
    finally:
        sys.setprofile(before)
        gc.enable()
    return seen


def test_a_whole_pass_has_no_effect_but_send() -> None:
    """The first pass is not watched, since Python imports and compiles on first use."""

    def one_pass(marker: str) -> None:
        loaded = snapshot(b.objects_with_secrets(marker))
        assert pod_sets(loaded)
        assert reconcile(loaded, send=lambda _: (200, {}), new_token=lambda: "token").results

    one_pass("first")
    assert effects(lambda: one_pass("other specs, so that no cache answers")) == set()


@pytest.mark.parametrize(
    "impure",
    [
        lambda: time.time(),
        lambda: datetime.now(UTC),
        lambda: os.environ.get("HOME"),
        lambda: random.random(),
        lambda: Path(__file__).read_bytes(),
    ],
)
def test_the_watch_can_fail(impure: Callable[[], object]) -> None:
    """It sees the clock, the environment, randomness and files."""
    assert effects(impure)


def test_importing_the_library_loads_no_extra_and_nothing_of_the_command_line() -> None:
    """A controller pays only for what it uses."""
    code = "import sys, kuberay_core, kuberay_core.wire; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.split())
    assert "cattrs" in loaded
    unwanted = {
        "click",
        "rich",
        "hypothesis",
        "pytest",
        "matplotlib",
        "simpy",
        "kuberay_core._cli",
        "kuberay_core.testing",
    }
    assert loaded & unwanted == set()
