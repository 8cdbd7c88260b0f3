"""How a story says where its history starts."""

from datetime import timedelta

import pytest

from kuberay_core import Settings
from kuberay_core.sim import Environment, Scenario
from kuberay_core.sim._world import START
from kuberay_core.testing._judge import Violation
from kuberay_core.testing._story import timed_steps, told
from kuberay_core.testing.ray.manifests import REDIS, plain_cluster, plain_job, resource, worker_group


def given(*objects):
    return told(Scenario(objects=objects), [], [], Violation("name", "so", START)).splitlines()[2:-1]


def test_each_root_has_a_line_with_its_own_fields_and_then_its_groups():
    gpu = worker_group("gpu", 1, numOfHosts=2)
    gpu["template"]["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "8"}}
    cluster = plain_cluster(
        workerGroupSpecs=[gpu, worker_group("cpu", 3)], upgradeStrategy={"type": "Recreate"}, **REDIS
    )
    assert given(cluster, plain_job(suspend=True)) == [
        "Given RayCluster demo (gcsFaultToleranceOptions: {...}, upgradeStrategy: Recreate), "
        "with 1 replica in group gpu (numOfHosts: 2, nvidia.com/gpu: 8) and 3 replicas in group cpu.",
        "And RayJob demo (submissionMode: HTTPMode, suspend: true), with 1 replica in group g1.",
    ]


@pytest.mark.parametrize("groups", ["two", ["g1"], [{"template": {"spec": {"containers": 1}}}]])
def test_a_manifest_of_the_wrong_shape_is_described(groups):
    assert given(resource("RayCluster", {"workerGroupSpecs": groups}))[0].startswith("Given RayCluster demo")


def test_what_is_unusual_is_named_as_a_user_would_set_it():
    scenario = Scenario(
        environment=Environment(job_run=timedelta(seconds=15)),
        settings=Settings(
            openshift=True, custom={"key": "secret"}, feature_gates={"SidecarSubmitterRestart": True}
        ),
    )
    assert timed_steps(scenario) == [
        "The environment has job_run: 15s.",
        "The settings have openshift: true, custom: {...}.",
        "The feature gates have SidecarSubmitterRestart: true.",
    ]
