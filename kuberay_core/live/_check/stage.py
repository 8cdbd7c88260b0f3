"""One namespace of a real API server, as the simulator's actors and the invariants see it.

Every write to the namespace is made under one lock and read back, be it an actor's or the controller's.
So the order of the effects is the server's own, and each is known to be somebody's.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import attrs

from ..._codec.kinds import api_group
from ...model import FrozenMap, Ref, Snapshot
from ...ray.defaults import load
from ...sim import Context, Effect, Route, Verb, World
from ...sim._kernel.rules import Rules, State
from ...sim._kernel.server import Answer
from ...sim.stored import EMPTY, Stored, Tree, dig, freeze, ref_of
from .._servers import Servers


def now() -> datetime:
    return datetime.now(UTC)


@attrs.frozen(repr=False)
class Observed(World):
    """A world whose controller is a process. What its cache holds can only be bounded."""

    maybe_unseen: tuple[Effect, ...] = attrs.field(default=(), kw_only=True)

    @property
    def undelivered(self) -> tuple[Effect, ...]:
        return self.maybe_unseen

    @property
    def snapshot(self) -> Snapshot:
        return load((), now=self.now, settings=self._state.rules.settings, operator=self.operator)


class Stage(Context):
    """An actor's requests go to the real server, and `objects` is a copy of what that has stored."""

    def __init__(self, rules: Rules, servers: Servers) -> None:
        super().__init__(State.empty(now(), rules))
        self._servers = servers

    def create(self, who: str, ref: Ref, manifest: Mapping[str, Any], note: str = "") -> Answer:
        route, metadata = self._route(ref), manifest.get("metadata") or EMPTY
        named = {**metadata, "name": ref.name, "namespace": ref.namespace}
        body = {**manifest, "apiVersion": route.api_version, "kind": route.name, "metadata": named}
        return self._write(who, Verb.CREATE, ref, note, "POST", self._path(ref._replace(name="")), body)

    def patch(self, who: str, ref: Ref, patch: Mapping[str, Any], note: str = "") -> Answer:
        return self._write(who, Verb.UPDATE, ref, note, "PATCH", self._path(ref), patch)

    def patch_status(self, who: str, ref: Ref, status: Mapping[str, Any], note: str = "") -> Answer:
        if not self._route(ref).has_status:
            return self.patch(who, ref, {"status": status}, note)
        return self._write(
            who, Verb.STATUS, ref, note, "PATCH", f"{self._path(ref)}/status", {"status": status}
        )

    def delete(self, who: str, ref: Ref, options: Mapping[str, Any] = EMPTY, note: str = "") -> Answer:
        return self._write(who, Verb.DELETE, ref, note, "DELETE", self._path(ref), options)

    def bind(self, who: str, pod: Tree, node: str) -> Answer:
        ref = ref_of(pod)
        binding = {"metadata": {"name": ref.name}, "target": {"name": node}}
        return self._write(who, Verb.UPDATE, ref, "", "POST", f"{self._path(ref)}/binding", binding)

    def _write(self, who: str, verb: Verb, ref: Ref, note: str, method: str, path: str, body: Any) -> Answer:
        code, reply = self._servers.request(method, path, body)
        whole = code < 300 and verb is not Verb.DELETE and dig(reply, "metadata", "uid")
        stays = whole and not dig(reply, "metadata", "deletionTimestamp")
        before, after = self._keep(ref, reply) if stays else self.read_back(ref)[ref]
        said = note if code < 300 else str(dig(reply, "message", default=""))
        self.effects.append(Effect(self.now, who, verb, ref, before, after, code, note=said))
        return code, after if whole and after else reply

    def read_back(self, target: Ref) -> dict[Ref, tuple[Tree | None, Tree | None]]:
        """How an object was and how it is. With no name: the same, of each of its kind that has changed."""
        code, reply = self._servers.request("GET", self._path(target))
        if code not in (200, 404):
            raise ConnectionError(f"it answers {code} for {target}")
        if target.name:
            return {target: self._keep(target, reply if code == 200 else None)}
        found: dict[Ref, Any] = dict.fromkeys(map(ref_of, self.objects.of_kind(target.kind)))
        items = dig(reply, "items") or ()
        found |= {target._replace(name=item["metadata"]["name"]): item for item in items}
        changes = {ref: self._keep(ref, item) for ref, item in found.items()}
        return {ref: (before, after) for ref, (before, after) in changes.items() if before is not after}

    def _keep(self, ref: Ref, stored: Any) -> tuple[Tree | None, Tree | None]:
        old, new = self.objects.get(ref), None
        if dig(stored, "metadata", "resourceVersion") == dig(old, "metadata", "resourceVersion"):
            return old, old
        if stored is not None:
            route, metadata = self._route(ref), {**stored["metadata"], "managedFields": None}
            fields: FrozenMap[str, Any] = freeze({**stored, "metadata": metadata})
            new = Stored(fields, apiVersion=route.api_version, kind=route.name)
            new.ref = ref
        self.objects, self.serial = self.objects._replaced(ref, old, new), self.serial + 1
        return old, new

    def _route(self, ref: Ref) -> Route:
        return self.rules.wiring.routes.by_key[ref.kind]

    def _path(self, ref: Ref) -> str:
        route = self._route(ref)
        root = "/apis" if api_group(route.api_version) else "/api"
        scope = f"/namespaces/{ref.namespace}" if route.namespaced else ""
        collection = f"{root}/{route.api_version}{scope}/{route.plural}"
        return f"{collection}/{quote(ref.name, safe='')}" if ref.name else collection
