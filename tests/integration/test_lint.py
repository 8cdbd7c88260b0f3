"""`lint`'s errors against the real API server's, in both directions."""

import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from kuberay_core.explain import validate
from kuberay_core.explain._codes import STAGES, Stage
from kuberay_core.wire import reconcile

from .. import derive_schema
from ..explain.breakages import EVERYTHING, breakages
from .api import Api, Json, collection
from .resources import cluster_spec, resource, template

_RULES = [{"policy": "DeleteSelf", "condition": {"jobStatus": "FAILED", "ttlSeconds": 5}}]
_JOB = {"entrypoint": "x", "deletionStrategy": {"deletionRules": _RULES}, "rayClusterSpec": cluster_spec()}
OTHER_KINDS = [
    resource(
        "RayJob",
        "job",
        {**_JOB, "submitterPodTemplate": {"spec": template()["spec"] | {"restartPolicy": "Never"}}},
    ),
    resource("RayService", "web", {"serveConfigV2": "applications: []", "rayClusterConfig": cluster_spec()}),
    resource("RayCronJob", "cron", {"schedule": "0 * * * *", "jobTemplate": _JOB}),
]


def pods_of(stored: Json) -> list[Json]:
    """Those that a controller would send."""
    pods: list[Json] = []

    def send(request):
        pods.extend([request.body] * (request.method == "POST" and request.url.endswith("/pods")))
        return 201, request.body

    reconcile([stored], now=datetime.now(UTC), send=send)
    return list({pod["metadata"]["labels"]["ray.io/group"]: pod for pod in pods}.values())


def servers_verdict(api: Api, namespace: str, manifest: Json) -> tuple[str, str]:
    """What it refuses: the resource, a pod or nothing."""
    query = "?dryRun=All&fieldValidation=Strict"
    code, stored = api.request("POST", collection(manifest["kind"], namespace) + query, manifest)
    if code != 201:
        assert code in (400, 422), stored
        return "resource", stored["message"]
    for pod in pods_of(stored) if manifest["kind"] == "RayCluster" else ():
        code, reply = api.request("POST", collection("Pod", namespace) + query, pod)
        if code != 201:
            assert code in (400, 422), reply
            return "pod", reply["message"]
    return "nothing", ""


def compare(api: Api, namespace: str, cases: list) -> Counter:
    agreed, disagreements = Counter(), []
    for words, make in cases:
        manifest = make()
        verdict, message = servers_verdict(api, namespace, manifest)
        errors = [found for found in validate(manifest) if found.level == "invalid"]
        stages = {STAGES.get(error.code, Stage.OPERATOR) for error in errors}
        if errors and (words == "spec is removed" or words.endswith(f" is {2**31}")):
            # No operator can read these. The CRDs require no spec, and servers check 32 bits only from 1.36.
            ours = {"resource", "pod", "nothing"}
        elif stages & {Stage.KUBECTL, Stage.SERVER}:
            ours = {"resource"}
        elif Stage.OPERATOR in stages:  # no pod is sent; and the CRDs repeat some of KubeRay's rules
            ours = {"resource", "nothing"}
        else:
            ours = {"pod" if errors and manifest["kind"] == "RayCluster" else "nothing"}
        if verdict in ours:
            agreed[verdict] += 1
        else:
            said = f"the server refuses {verdict} {message[:250]}; lint says {[*map(str, errors)]}"
            disagreements.append(f"{words[-110:]}: {said}")
    assert not disagreements, f"{len(disagreements)} of {len(cases)}:\n" + "\n".join(disagreements)
    return agreed


def test_the_manifests_that_are_broken_below_are_sound(api: Api, namespace: str) -> None:
    sound = [("as it is", lambda one=one: one) for one in (EVERYTHING, *OTHER_KINDS)]
    assert compare(api, namespace, sound) == {"nothing": 4}


def test_lint_agrees_with_the_server_on_some_mistakes(api: Api, namespace: str) -> None:
    agreed = compare(api, namespace, random.Random(0).sample(breakages(), 150))
    assert min(agreed[verdict] for verdict in ("resource", "pod", "nothing")) >= 15


@pytest.mark.slow
@pytest.mark.parametrize("manifest", [EVERYTHING, *OTHER_KINDS], ids=lambda manifest: manifest["kind"])
def test_lint_agrees_with_the_server_on_every_mistake(api: Api, namespace: str, manifest: Json) -> None:
    print(dict(compare(api, namespace, breakages(manifest))))


def test_the_schema_is_the_one_that_the_crds_give(shared):
    assert derive_schema.TARGET.read_text(encoding="utf-8") == derive_schema.derived(
        shared / "kuberay" / "crds"
    )
