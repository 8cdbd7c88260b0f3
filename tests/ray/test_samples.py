"""KubeRay's own samples and CRD schemas."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

from kuberay_core import KUBERAY, Settings, plan, pod_sets
from kuberay_core._codec.spelling import misspellings
from kuberay_core.model import ClusterSpec, JobSpec, RayServiceSpec
from kuberay_core.sim import Environment, World
from tests import builders as b
from tests.builders import Json
from tests.samples import documents, gates_of, is_up, sample_files, scheduler_of, selected_clusters
from tests.support import snapshot

ENDLESS_JOBS = Environment(job_run=timedelta(days=1))


def test_every_sample_comes_up_in_the_simulator(shared: Path) -> None:
    down, kinds = [], set()
    for path in sample_files(shared):
        objects = documents(path)
        settings = Settings(
            feature_gates=dict.fromkeys(gates_of(path), True), batch_scheduler=scheduler_of(path)
        )
        loaded = snapshot(objects, settings=settings)
        assert len(pod_sets(loaded)) == len(loaded.roots)
        faults = [
            r for r in plan(loaded).reports if r.level in ("invalid", "unsupported") or "Misspelt" in r.code
        ]
        assert faults == [], path.name
        for name in selected_clusters(objects):
            objects.append(b.ray_cluster(name=name, meta={"namespace": "default"}))
        world = World.start(objects, settings=settings, environment=ENDLESS_JOBS)
        if settings.feature_gates["RayCronJob"]:
            while not world.list("RayJob"):
                world = world.step()
        world = world.advance(world.now + timedelta(seconds=50))
        roots = [root for kind in KUBERAY.by_root for root in world.list(kind)]
        down += [f"{path.name}: {root['kind']} {root.get('status')}" for root in roots if not is_up(root)]
        kinds |= {root["kind"] for root in roots}
    assert (down, kinds) == ([], set(KUBERAY.by_root))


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
