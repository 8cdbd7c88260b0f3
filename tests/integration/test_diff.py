"""Each effect of `diff`, against what a controller then does on the real API server."""

import copy
import json
import shutil
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from kuberay_core.explain import diff
from kuberay_core.explain._apply import applied

from ..explain.test_diff import CONFIG, GROUP, RAY, RECREATE, edited
from .api import Api, Json, dig, holds, path_of
from .control_plane import ControlPlane
from .controllers import Controller
from .dashboard import Dashboard
from .node import Node
from .processes import until
from .resources import cluster_spec, resource

IMAGE = f"{GROUP}.{RAY}.image"
SERVE = "applications: [{name: hello, import_path: 'hello:app'}]"
one_controller = pytest.mark.parametrize("controller", ["controller.py"], indirect=True)


class Trial:
    """Applies manifests in turn, and holds each prediction to the pods that really come and go."""

    def __init__(self, api: Api, namespace: str, controller: Controller, node: Node) -> None:
        self.api, self.namespace, self.chores = api, namespace, (controller.check, node.step)
        self.manifest: Json = {}

    def pods(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.api.items("Pod", self.namespace)}

    def apply(self, manifest: Json, effect: str, done) -> None:
        """`done` tells, from the resource and not from the prediction, that the controller has finished."""
        manifest["metadata"]["namespace"] = self.namespace
        kinds = ("RayService", "RayCluster", "Pod", "Service", "Secret", "EndpointSlice")
        dump, before = [obj for kind in kinds for obj in self.api.items(kind, self.namespace)], self.pods()
        (change,) = diff(dump, [copy.deepcopy(manifest)], now=datetime.now(UTC))
        if self.manifest:
            self.api.must("PATCH", path_of(manifest), {"spec": manifest["spec"]})
        else:
            self.api.create(manifest)
        self.manifest = manifest
        until(lambda: done(self.api.fresh(manifest)), f"the end of a change that is {effect}", *self.chores)
        quiet = time.monotonic() + 0.5  # for whatever should not follow
        until(lambda: time.monotonic() > quiet, "a moment", *self.chores)
        after = self.pods()
        assert (change.effect, change.pods_created, change.pods_deleted) == (
            effect,
            len(after - before),
            len(before - after),
        )

    def edit(self, edits: Json, effect: str, done) -> None:
        self.apply(edited(self.manifest, edits), effect, done)


@one_controller
def test_the_effects_of_edits_to_a_cluster(
    api: Api, namespace: str, controller: Controller, node: Node
) -> None:
    def ready(workers: int, image: str = ""):
        def done(cluster: Json) -> bool:
            pods = api.items("Pod", namespace)
            images = {pod["spec"]["containers"][0]["image"] for pod in pods}
            counted = dig(cluster, "status.readyWorkerReplicas") == workers == len(pods) - 1
            return counted and (not image or image in images)

        return done

    def images() -> set[str]:
        return {pod["spec"]["containers"][0]["image"] for pod in api.items("Pod", namespace)}

    trial = Trial(api, namespace, controller, node)
    trial.apply(resource("RayCluster", "c", cluster_spec(2)), "new", ready(2))
    trial.edit({f"{GROUP}.numOfHosts": 1}, "none", lambda cluster: cluster["metadata"]["generation"] == 1)
    trial.edit({f"{GROUP}.replicas": 4}, "scale", ready(4))
    trial.edit({f"{GROUP}.replicas": 1}, "scale", ready(1))
    trial.edit({"headGroupSpec.enableIngress": True}, "in-place", lambda _: api.items("Ingress", namespace))
    trial.edit({IMAGE: "ray:ignored"}, "ignored", ready(1))
    assert "ray:ignored" not in images()
    trial.edit({IMAGE: "ray:next", **RECREATE}, "restart", ready(1, "ray:next"))
    crossed = {f"{GROUP}.minReplicas": 3, f"{GROUP}.maxReplicas": 2}
    trial.edit(crossed, "invalid", lambda cluster: "maxReplicas" in (dig(cluster, "status.reason") or ""))


@one_controller
def test_the_effects_of_edits_to_a_service(
    api: Api, namespace: str, controller: Controller, node: Node, dashboard: Dashboard
) -> None:
    def serves(image: str):
        def done(service: Json) -> bool:
            pods, clusters = api.items("Pod", namespace), api.items("RayCluster", namespace)
            alone = len(clusters) == 1 and len(pods) == 2 and image in json.dumps(pods)
            return alone and holds(service, "Ready")

        return done

    def accepted(_: Json) -> str:
        (cluster,) = api.items("RayCluster", namespace)
        return cluster["metadata"]["annotations"]["kuberay-core/serve-config"]

    trial = Trial(api, namespace, controller, node)
    spec = {CONFIG: cluster_spec(1), "rayClusterDeletionDelaySeconds": 0, "serveConfigV2": SERVE}
    trial.apply(resource("RayService", "web", spec), "new", serves("ray:2"))
    first = accepted({})
    trial.edit({"serveConfigV2": SERVE.replace(":app", ":next")}, "in-place", lambda s: accepted(s) != first)
    trial.edit({f"{CONFIG}.{IMAGE}": "ray:next"}, "rollout", serves("ray:next"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not installed")
def test_a_manifest_is_merged_as_kubectl_merges_it(
    api: Api, plane: ControlPlane, namespace: str, tmp_path: Path
) -> None:
    def kubectl_apply(manifest: Json) -> Json:
        command = [
            "kubectl",
            f"--kubeconfig={plane.admin_config}",
            f"--cache-dir={tmp_path}",
            "apply",
            "-f",
            "-",
        ]
        subprocess.run(
            [*command, "--validate=false"], input=json.dumps(manifest), text=True, check=True, timeout=60
        )
        return api.fresh(manifest)

    old = resource(
        "RayCluster", "c", cluster_spec(0, **RECREATE, headServiceAnnotations={"a": "1", "b": "2"})
    )
    old["metadata"] |= {"namespace": namespace, "labels": {"mine": "1"}}
    old["spec"]["workerGroupSpecs"] = []
    by_hand = {"suspend": True, "rayVersion": "0", "headServiceAnnotations": {"c": "3"}}
    api.patch(kubectl_apply(old), {"spec": by_hand, "metadata": {"labels": {"theirs": "1"}}})
    new = edited(old, {"upgradeStrategy": None, "headServiceAnnotations": {"a": "9"}})
    predicted, stored = applied(api.fresh(old), new), kubectl_apply(new)
    assert predicted["spec"] == stored["spec"]
    assert predicted["metadata"].get("labels", {}) == stored["metadata"].get("labels", {})
