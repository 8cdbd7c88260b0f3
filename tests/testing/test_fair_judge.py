"""Histories in which a right controller looks wrong to a careless judge."""

from datetime import timedelta

import attrs
import pytest

from kuberay_core import Delete, plan
from kuberay_core.model.ray import keys
from kuberay_core.sim import Scenario
from kuberay_core.sim import events as e
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing._histories import ENVIRONMENT, SETTINGS
from kuberay_core.testing.ray import incremental
from kuberay_core.testing.ray.manifests import (
    plain_cluster,
    plain_cluster_spec,
    plain_job,
    plain_service,
    template,
)

PATIENT = template(terminationGracePeriodSeconds=900)


def history(root, *events, settings=None, capacity=None, **environment):
    lengths = {name: timedelta(seconds=value) for name, value in environment.items()}
    return Scenario(
        objects=[root],
        events=[(timedelta(seconds=at), event) for at, event in events],
        settings=attrs.evolve(SETTINGS, **settings or {}),
        environment=attrs.evolve(ENVIRONMENT, capacity=capacity, **lengths),
    )


HISTORIES = {
    "a refused status is true for a while, and then false again": history(
        plain_service(), (20, e.RefuseRequests(kind="RayService", code=429)), (20, e.FailPod(group="head"))
    ),
    "a second worker leaves while the first hands over its index": history(
        plain_cluster({"replicas": 3}),
        (7, e.PinPod(index=0)),
        (7, e.FailPod(index=0)),
        (27, e.EvictPod(index=1)),
        (27, e.RestartController()),
        pod_stop=45,
    ),
    "a group grows and shrinks in one instant while a worker hands over its index": history(
        plain_cluster({"replicas": 3}),
        (12, e.EvictPod()),
        (13.025, e.Scale(replicas=4)),
        (13.04, e.Scale(replicas=3)),
        cache_lag=0.02,
    ),
    "a host of a young replica vanishes": history(
        plain_cluster({"numOfHosts": 2}), (6, e.EvictPod(index=1)), capacity=4
    ),
    "an old cluster's delay begins when a slow Gateway has answered": history(
        incremental.service(100, 100), (40, e.SetImage(image="ray:2")), gateway_apply=25
    ),
    "a submitter ends just before it is deleted": history(
        plain_job(submissionMode="K8sJobMode", activeDeadlineSeconds=70), cache_lag=2, job_run=48
    ),
    "a job waits out the long grace period of a host": history(
        plain_job(rayClusterSpec=plain_cluster_spec(1, numOfHosts=2, template=PATIENT)), (7, e.LoseNode())
    ),
    "a restarted sidecar submits a forgotten job": history(
        plain_job(submissionMode="SidecarMode"),
        (30, e.ForgetJobs()),
        settings={"feature_gates": {"SidecarSubmitterRestart": True}},
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_the_planner_is_not_accused(name):
    assert check_scenario(HISTORIES[name]).applied["every-wait-ends"]


def test_a_refusal_is_forgotten_once_no_worker_may_be_created():
    cluster = plain_cluster({"replicas": 1})
    cluster["metadata"]["annotations"] = {keys.NO_HEAD_RESTART: "true"}
    scenario = history(
        cluster, (20, e.SetQuota(pods=2)), (21, e.Scale(replicas=4)), (28, e.FailPod(group="head"))
    )
    assert check_scenario(scenario).applied["status-tells-the-truth"]


def with_ttl(seconds):
    return Scenario(objects=[plain_job(shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=seconds)])


@pytest.mark.parametrize("ttl", [*range(540, 700, 20), 3600, 7200, 7300, 7 * 86_400])
def test_a_ttl_that_outlasts_the_judges_patience_is_no_wedge(ttl):
    assert check_scenario(with_ttl(ttl)).applied["every-wait-ends"]


def test_a_long_ttl_is_waited_out():
    def keeps_clusters(snapshot):
        result = plan(snapshot)
        return attrs.evolve(result, actions=[a for a in result.actions if not isinstance(a, Delete)])

    with pytest.raises(CheckFailed, match="DeleteCluster has not run"):
        check_scenario(with_ttl(3600), keeps_clusters, invariants=["every-wait-ends"])
