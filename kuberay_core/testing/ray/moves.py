"""The edits and faults that suit each of Ray's kinds."""

from collections.abc import Callable

import attrs

from ...model._frozen import Json
from ...model.ray import keys
from ...sim import Scenario
from ...sim import events as e
from .._histories import pod_fault, seconds
from .._suite import Choose
from . import manifests

_Options = list[Callable[[], list[e.Event]]]


def edit(choose: Choose, root: Json) -> list[e.Event]:
    kind, spec = root["kind"], root["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    resize = e.Autoscale if cluster.get("enableInTreeAutoscaling") else e.Scale

    def scale() -> list[e.Event]:
        return [resize(replicas=choose([3, 1, 0, 2, 4]))]

    def upgrade() -> list[e.Event]:
        return [e.SetImage(image=choose(["ray:2", "ray:3", "ray:2", "ray:1"]))]

    def reconfigure() -> list[e.Event]:
        return [e.Edit(patch={"spec": {"serveConfigV2": manifests.serve_config(choose([2, 1]))}})]

    options: _Options = [
        scale,
        lambda: [choose([e.Recreate(), e.Recreate(), e.Remove(), e.Remove(cluster=True)])],
    ]
    if kind != "RayJob" or (spec.get("shutdownAfterJobFinishes") and not spec.get("clusterSelector")):
        options.append(lambda: choose([[e.Suspend(), e.Resume()], [e.Suspend()]]))
    if kind == "RayCluster":
        options += [*[scale] * 4, *[upgrade] * (3 if "upgradeStrategy" in spec else 0)]
    if kind == "RayService":
        options += [*[upgrade] * 4, reconfigure]
    return choose(options)()


def fault(choose: Choose, root: Json) -> list[e.Event]:
    options: _Options = [lambda: pod_fault(choose, {"group": "head"})] * 6
    options += [lambda: [e.DeleteOwned(kind="Service")]]
    if root["kind"] != "RayCluster":
        options += [lambda: [e.ForgetJobs()], lambda: [e.CutDashboard(lasting=seconds(choose([30, 90])))]]
    if root["kind"] == "RayJob":
        options += [lambda: [e.FailJob()], lambda: [e.FailSubmitter()], lambda: [e.FailSubmitter()]]
    return choose(options)()


def with_kueue(_: Choose, scenario: Scenario) -> Scenario:
    """An elastic workload needs a Kueue to admit it."""
    if any(keys.KUEUE_ELASTIC in obj.text for obj in scenario.objects):
        return attrs.evolve(scenario, environment=attrs.evolve(scenario.environment, kueue_quota=100))
    return scenario
