"""Liveness and readiness probes of the Ray container."""

import re
from collections.abc import Mapping

from ...model._frozen import Json
from ...model._numbers import INT32_MAX
from ..manifests import ray_at_least


def probes(params: Mapping[str, str], ray_version: str, *, head: bool, serve_port: int | None) -> Json:
    """`serve_port` is given for a RayService's worker, which is ready only while its proxy is."""
    agent = param_port(params, "dashboard-agent-listen-port", 52365)
    checks = [_wget(2, agent, "api/local_raylet_healthz")]
    if head:
        checks.append(_wget(10, param_port(params, "dashboard-port", 8265), "api/gcs_healthz"))
    modern = ray_at_least(ray_version, 2, 53)
    check = {"httpGet": {"path": "/api/healthz", "port": agent}} if modern else _run(checks)
    timing = {"timeoutSeconds": 5 if head else 2, "periodSeconds": 5, "successThreshold": 1}
    readiness = {**check, "failureThreshold": 10}
    if serve_port is not None:
        readiness = {**_run([*checks, _wget(10, serve_port, "-/healthz")]), "failureThreshold": 1}
    return {
        "livenessProbe": {**check, **timing, "initialDelaySeconds": 30, "failureThreshold": 120},
        "readinessProbe": {**readiness, **timing, "initialDelaySeconds": 10},
    }


def param_port(params: Mapping[str, str], key: str, default: int) -> int:
    text = params.get(key, "")
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,10}", text) and abs(int(text)) <= INT32_MAX else default


def _wget(timeout: int, port: int, path: str) -> str:
    return f"wget --tries 1 -T {timeout} -q -O- http://localhost:{port}/{path} | grep success"


def _run(checks: list[str]) -> Json:
    return {"exec": {"command": ["bash", "-c", " && ".join(checks)]}}
