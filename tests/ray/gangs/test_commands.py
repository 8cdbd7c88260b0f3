"""What `lint` and `podsets` make of batch schedulers and LimitRanges."""

import json

import attrs
import pytest
from click.testing import CliRunner

from kuberay_core import Settings
from kuberay_core._cli import main
from kuberay_core.explain import validate
from tests import builders as b
from tests.support import merged

TIER = {"volcano.sh/network-topology-mode": "hard", "volcano.sh/network-topology-highest-tier-allowed": "two"}


@pytest.mark.parametrize(
    ("labels", "settings", "found"),
    [
        ({"volcano.sh/queue-name": "q"}, None, []),
        ({"ray.io/gang-scheduling-enabled": "true"}, None, []),
        ({"volcano.sh/queue-name": "q"}, Settings(), ["SchedulerLabelIgnored"]),
        ({"volcano.sh/queue-name": "q", "kai.scheduler/queue": "q"}, None, ["SchedulerLabelIgnored"]),
        (TIER, None, ["BadSchedulerLabel"]),
    ],
)
@pytest.mark.parametrize("build", [b.ray_cluster, b.ray_job, b.ray_service])
def test_lint_assumes_the_scheduler_that_is_named_unless_it_is_told(build, labels, settings, found):
    reports = validate(build(meta={"labels": labels}), settings=settings)
    assert [report.code for report in reports if report.path.startswith("metadata.labels")] == found


OWN_SCHEDULER = b.template()
OWN_SCHEDULER["spec"]["schedulerName"] = "mine"


@pytest.mark.parametrize(
    ("settings", "labels", "spec", "code", "path"),
    [
        (
            Settings(batch_scheduler="volcano"),
            {},
            b.cluster_spec(b.group(template=OWN_SCHEDULER)),
            "SchedulerOverridden",
            "{}.workerGroupSpecs[0].template.spec.schedulerName",
        ),
        (
            Settings(batch_scheduler="kai-scheduler"),
            {},
            b.cluster_spec(),
            "NoQueue",
            "metadata.labels.kai.scheduler/queue",
        ),
        (
            Settings(feature_gates={"KubernetesWAS": True}),
            {"ray.io/gang-scheduling-enabled": "true"},
            b.cluster_spec(b.group(), enableInTreeAutoscaling=True),
            "SchedulerLabelIgnored",
            "metadata.labels.ray.io/gang-scheduling-enabled",
        ),
        (
            Settings(),
            {"volcano.sh/queue-name": "q"},
            b.cluster_spec(),
            "SchedulerLabelIgnored",
            "metadata.labels.volcano.sh/queue-name",
        ),
    ],
)
def test_lint_warns_once_of_what_the_cluster_of_any_kind_will_meet(settings, labels, spec, code, path):
    settings = attrs.evolve(settings, feature_gates={**settings.feature_gates, "RayCronJob": True})
    meta, job = {"labels": labels}, b.ray_job(rayClusterSpec=spec)["spec"]
    roots = {
        "spec": b.resource("RayCluster", "c", spec=spec),
        "spec.rayClusterSpec": b.resource("RayJob", "j", spec=job),
        "spec.rayClusterConfig": b.ray_service(rayClusterConfig=spec),
        "spec.jobTemplate.rayClusterSpec": b.resource(
            "RayCronJob", "n", spec={"schedule": "@daily", "jobTemplate": job}
        ),
    }
    for prefix, root in roots.items():
        reports = validate(merged(root, {"metadata": meta}), settings=settings)
        assert [(one.code, one.path) for one in reports] == [(code, path.format(prefix))]


def test_podsets_takes_a_limit_range_from_its_input():
    limits = [{"type": "Container", "default": {"cpu": "750m"}}]
    objects = [
        b.ray_cluster(b.group(template=b.template(resources={}))),
        b.resource("LimitRange", "usual", spec={"limits": limits}),
    ]
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    (workload,) = json.loads(CliRunner().invoke(main, ["podsets", "-", "-o", "json"], input=given).stdout)
    assert workload["podSets"][1]["requests"] == {"cpu": "1500m"}
