"""HTTP requests and replies as values, and what became of the action behind one."""

import re
from datetime import timedelta
from typing import Any, Literal, TypeAlias

import attrs

from ._actions import Action, Delete, DeletePod
from ._evolve import maker

# The status code, the body as parsed JSON or text, and optionally the headers. None: no reply came.
Reply: TypeAlias = tuple[int, Any] | tuple[int, Any, Any] | None
_PROXIED = re.compile(r"/api/v1/namespaces/[^/?]+/(services|pods)/[^/?]+/proxy([/?]|$)")


@attrs.frozen(kw_only=True)
class Request:
    """`url` is a path for Kubernetes and an absolute URL for Ray. Headers and body may hold secrets."""

    method: str
    url: str
    headers: dict[str, str] = attrs.field(factory=dict, repr=False, hash=False)
    body: Any = attrs.field(default=None, repr=False, hash=False)

    @property
    def to_ray(self) -> bool:
        return not self.url.startswith("/")

    @property
    def proxied(self) -> bool:
        """Whether the API server passes it on to a Service or a pod, as under `Settings.kubernetes_proxy`."""
        return "/proxy" in self.url and _PROXIED.match(self.url) is not None


_request = maker(Request)


def json_request(method: str, url: str, body: Any, headers: dict[str, str] | None = None) -> Request:
    headers = {"Content-Type": "application/json", **(headers or {})}
    return _request(method=method, url=url, headers=headers, body=body)


class UnsendableError(Exception):
    """The request cannot be made, which counts as its refusal."""


@attrs.frozen(kw_only=True)
class Result:
    """What became of one action.

    `exists`: a create met an object of that name. `gone`: the target is no longer there.
    `conflict`: the target has changed since it was read. `unknown`: it may or may not have happened.
    """

    action: Action
    state: Literal["done", "exists", "gone", "conflict", "refused", "unknown", "skipped"]
    message: str = ""
    resource_version: str = ""  # of the object as written
    status_code: int = 0  # of a reply that was an error
    pause: timedelta | None = None  # how long the server wants no writes; zero if it did not say

    @property
    def failed(self) -> bool:
        """Whether what needs this action has to be skipped."""
        if self.state == "gone":
            return not isinstance(self.action, Delete | DeletePod)
        return self.state not in ("done", "exists")
