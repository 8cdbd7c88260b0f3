"""What `lint` and `podsets` make of batch schedulers and LimitRanges."""

import json

import pytest
from click.testing import CliRunner

from kuberay_core import Settings
from kuberay_core._cli import main
from kuberay_core.explain import validate
from tests import builders as b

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


def test_podsets_takes_a_limit_range_from_its_input():
    limits = [{"type": "Container", "default": {"cpu": "750m"}}]
    objects = [
        b.ray_cluster(b.group(template=b.template(resources={}))),
        b.resource("LimitRange", "usual", spec={"limits": limits}),
    ]
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    (workload,) = json.loads(CliRunner().invoke(main, ["podsets", "-", "-o", "json"], input=given).stdout)
    assert workload["podSets"][1]["requests"] == {"cpu": "1500m"}
