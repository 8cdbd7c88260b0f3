"""KubeRay's own samples and CRD schemas."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import yaml

from kuberay_core import Create, CreatePod, Plan, WriteStatus, plan, pod_sets
from kuberay_core._codec.spelling import misspellings
from kuberay_core.model import ClusterSpec, JobSpec, RayServiceSpec
from tests.builders import Json
from tests.support import Api, of_type, snapshot


def documents(path: Path) -> list[Json]:
    return [document for document in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if document]


def complaints(result: Plan) -> list[str]:
    return [f"{r.root}: {r}" for r in result.reports if r.level == "invalid" or r.code == "MisspeltField"]


def test_every_sample_gives_a_plan_or_names_what_is_not_supported(shared: Path) -> None:
    """A job or service is followed to the cluster that it creates, and that to its head pod."""
    paths, planned, unsupported = sorted((shared / "kuberay" / "samples").glob("*.yaml")), set(), set()
    for path in paths:
        objects = documents(path)
        loaded = snapshot(objects)
        assert len(pod_sets(loaded)) == len(loaded.roots)
        for root in loaded.roots:
            result = plan(loaded.only(root))
            assert complaints(result) == [], path.name
            if reports := [report for report in result.reports if report.level == "unsupported"]:
                assert not result.actions
                assert all(
                    report.path and report.code in ("Unsupported", "FeatureGateOff") for report in reports
                )
                unsupported.add(root.kind)
                continue
            assert of_type(result, WriteStatus), path.name
            planned.add(root.kind)
            if root.kind != "RayCluster":
                (owner,) = [obj for obj in objects if snapshot([obj]).roots == [root]]
                if not (cluster := cluster_of(owner, root.name)):
                    assert owner["spec"].get("clusterSelector") or owner["spec"].get("suspend"), path.name
                    continue
                result = plan(
                    snapshot([*(obj for obj in objects if not obj["kind"].startswith("Ray")), cluster])
                )
                assert complaints(result) == [], path.name
            assert of_type(result, CreatePod) or result.reports, path.name
    assert planned == {"RayCluster", "RayJob", "RayService"}
    assert "RayCluster" in unsupported


def cluster_of(owner: Json, name: str) -> Json | None:
    api = Api([owner | {"metadata": owner["metadata"] | {"name": name, "resourceVersion": "1"}}])
    api.run()
    return next((action.manifest.thaw() for action in of_type(api.run(1).plan, Create)), None)


def every_field(schema: Json) -> Any:
    """A value that has every field that the schema allows."""
    if "properties" in schema:
        return {name: every_field(part) for name, part in schema["properties"].items()}
    return [every_field(schema["items"])] if "items" in schema else None


def spec_schemas(path: Path) -> Iterator[Json]:
    for version in documents(path)[0]["spec"]["versions"]:
        if version["name"] == "v1":
            yield version["schema"]["openAPIV3Schema"]["properties"]["spec"]


@pytest.mark.parametrize(
    ("plural", "cls"), [("rayclusters", ClusterSpec), ("rayjobs", JobSpec), ("rayservices", RayServiceSpec)]
)
def test_no_real_field_is_taken_for_a_misspelling(shared: Path, plural: str, cls: type) -> None:
    """A false warning would send someone to break a good manifest."""
    (schema,) = spec_schemas(shared / "kuberay" / "crds" / f"ray.io_{plural}.yaml")
    spec = every_field(schema)
    assert [str(slip) for slip in misspellings(spec, cls, "spec")] == []
    assert [slip.path for slip in misspellings(spec | {"suspended": True}, cls, "spec")] == ["spec.suspended"]
