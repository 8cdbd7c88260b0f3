"""The kopf recipe, across restarts."""

import signal

import pytest

from .api import holds
from .controllers import Controller
from .processes import until
from .resources import cluster_spec, resource

pytest.importorskip("kopf")


@pytest.mark.slow
def test_restarts_make_no_pod_twice_and_miss_no_lost_one(plane, api, namespace, node, tmp_path):
    operator = Controller("kopf_controller.py", plane, tmp_path)
    try:
        operator.start()
        cluster = api.create(resource("RayCluster", "demo", cluster_spec(60)), namespace)
        until(lambda: len(api.items("Pod", namespace)) > 3, "the first pods", operator.check)
        operator.process.kill()
        operator.start()
        until(lambda: holds(api.fresh(cluster), "RayClusterProvisioned"), "it", node.step, operator.check)
        until(lambda: "demo is ready" in operator.output, "kopf's own handler", operator.check)
        operator.process.signal(signal.SIGTERM)
        until(lambda: operator.process.exit_code is not None, "it to stop")
        assert operator.process.exit_code == 0
        api.delete(api.items("Pod", namespace)[-1], gracePeriodSeconds=0)
        operator.start()
        until(lambda: len(api.items("Pod", namespace)) >= 61, "the replacement", operator.check)
    finally:
        operator.process.kill()
        print(operator.output[-4000:])
    assert sum(line.startswith("create") and "/pods:" in line for line in operator.writes()) == 62
    assert operator.refusals() == []
