"""What surrounds a resource in a real cluster: accelerators, neighbours and the operator's settings."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import attrs

from ...model import Settings
from ...model._frozen import Json
from ...sim import Scenario
from ...sim import events as e
from .._suite import Choose
from .._surroundings import placed
from . import manifests

_SIDECAR = {"name": "logs", "image": "logs:1"}
# These change what is built, and never what is done.
_COSMETIC: dict[str, Any] = {
    "cluster_domain": "corp.example",
    "kubernetes_proxy": True,
    "login_shell": True,
    "init_container_injection": False,
    "probes_injection": False,
    "head_sidecars": [_SIDECAR],
    "worker_sidecars": [_SIDECAR],
    "default_container_envs": [{"name": "REGION", "value": "north"}],
    "default_pod_labels": {"cost-centre": "42"},
    "default_pod_annotations": {"example.com/scrape": "true"},
    "custom": {"policy": "strict"},
}
SETTINGS: dict[str, Any] = {
    "idle_requeue": timedelta(seconds=300),
    "job_poll": timedelta(seconds=7),
    "service_poll": timedelta(seconds=35),
    "stuck_threshold": timedelta(seconds=40),
    "max_creates_per_group": 1,
    "random_pod_delete": True,
    "redis_cleanup": False,
    "deterministic_head_name": True,
    "job_transition_grace": timedelta(seconds=90),
    "job_status_check_timeout": timedelta(seconds=120),
    "delete_job_after_finish": True,
    "zero_downtime": False,
    "head_cluster_ip_service": True,
}
_HARDWARE: list[Json] = [
    {},
    {"limits": {"cpu": "2", "memory": "4Gi"}, "requests": {"cpu": "500m"}},
    {"limits": {"cpu": "8", "memory": "64Gi", "nvidia.com/gpu": "1"}},
    {"limits": {"nvidia.com/gpu": "8"}, "requests": {"nvidia.com/gpu": "8"}},
    {"limits": {"amd.com/gpu": "2"}},
    {"limits": {"google.com/tpu": "4"}, "requests": {"google.com/tpu": "4"}},
]
_NAMES = ("alpha", "demo-2", "training-run-of-a-model-with-a-very-long-name-7")
OPTIONAL = (
    *("annotations", "labels", "resources", "tolerations", "nodeSelector", "env", "rayStartParams"),
    *("enableInTreeAutoscaling", "upgradeStrategy", "gcsFaultToleranceOptions", "authOptions", "rayVersion"),
    *("workerGroupSpecs[]", "numOfHosts", "minReplicas", "maxReplicas", "enableIngress"),
    *("terminationGracePeriodSeconds", "restartPolicy", "backoffLimit", "activeDeadlineSeconds"),
    *("preRunningDeadlineSeconds", "ttlSecondsAfterFinished", "rayClusterDeletionDelaySeconds"),
)


def _some(choose: Choose, settings: Settings, changes: dict[str, Any]) -> Settings:
    chosen = {name: value for name, value in changes.items() if choose([False, False, True])}
    return attrs.evolve(settings, **chosen)


def settings(choose: Choose, usual: Settings) -> Settings:
    return _some(choose, usual, SETTINGS) if choose([False, True]) else usual


def dress(choose: Choose, scenario: Scenario) -> Scenario:
    objects = [obj.thaw() for obj in scenario.objects]
    rewritten = any("Group" in event.patch.text for _, event in scenario.events if isinstance(event, e.Edit))
    if not rewritten:  # such an edit would undress it
        for group in _groups(objects[0]):
            _equip(choose, group)
    if choose([False, True]):
        objects[0]["metadata"]["labels"] = {"team": "vision", "app.kubernetes.io/managed-by": "Helm"}
    scenario = attrs.evolve(scenario, objects=objects)
    if choose([False, True]):
        scenario = attrs.evolve(scenario, settings=_some(choose, scenario.settings, _COSMETIC))
    large = any(group.get("replicas", 0) > 8 for group in _groups(objects[0]))
    return _with_neighbours(choose, scenario) if choose([False] * 5 + [not large]) else scenario


def _groups(value: Json) -> Iterator[Json]:
    for key, item in value.items():
        if key in ("headGroupSpec", "workerGroupSpecs"):
            yield from item if isinstance(item, list) else [item]
        elif isinstance(item, dict):
            yield from _groups(item)


def _equip(choose: Choose, group: Json) -> None:
    pod, hardware = group["template"]["spec"], choose(_HARDWARE if "groupName" in group else _HARDWARE[:3])
    if hardware:
        pod["containers"][0]["resources"] = hardware
    if choose([False, False, True]):
        pod["containers"][0]["env"] = [{"name": "MODEL", "value": "large"}]
        pod["tolerations"] = [{"key": "accelerator", "operator": "Exists", "effect": "NoSchedule"}]
        pod["nodeSelector"] = {"example.com/pool": "spot"}
        group["template"]["metadata"] = {"labels": {"tier": "batch"}, "annotations": {"owner": "vision"}}
        group["rayStartParams"] = {"object-store-memory": "100000000"}


def _with_neighbours(choose: Choose, scenario: Scenario) -> Scenario:
    """Namesakes in another namespace, a copy that meets the same events, or roots of other kinds."""
    objects, events = [obj.thaw() for obj in scenario.objects], list(scenario.events)
    root, name = objects[0], choose(_NAMES)
    alone = len(objects) == 1 and not any(isinstance(event, e.Apply) for _, event in events)
    way = choose(["namesakes", "copy", "others"]) if alone and root["kind"] != "RayCronJob" else "others"
    if way == "namesakes":
        objects += [placed(root, "zone-b")]  # which sorts last, so events pick it last
    elif way == "copy":
        objects += [{**root, "metadata": {**root["metadata"], "name": name}}]
        events += [(at, attrs.evolve(one, name=name)) for at, one in events if isinstance(one, e.OnResource)]
    else:
        drawn = [manifests.plain_cluster(), choose([manifests.plain_job(), manifests.plain_cluster()])]
        objects += [
            {**one, "metadata": {"name": other}} for one, other in zip(drawn, (name, "omega"), strict=True)
        ]
    named = [
        (at, attrs.evolve(one, name="demo") if isinstance(one, e.OnResource) and not one.name else one)
        for at, one in events
    ]
    environment = attrs.evolve(scenario.environment, plans_together=choose([False, True]))
    return attrs.evolve(scenario, objects=objects, events=named, environment=environment)
