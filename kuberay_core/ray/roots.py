"""What RayClusters, RayJobs and RayServices have in common as roots."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._codec.objects import written
from .._codec.yaml_text import embedded_mapping
from ..engine.operator import Operator
from ..engine.patches import parsed_record
from ..model import (
    ClusterSpec,
    InputError,
    Problem,
    RayCluster,
    RayCronJob,
    RayJob,
    RayService,
    Resource,
    Settings,
)
from ..model.ray import keys
from . import gates
from .cluster.validation import cluster_problems
from .cron.validation import cron_job_problems
from .job.entrypoint import word
from .job.validation import job_problems
from .service.validation import service_problems

Root = RayCluster | RayJob | RayService

_RUNTIME_ENV_OPTION = re.compile(r"""--runtime-env-json ((?:'[^']*+'|"(?:[^"\\]|\\.)*+")++)""", re.DOTALL)


def cluster_spec(root: Root) -> tuple[str, ClusterSpec | None]:
    """The cluster spec that a root holds, with its path."""
    if isinstance(root, RayCluster):
        return "spec", root.spec
    if isinstance(root, RayJob):
        return "spec.rayClusterSpec", root.spec.ray_cluster_spec
    return "spec.rayClusterConfig", root.spec.ray_cluster_config


def declines(root: Root, settings: Settings) -> Problem | None:
    if root.spec.managed_by not in (None, keys.OPERATOR):
        message = f"is {root.spec.managed_by}, so it is left alone"
        return Problem("spec.managedBy", message, code="ManagedElsewhere", level="info")
    path, spec = cluster_spec(root)
    asked = gates.asked_for(spec) if spec else ()
    off = [(gate, f"{path}.{field}") for gate, field in asked if not gate(settings)]
    if isinstance(root, RayService) and root.spec.incremental and not gates.INCREMENTAL(settings):
        off.insert(0, (gates.INCREMENTAL, "spec.upgradeStrategy.type"))
    if not off:
        return None
    (first, field), *others = off
    return first.needed_by(field, *(gate for gate, _ in others))


def broken_rules(root: Root | RayCronJob, operator: Operator) -> Iterator[tuple[str, Problem]]:
    """Each with the reason of its Event."""
    match root:
        case RayCluster():
            return cluster_problems(root, operator)
        case RayJob():
            return job_problems(root, operator)
        case RayService():
            return service_problems(root, operator)
    return (("InvalidRayCronJobSpec", problem) for problem in cron_job_problems(root, operator))


def secrets(root: Resource) -> Iterator[str]:
    """An inline Redis password, and the `env_vars` of a runtime environment or a Serve config."""
    for secret in _secrets(written(root)):
        yield secret
        yield word(f" {secret}")[2:-1]  # as it stands inside a quoted word of a submitter's script


def _secrets(value: Any, key: str = "") -> Iterator[str]:
    if key in ("runtimeEnvYAML", "serveConfigV2") and isinstance(value, str):
        with suppress(InputError):  # then it is never sent
            yield from _secrets((parsed := embedded_mapping(value)) and parsed.thaw())
    elif key == keys.SERVE_CONFIGS and isinstance(value, str):  # an outgoing cluster runs one of these
        yield from (
            secret for text in parsed_record(value).values() for secret in _secrets(text, "serveConfigV2")
        )
    elif key == "args" and isinstance(value, list):  # a cluster has its sidecar job's runtime environment
        for quoted in _RUNTIME_ENV_OPTION.findall(" ".join(map(str, value))):
            yield from _secrets(parsed_record(shlex.split(quoted)[0]))
    elif key == "redisAddress" and isinstance(value, str):
        yield value.rpartition("@")[0].rpartition("//")[2].partition(":")[2]
    elif key == "redis-password" and not str(value).startswith("$"):
        yield str(value).strip("'\"")
    elif isinstance(value, list):
        yield from (secret for item in value for secret in _secrets(item))
    elif isinstance(value, dict):
        if key in ("env_vars", "redisPassword"):
            yield from (str(item) for item in value.values() if not isinstance(item, dict))
        yield from (secret for name, item in value.items() for secret in _secrets(item, name))
