"""What Ray says of its applications, made fit for a status: no secret, and no more than etcd takes."""

import json
from collections.abc import Callable

from attrs import evolve

from ...model import FrozenMap
from ...model.ray.service import ApplicationState, ApplicationStatus, DeploymentState, DeploymentStatus

# Bytes of JSON for each of the two clusters. etcd takes 1.5 MiB for the whole object, with its spec, its
# annotations, and the managed fields that name every entry again.
_FOR_ENTRIES = 100_000
_FOR_MESSAGES = 100_000
_LONGEST_MESSAGE = 32_000
_KEYS = len('{"status":,"message":,"serveDeploymentStatuses":{}},')
_CUT = " [...] "

Applications = FrozenMap[str, ApplicationStatus]


def _size(text: str) -> int:
    """The server writes `<`, `>` and `&` as escapes."""
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&"))


def shortened(message: str, size: int) -> str:
    """Both ends are kept: Ray says first what failed, and a traceback says last why."""
    cut, half = message, size // 2 - len(_CUT)
    while _size(cut) > size and cut:
        cut = message[:half] + _CUT + message[-half:] if half > 0 else ""
        half = half * 3 // 4
    return cut


def storable(applications: Applications, hide: Callable[[str], str]) -> tuple[Applications, int]:
    """Also returns how many entries are left out. What is failing comes first."""
    apps = sorted(applications.items(), key=lambda e: (e[1].status == ApplicationState.RUNNING, e[0]))
    parts = [(name, *part) for name, app in apps for part in app.serve_deployment_statuses.items()]
    parts.sort(key=lambda entry: (entry[2].status == DeploymentState.HEALTHY, entry[:2]))
    kept: dict[str, dict[str, DeploymentStatus]] = {}
    room = _FOR_ENTRIES
    for name, app in apps:
        if (cost := _size(name) + _size(app.status) + _KEYS) <= room - _FOR_ENTRIES // 2:
            kept[name], room = {}, room - cost
    for name, part, deployment in parts:
        if name in kept and (cost := _size(part) + _size(deployment.status) + _KEYS) <= room:
            kept[name][part], room = deployment, room - cost
    entries: list[ApplicationStatus | DeploymentStatus] = [applications[name] for name in kept]
    entries += [deployment for deployments in kept.values() for deployment in deployments.values()]
    share = min(_FOR_MESSAGES // max(sum(bool(entry.message) for entry in entries), 1), _LONGEST_MESSAGE)
    words = {text: shortened(hide(text), share) for text in {entry.message for entry in entries}}
    stored = FrozenMap(
        (
            name,
            ApplicationStatus(
                status=applications[name].status,
                message=words[applications[name].message],
                serve_deployment_statuses=FrozenMap(
                    (part, evolve(found, message=words[found.message])) for part, found in deployments.items()
                ),
            ),
        )
        for name, deployments in kept.items()
    )
    return stored, len(apps) + len(parts) - len(entries)
