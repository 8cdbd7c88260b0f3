"""Fixtures that start and stop the servers and the example controllers."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest

from . import cluster_dns, isolation
from .api import Api, path_of
from .control_plane import ControlPlane
from .controllers import Controller
from .dashboard import Dashboard
from .node import Node
from .operators import Installation


@pytest.fixture(scope="session")
def plane(shared: Path) -> Iterator[ControlPlane]:
    isolation.require()
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster_dns.serving())
        yield ControlPlane(shared / "kuberay" / "crds", stack)


@pytest.fixture(scope="session")
def api(plane: ControlPlane) -> Api:
    return plane.api


@pytest.fixture(scope="module")
def controller_manager(plane: ControlPlane) -> Iterator[None]:
    """For one module at a time, because the simulator is compared with the API server alone."""
    with plane.controller_manager() as process:
        yield
        process.check()


@pytest.fixture
def namespace(api: Api) -> Iterator[str]:
    """A new namespace. Afterwards, no test's resources are left for the next test's controller to find."""
    before = {path_of(found) for found in api.items("Namespace")}
    yield api.create({"kind": "Namespace", "metadata": {"generateName": "test-"}})["metadata"]["name"]
    new = {found["metadata"]["name"] for found in api.items("Namespace") if path_of(found) not in before}
    api.empty(new)


@pytest.fixture(
    params=["controller.py", pytest.param("async_controller.py", marks=pytest.mark.slow)],
    ids=["sync", "async"],
)
def controller(
    request: pytest.FixtureRequest,
    plane: ControlPlane,
    namespace: str,
    controller_manager: None,
    tmp_path: Path,
) -> Iterator[Controller]:
    """Each example in turn. Whatever a test does with it, it stays up and none of its requests is refused."""
    running = Controller(request.param, plane, tmp_path)
    running.start()
    try:
        yield running
        running.check()
    finally:
        running.process.kill()
        print(running.output[-6000:])
    assert running.refusals() == []
    assert plane.controller_token not in running.output


@pytest.fixture
def install(plane, namespace, tmp_path):
    made = []
    yield lambda *flags: made.append(Installation(plane, namespace, tmp_path, *flags)) or made[-1]
    for installation in made:
        installation.end()


@pytest.fixture
def node(api: Api) -> Node:
    return Node(api)


@pytest.fixture
def dashboard(shared: Path) -> Iterator[Dashboard]:
    with contextlib.closing(Dashboard(shared / "ray-replies")) as stand_in:
        yield stand_in
    assert "authorization" not in dict(stand_in.headers), "Kubernetes' credentials were sent to Ray"
