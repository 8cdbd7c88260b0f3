"""Why a RayService that is accepted would serve nothing."""

import re
from collections.abc import Iterator

from ..._codec.fields import Fields
from ..._codec.spelling import suggestion
from ...model import Problem, RayService, RayServiceSpec
from ...ray.network.stable_services import serve_service_spec
from ...ray.service.serve_config import ProxyLocation, parsed_config
from .._codes import Code
from .._loose import at, items, text
from .runtime_env import runtime_env_faults

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CONFIG = "spec.serveConfigV2"
_PROXY_PORT = 8000


def serve_advice(service: RayService) -> Iterator[Problem]:
    spec = service.spec
    ports = serve_service_spec(spec.serve_service, spec.ray_cluster_config).get("ports")
    if not ports:
        path = "spec.rayClusterConfig.headGroupSpec.template.spec.containers[0].ports"
        remedy = f"add {{name: serve, containerPort: {_PROXY_PORT}}}"
        yield Code.NO_SERVE_PORT.at(path, "has no port named serve, so the service is never ready", remedy)
    if spec.incremental and spec.serve_service:
        message = "has no effect with incremental upgrades, where clients enter through the Gateway"
        yield Code.NO_EFFECT.at("spec.serveService", message, "remove it")
    parsed = parsed_config(spec, spec.serve_config_v2)
    if isinstance(parsed, Problem):
        yield Code.SERVE_CONFIG.at(_CONFIG, f"{parsed.message}, so its cluster serves nothing", "correct it")
    else:
        yield from _applications(parsed.thaw())
        yield from _proxy(spec, parsed.thaw(), ports or [])


def _applications(config: Fields) -> Iterator[Problem]:
    code, applications = Code.SERVE_CONFIG, items(config, "applications")
    if not applications:
        slip = next(
            (key for key in config if key != "applications" and suggestion(key, ["applications"])), ""
        )
        remedy = f"write applications for {slip}" if slip else "list them, each with an import_path"
        yield code.at(_CONFIG, "has no list of applications, so the service is never ready", remedy)
    seen: dict[tuple[str, str], int] = {}
    for position, application in enumerate(applications):
        if not text(application, "import_path"):
            yield code.at(_CONFIG, f"applications[{position}] has no import_path", "add it, as module:app")
            continue
        for fault, remedy in _application(application):
            yield code.at(_CONFIG, f"applications[{position}]{fault}", remedy)
        for key, default in (("name", "default"), ("route_prefix", "/")):
            value = application.get(key, default)
            if isinstance(value, str) and (first := seen.setdefault((key, value), position)) != position:
                message = f"applications[{position}] has the same {key} as applications[{first}]"
                yield code.at(_CONFIG, message, f"give each its own {key}")


def _application(application: Fields) -> Iterator[tuple[str, str]]:
    path = application["import_path"]
    if not re.fullmatch(r"[^:]+:[^:]+" if ":" in path else r"[^.].*\.[^.]+", path) or ".py:" in path:
        yield ".import_path is not a module and a name in it", "write it as module:app, with no .py"
    if not re.fullmatch(r"/([^{}]*[^{}/])?", text(application, "route_prefix") or "/"):
        yield ".route_prefix is refused by Serve", "start it with /, and use no braces or / at its end"
    for fault, remedy in runtime_env_faults(application.get("runtime_env")):
        yield f".runtime_env {fault}", remedy
    for position, deployment in enumerate(items(application, "deployments")):
        if not text(deployment, "name"):
            yield f".deployments[{position}] has no name", "add it"
        if isinstance(at(deployment, "num_replicas"), int) and at(deployment, "autoscaling_config"):
            yield f".deployments[{position}] has num_replicas beside autoscaling_config", "keep one of them"


def _proxy(spec: RayServiceSpec, config: Fields, ports: list[Fields]) -> Iterator[Problem]:
    code, location, cluster = Code.NO_PROXY, config.get("proxy_location"), spec.ray_cluster_config
    workers = any(group.max_replicas and not group.suspend for group in cluster.worker_group_specs)
    if location not in (None, *ProxyLocation):
        yield Code.SERVE_CONFIG.at(_CONFIG, f"proxy_location must be one of {', '.join(ProxyLocation)}")
    elif location == ProxyLocation.DISABLED:
        message = "proxy_location is Disabled, so the Service has no endpoint and is never ready"
        yield code.at(_CONFIG, message, "use EveryNode")
    elif spec.exclude_head_pod_from_serve_svc and location == ProxyLocation.HEAD_ONLY:
        message = "proxy_location is HeadOnly, and excludeHeadPodFromServeSvc keeps requests from the head"
        yield code.at(_CONFIG, message, "use EveryNode, or let the head take requests")
    elif spec.exclude_head_pod_from_serve_svc and not workers:
        message = "keeps requests from the head, and there are no workers"
        yield code.at("spec.excludeHeadPodFromServeSvc", message, "remove it, or add a worker group")
    elif location == ProxyLocation.HEAD_ONLY and workers:
        message = "proxy_location is HeadOnly; KubeRay probes workers for a proxy, and none is ever ready"
        yield Problem(_CONFIG, message, code="KubeRayDiffers", level="info")
    if len(cluster.head_group_spec.template.spec.containers) > 1:  # another may pass requests on
        return
    if at(config, "http_options", "host") in LOOPBACK:
        yield code.at(_CONFIG, "http_options.host lets no other pod reach the proxy", "use 0.0.0.0")
    listening = at(config, "http_options", "port") or _PROXY_PORT
    probed = cluster.head_group_spec.ray_container.port("serve", _PROXY_PORT)
    if ports and str(listening) != str(probed):
        message = f"the proxy does not listen on port {probed}, where the probes look; see http_options.port"
        yield code.at(_CONFIG, message, "make it equal to the container's port named serve")
