"""`nox` runs what needs only Python. `integration`, `soak` and `bench` are asked for by name."""

import shutil
import tempfile
from pathlib import Path

import nox

PROJECT = nox.project.load_toml("pyproject.toml")
ROOT = Path(__file__).resolve().parent
CONFORMANCE = ROOT.parent / "shared" / "conformance"
SCENARIOS = ["scenarios", "upcoming/*.jsonl"]
TYPED_EXAMPLES = ["docs/examples/pool.py", "docs/examples/workspace.py"]
OLDEST, *LATER = nox.project.python_versions(PROJECT)

nox.options.sessions = ["lint", "types", "tests", "smoke", "lowest", "conformance", "harness", "package"]
nox.options.default_venv_backend = "uv|virtualenv"  # uv's environments share one copy of each package


@nox.session(python=[OLDEST, LATER[-1]])
def tests(session: nox.Session) -> None:
    """The test suite, on the oldest and the newest Python."""
    session.install("-e", ".[dev]")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python=LATER)
def smoke(session: nox.Session) -> None:
    """A quick part of the suite that crosses every layer, on each later Python."""
    session.install("-e", ".[dev]")
    session.run("pytest", "-q", "tests/released", "tests/formats", "tests/test_values.py", *session.posargs)


@nox.session(python=OLDEST, venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """The test suite, with the lowest version of each dependency that pyproject.toml allows. Needs uv."""
    session.install("--resolution", "lowest-direct", "-e", ".[dev]")
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Style, and which layer may import which."""
    session.install("-e", ".", "ruff", "import-linter")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """mypy --strict on the source, and on files that use the API as a caller would."""
    session.install("-e", ".[dev]")
    session.run("mypy", "--strict", "kuberay_core", "tests/typed_usage.py", *TYPED_EXAMPLES)


@nox.session
def conformance(session: nox.Session) -> None:
    """The scenarios that say what KubeRay does, and where we depart from it."""
    if not CONFORMANCE.exists():
        session.skip("the conformance scenarios are not beside this checkout")
    session.install(".")
    paths = [str(path) for pattern in SCENARIOS for path in sorted(CONFORMANCE.glob(pattern))]
    session.run("python", str(CONFORMANCE / "run.py"), *paths, *session.posargs)
    session.run("python", str(CONFORMANCE / "placement.py"))


@nox.session(venv_backend="venv")
@nox.parametrize("source", ["wheel", "git"])
def package(session: nox.Session, source: str) -> None:
    """A wheel, and a git URL, each install into an empty environment and run outside the checkout."""
    folder = Path(session.create_tmp()).resolve()
    if source == "wheel":
        shutil.rmtree(folder / "dist", ignore_errors=True)
        session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", "-w", str(folder / "dist"), ".")
    requirement = str(next(folder.glob("dist/*.whl"))) if source == "wheel" else f"git+{ROOT.as_uri()}"
    with tempfile.TemporaryDirectory() as outside, session.chdir(outside):
        session.run("python", "-m", "venv", "env")
        session.run("env/bin/pip", "install", "-q", requirement, external=True)
        session.run("env/bin/kuberay-core", "simulate", external=True)


@nox.session
def integration(session: nox.Session) -> None:
    """Real servers. Needs root on Linux, and etcd, kube-apiserver and kube-controller-manager on PATH."""
    clients = "kubernetes>=37", "urllib3>=2.3", "kubernetes_asyncio", "kopf"
    session.install("-e", ".[dev]", *clients, "ray[serve]")
    session.run("python", "-m", "tests.integration", *session.posargs)


@nox.session
def harness(session: nox.Session) -> None:
    """The default check, on the library's own planners."""
    session.install(".")
    session.run("kuberay-core", "check", *session.posargs)


@nox.session
def mutation(session: nox.Session) -> None:
    """A seeded sample of mutants of the engine, `ray` and `wire`. `-- --sample N --seed N` for another."""
    session.install("-e", ".[dev]", "cosmic-ray>=8.7", "coverage>=7")
    session.run("python", "-m", "tests.mutation", *session.posargs)


@nox.session
def soak(session: nox.Session) -> None:
    """100,000 random histories. `-- --help` tells of seeds, processes, larger worlds and broken planners."""
    session.install(".")
    session.run("python", "-m", "tests.testing.soak", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Every figure of docs/figures.md. `-- --help` tells how to choose rows, or compare two checkouts."""
    if "--against" in session.posargs[:-1]:  # for what that checkout depends on
        session.install(str(Path(session.posargs[session.posargs.index("--against") + 1]).resolve()))
    session.install(".")
    session.run("python", "-m", "tests.benchmarks", *session.posargs)
