"""The public API is what `api.txt` pins and docs/api.md describes. Running this module rewrites the pin."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

PIN = Path(__file__).with_name("api.txt")
DOC = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MODULES = ["kuberay_core", *(f"kuberay_core.{n}" for n in ("model", "wire", "sim", "testing"))]
MODULES += ["kuberay_core.testing.strategies"]


def public(module_name):
    module = importlib.import_module(module_name)
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
    return {name: getattr(module, name) for name in sorted(names)}


def parameters(function):
    """Annotations and default values are left out, since each Python prints them its own way."""
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def described(path, value):
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("kuberay_core")]
        built_in = not (issubclass(value, tuple) or any("__init__" in vars(base) for base in ours))
        yield path + ("" if built_in else parameters(value))
        members = {name: item for base in reversed(ours) for name, item in vars(base).items()}
        for name, member in sorted(members.items()):
            if name[0] != "_" and isinstance(member, property):
                yield f"{path}.{name}"
            elif name[0] != "_" and (inspect.isfunction(member) or isinstance(member, classmethod)):
                yield f"{path}.{name}{parameters(getattr(value, name))}"
    else:
        yield path + (parameters(value) if inspect.isfunction(value) else "")


def surface():
    seen = set()
    for module in [*MODULES, "kuberay_core.sim.events"]:
        for name, value in public(module).items():
            yield from [f"{module}.{name}"] if id(value) in seen else described(f"{module}.{name}", value)
            seen.add(id(value))


def test_the_api_is_as_pinned():
    assert list(surface()) == PIN.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("module", MODULES)
def test_the_manual_describes_each_name_and_no_other(module):
    section = DOC.read_text(encoding="utf-8").split(f"\n## {module}\n")[1].split("\n## ")[0]
    listed = {
        name for cell in re.findall(r"(?m)^\|(.*?)\|", section) for name in re.findall(r"`(\w+)`", cell)
    }
    repeated = public("kuberay_core").keys() if module == "kuberay_core.model" else set()
    assert listed == public(module).keys() - repeated


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in surface()), encoding="utf-8")
