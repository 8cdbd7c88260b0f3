"""Where the API server is, and who we are to it. lightkube reads the files and runs exec plugins."""

import asyncio
import os
import time
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from lightkube import ConfigError, KubeConfig, SingleConfig
from lightkube.config import client_adapter
from lightkube.config.kubeconfig import DEFAULT_KUBECONFIG, SERVICE_ACCOUNT
from lightkube.config.models import User
from msgspec import ValidationError
from yaml import MarkedYAMLError, safe_load

from ...model import InputError

_FILE_SECONDS = 60  # the kubelet rotates a token long before it expires
_REFUSED_SECONDS = 1  # between runs of a plugin whose tokens are refused
_PLUGIN_SECONDS = 60
_IGNORED = {
    "cluster": ("proxy-url", "tls-server-name"),
    "user": ("as", "as-uid", "as-groups", "as-user-extra"),
}


class Login:
    def __init__(self, config: SingleConfig) -> None:
        self._user = user = config.user or User()
        if user.token_file:
            user.token_file = str(config.abs_file(user.token_file))
        if user.exec and user.exec.apiVersion == "client.authentication.k8s.io/v1":
            user.exec.apiVersion += "beta1"  # they give a token alike, and lightkube knows only this one
        if user.exec and os.sep in user.exec.command:
            user.exec.command = str(config.abs_file(user.exec.command))
        self.server = config.cluster.server.rstrip("/")
        where = urlsplit(self.server)
        if where.scheme not in ("http", "https") or not where.hostname or where.port == 0 or where.username:
            raise ConfigError("its server is not a URL such as https://HOST:PORT")
        self.tls = client_adapter.verify_cluster(config.cluster, user, config.abs_file)
        client_adapter.user_auth(user)  # refuses a way of logging in that it lacks
        self._headers: dict[str, str] | None = None
        self._made, self._lock = 0.0, asyncio.Lock()

    @classmethod
    def find(cls, kubeconfig: str, environ: Mapping[str, str]) -> "Login":
        """In KubeRay's order. Of several files in $KUBECONFIG, the first must hold the whole context."""
        listed = [name for name in environ.get("KUBECONFIG", "").split(os.pathsep) if name]
        path = kubeconfig or next(filter(os.path.exists, listed), "".join(listed[:1]))
        in_pod = not path and "KUBERNETES_SERVICE_HOST" in environ
        path = path or DEFAULT_KUBECONFIG
        try:
            config = (KubeConfig.from_service_account() if in_pod else KubeConfig.from_file(path)).get()
            assert config is not None
            _refuse_what_would_be_ignored(config)
            return cls(config)
        except Exception as error:  # lightkube lets through whatever a wrong file causes
            source = "the pod's service account" if in_pod else f"kubeconfig {path}"
            raise InputError(f"{source}: {_cause(error)}") from None

    async def headers(self) -> dict[str, str]:
        if self._headers is None or (self._user.token_file and self._age > _FILE_SECONDS):
            stale = self._headers
            async with self._lock:
                if self._headers is stale:
                    self._headers, self._made = await self._fresh(), time.monotonic()
        return self._headers or {}

    def refused(self, headers: dict[str, str]) -> None:
        if headers is self._headers and self._age > _REFUSED_SECONDS:
            self._headers = None

    @property
    def _age(self) -> float:
        return time.monotonic() - self._made

    async def _fresh(self) -> dict[str, str]:
        request: Any = SimpleNamespace(headers={})
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                if auth := client_adapter.user_auth(self._user):
                    await anext(auth.async_auth_flow(request))
        except Exception:  # its message can quote what the plugin printed
            source = f"the plugin {self._user.exec.command}" if self._user.exec else self._user.token_file
            raise InputError(f"cannot get a token from {source}") from None
        return {name: value.strip() for name, value in request.headers.items()}


def _refuse_what_would_be_ignored(config: SingleConfig) -> None:
    """lightkube drops these, so we would go round the proxy, or act with the impersonator's own rights."""
    whole = safe_load(config.fname.read_bytes()) if config.fname else {}
    for part, fields in _IGNORED.items():
        entries = {entry["name"]: entry[part] for entry in whole.get(f"{part}s", ())}
        if field := next(filter(entries.get(getattr(config.context, part), {}).get, fields), None):
            raise ConfigError(f"its {part} sets {field}, which is not supported")


def own_namespace() -> str:
    """Empty outside a pod."""
    file = Path(SERVICE_ACCOUNT, "namespace")
    return file.read_text(encoding="utf-8").strip() if file.is_file() else ""


def _cause(error: Exception) -> str:
    """Never a piece of the file, which holds credentials."""
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not YAML"
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, OSError):
        return f"cannot use it, or a certificate or key that it names: {error.strerror}"
    return str(error) if isinstance(error, ConfigError | ValidationError) else "it is not a kubeconfig"
