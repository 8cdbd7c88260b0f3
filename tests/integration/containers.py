"""Runs a pod's container as a local process, with the command and environment that a kubelet gives it."""

import base64
import os
import re
import sys
from pathlib import Path

from .api import Api, Json, dig
from .processes import Process

# With these, and the bootstrap file below, Ray asks for no address outside the machine.
_OFFLINE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def start(api: Api, pod: Json, container: Json, folder: Path) -> Process:
    env: dict[str, str] = {}
    for entry in container["env"]:
        source = entry.get("valueFrom")
        env[entry["name"]] = _look_up(api, pod, source) if source else _expand(entry.get("value", ""), env)
    command = [_expand(word, env) for word in (*container["command"], *container["args"])]
    return run_offline(command, folder / f"{pod['metadata']['name']}.{container['name']}", env)


def run_offline(command: list[str], home: Path, env: dict[str, str]) -> Process:
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    image = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)}
    return Process(command, home / "output.log", {**image, **env, **_OFFLINE})


def _look_up(api: Api, pod: Json, source: Json) -> str:
    if key := source.get("secretKeyRef"):
        secret = api.get("Secret", pod["metadata"]["namespace"], key["name"])
        return base64.b64decode(dig(secret, "data")[key["key"]]).decode()
    path = source["fieldRef"]["fieldPath"]
    label = re.fullmatch(r"metadata\.labels\['(.*)'\]", path)
    return str(pod["metadata"]["labels"][label[1]] if label else dig(pod, path))


def _expand(text: str, env: dict[str, str]) -> str:
    """Kubernetes' rule: `$$` is `$`, and `$(NAME)` is the variable's value if it has one."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else env.get(m[1], m[0]), text)
