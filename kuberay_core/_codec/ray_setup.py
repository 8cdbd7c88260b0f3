"""Reads how a Ray pod was set up from its environment. No secret is kept."""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from ..model._frozen import Document, Json
from ..model.ray import keys
from ..model.ray.setup import (
    ADDRESS_ENV,
    NAMESPACE_ENV,
    PLAIN,
    REDIS_ENV,
    TLS_WAITER,
    Auth,
    Setup,
    without_login,
)
from .fields import NO_FIELDS, Fields, get_mapping, get_mappings, get_text
from .scalars import document

_CONTAINER = "spec.containers[]"
_ENV = f"{_CONTAINER}.env[]"
_NAME = itemgetter("name")
_TELLING = frozenset({"RAY_AUTH_MODE", "RAY_USE_TLS", "FQ_RAY_IP"})


def worker_setup(spec: Any) -> Setup:
    """Workers are many, so only one that names an auth mode or TLS is read with care."""
    try:
        for container in spec["containers"]:
            for entry in container.get("env", ()):
                if entry["name"] in _TELLING:
                    # We generate this one after the others, but a template may have it too.
                    inits = map(_NAME, spec.get("initContainers", ()))
                    if entry["name"] == "FQ_RAY_IP" and TLS_WAITER not in inits:
                        return PLAIN
                    return Setup(read_auth(env_by_name(container)), tls=_has_generated_tls(spec))
    except (KeyError, TypeError, AttributeError):  # no kubelet runs such a pod, so it presents no token
        pass
    return PLAIN


def head_setup(spec: Fields, ray: Fields, annotations: Fields) -> Setup:
    env = env_by_name(ray)
    namespace = get_text(annotations, keys.STORAGE_NAMESPACE, "metadata.annotations")
    if namespace and annotations.get(keys.FT_ENABLED) == "true":
        env.setdefault(NAMESPACE_ENV, {"value": namespace})
    return Setup(
        auth=read_auth(env),
        account=get_text(spec, "serviceAccountName", "spec"),
        image=get_text(ray, "image", _CONTAINER),
        redis=read_redis(env) if NAMESPACE_ENV in env else None,
        replaces_workers=keys.REPLACES_WORKERS in annotations,
        tls="RAY_USE_TLS" in env and _has_generated_tls(spec),
    )


def _has_generated_tls(spec: Fields) -> bool:
    """Users also set up TLS by hand, with the same variables."""
    return any(init.get("name") == TLS_WAITER for init in get_mappings(spec, "initContainers", "spec"))


def env_by_name(container: Fields) -> dict[str, Fields]:
    """Of two entries with one name the last counts, as in the kubelet."""
    entries: Iterable[Fields] = get_mappings(container, "env", _CONTAINER)
    return {
        name if type(name := entry.get("name")) is str else get_text(entry, "name", _ENV): entry
        for entry in entries
    }


def read_auth(env: dict[str, Fields]) -> Auth:
    if "RAY_AUTH_MODE" not in env:
        return PLAIN.auth
    mode = get_text(env["RAY_AUTH_MODE"], "value", _ENV).lower()
    if mode != "token":
        return Auth(mode)
    if get_text(env.get("RAY_ENABLE_K8S_TOKEN_AUTH", NO_FIELDS), "value", _ENV).lower() in ("true", "1"):
        return Auth(mode, by_kubernetes=True)
    source = get_mapping(env.get("RAY_AUTH_TOKEN", NO_FIELDS), "valueFrom", _ENV)
    secret, path = get_mapping(source, "secretKeyRef", f"{_ENV}.valueFrom"), f"{_ENV}.valueFrom.secretKeyRef"
    return Auth(mode, get_text(secret, "name", path), get_text(secret, "key", path)) if secret else Auth(mode)


def read_redis(env: dict[str, Fields]) -> Document:
    found: Json = {}
    for name in filter(env.__contains__, REDIS_ENV):
        if source := get_mapping(env[name], "valueFrom", _ENV):
            found[name] = {"valueFrom": source}
        elif name in (NAMESPACE_ENV, ADDRESS_ENV):
            value = get_text(env[name], "value", _ENV)
            found[name] = {"value": without_login(value) if name == ADDRESS_ENV else value}
    return document(found)
