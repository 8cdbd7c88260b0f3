"""KubeRay's samples that need no gate, all at once, each file in a namespace of its own."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from tests.samples import gates_of, is_up

from .api import Api, Json, dig, holds, path_of
from .control_plane import documents
from .controllers import Controller
from .dashboard import Dashboard
from .node import Node
from .processes import until
from .resources import cluster_spec, resource

ROOTS = ("RayCluster", "RayJob", "RayService")


def apply_samples(api: Api, folder: Path, prefix: str) -> list[Json]:
    """Returns the roots as the server stored them."""
    roots = []
    for number, path in enumerate(sorted(folder.glob("*.yaml"))):
        if gates_of(path) or "incremental" in path.name:  # see test_gated_samples.py
            continue
        namespace = f"{prefix}-{number}"
        api.create({"kind": "Namespace", "metadata": {"name": namespace}})
        for obj in documents(path):
            obj["metadata"]["namespace"] = namespace
            if obj["kind"] in ("ServiceAccount", "Secret"):
                api.create(obj)
            elif obj["kind"] in ROOTS:
                roots.append(api.create(obj))
                if selector := obj["spec"].get("clusterSelector"):
                    existing = resource("RayCluster", selector["ray.io/cluster"], cluster_spec())
                    roots.append(api.create(existing, namespace))
    return roots


def all_roots(api: Api) -> list[Json]:
    return [root for kind in ROOTS for root in api.items(kind)]


def name_of(root: Json) -> str:
    return f"{root['kind']} {root['metadata']['namespace']}/{root['metadata']['name']}"


def test_every_sample_comes_up_then_gets_no_writes_then_goes(
    shared: Path, api: Api, namespace: str, controller: Controller, node: Node, dashboard: Dashboard
) -> None:
    """No request is invalid or forbidden in a sample's whole life, and a settled one is left alone."""
    rounds = count()

    def listen() -> None:
        ports = [port for service in api.items("Service") for port in service["spec"].get("ports", ())]
        dashboard.listen(*(port["port"] for port in ports if port.get("name") in ("dashboard", "serve")))

    def await_none(unfinished: Callable[[Json], bool], what: str, *chores: Callable[[], None]) -> None:
        try:
            until(
                lambda: not any(map(unfinished, all_roots(api))),
                what,
                controller.check,
                node.step,
                *chores,
                timeout=240,
            )
        except TimeoutError as error:
            error.add_note(
                "\n".join([*map(name_of, filter(unfinished, all_roots(api))), *controller.refusals()])
            )
            raise

    def writes_of_one_more_pass() -> list[str]:
        roots, writes, passes = all_roots(api), len(controller.writes()), len(controller.passes())
        label = {"metadata": {"labels": {"round": str(next(rounds))}}}
        for root in roots:
            api.patch(root, label)
        names = set(map(name_of, roots))
        until(lambda: names <= set(controller.passes()[passes:]), "a pass over every root", controller.check)
        return controller.writes()[writes:]

    def finish_kubernetes_jobs() -> None:
        for pod in api.items("Pod"):
            names = [container["name"] for container in pod["spec"]["containers"]]
            ending = (
                names
                if "job-name" in pod["metadata"]["labels"]
                else {"ray-job-submitter"}.intersection(names)
            )
            if ending and holds(pod, "Ready"):
                node.run(pod, exits=dict.fromkeys(ending, 0))

    dashboard.job_reply = "job-get-running"
    samples = apply_samples(api, shared / "kuberay" / "samples", namespace)
    assert len(samples) >= 75, "few samples need a gate"
    await_none(lambda root: not is_up(root), "every sample to come up", listen)
    assert {path_of(root) for root in samples} <= {path_of(root) for root in all_roots(api)}
    assert controller.refusals() == []

    until(lambda: not writes_of_one_more_pass(), "the last statuses to be written", node.step)
    assert writes_of_one_more_pass() == []

    dashboard.job_reply = "job-get-succeeded"
    await_none(
        lambda root: dig(root, "status.jobDeploymentStatus") not in (None, "Waiting", "Complete"),
        "every job to complete",
        finish_kubernetes_jobs,
    )
    for root in samples:
        api.delete(root)
    await_none(lambda _: True, "every finalizer to be released", finish_kubernetes_jobs)
