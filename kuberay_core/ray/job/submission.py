"""The request with which `HTTPMode` submits a job."""

import json
import math

from ..._codec.yaml_text import embedded_mapping
from ...model import Document, InputError, JobSpec
from ...model._frozen import Json
from ..manifests import filled


def submission(spec: JobSpec, job_id: str) -> Document:
    runtime_env = embedded_mapping(spec.runtime_env_yaml)
    optional = {
        "submission_id": job_id,
        "runtime_env": runtime_env and runtime_env.thaw(),
        "metadata": spec.metadata,
        "entrypoint_num_cpus": spec.entrypoint_num_cpus,
        "entrypoint_num_gpus": spec.entrypoint_num_gpus,
        "entrypoint_resources": resource_amounts(spec.entrypoint_resources),
    }
    return Document.of({"entrypoint": spec.entrypoint, **filled(optional)})


def resource_amounts(text: str) -> Json:
    """`entrypointResources`, parsed."""
    try:
        amounts: Json | None = json.loads(text) if text else None
        if amounts is None:
            return {}
        if all(not isinstance(amount, bool) and math.isfinite(amount) for amount in amounts.values()):
            return amounts
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise InputError('expected JSON that maps names to numbers, such as {"TPU": 4}')
