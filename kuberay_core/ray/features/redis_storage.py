"""Where in Redis a cluster keeps its state, and who else keeps theirs there."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import attrs

from ..._codec.fields import Fields
from ..._codec.ray_setup import env_by_name, read_redis
from ..._codec.strict import read
from ...model import Document, FrozenMap, InputError, Meta, Pod, RayCluster, Store
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model._store import UnreadableError
from ...model.ray import keys
from ...model.ray.setup import ADDRESS_ENV, NAMESPACE_ENV, Setup
from ..cluster.census import may_use


@attrs.frozen(kw_only=True)
class Storage:
    """What one head used. It holds no credential, so that it can be kept in an annotation."""

    env: FrozenMap[str, Document] = FrozenMap()  # by name; empty if the head used no Redis
    image: str = ""

    @classmethod
    def of(cls, env: Document | None, image: str) -> "Storage":
        entries = env.thaw() if env else {}
        return cls(
            env=FrozenMap({name: Document.of(entry) for name, entry in entries.items()}),
            image=image if env else "",
        )

    @property
    def text(self) -> str:
        return Document.of({"env": self.entries, "image": self.image}).text

    @property
    def entries(self) -> dict[str, Json]:
        return {name: entry.thaw() for name, entry in self.env.items()}

    @property
    def namespace(self) -> str:
        """Its name or, if that is kept elsewhere, the reference to it."""
        entry = self.env.get(NAMESPACE_ENV)
        return str(entry.thaw().get("value", entry.text)) if entry else ""

    @property
    def address(self) -> str:
        """Empty if it is kept elsewhere."""
        return str(self.env.get(ADDRESS_ENV, Document()).thaw().get("value", ""))

    def may_share_server(self, other: "Storage") -> bool:
        """In doubt it may: leaving keys behind does less harm than clearing another's."""
        if not (self.address and other.address):
            return True
        return any(
            port == other_port and all(map(str.__eq__, host, other_host))  # `redis` may be `redis.ml.svc`
            for host, port in _servers(self.address)
            for other_host, other_port in _servers(other.address)
        )


def _servers(addresses: str) -> Iterator[tuple[list[str], str]]:
    for address in addresses.lower().split(","):
        server = address.strip().rpartition("://")[2].partition("/")[0]
        host, _, port = server.rpartition(":")
        host, port = (host, port) if host and port.isdecimal() else (server, "6379")
        yield host.rstrip(".").split("."), port


def default_namespace(cluster: RayCluster) -> str:
    """The one that the head gets unless its own `env` sets another."""
    options, annotations = cluster.spec.gcs_fault_tolerance_options, cluster.meta.annotations
    chosen = (options and options.external_storage_namespace) or annotations.get(
        keys.STORAGE_NAMESPACE, cluster.uid
    )
    return annotations.get(keys.OWN_STORAGE_NAMESPACE, chosen)


def by_spec(cluster: RayCluster) -> Storage:
    """What the next head would use."""
    if not cluster.uses_redis:
        return Storage()
    head, options = cluster.spec.head_group_spec, cluster.spec.gcs_fault_tolerance_options
    containers = head.template.document.thaw().get("spec", {}).get("containers") or [{}]
    env: dict[str, Fields] = {
        NAMESPACE_ENV: {"value": default_namespace(cluster)},
        **env_by_name(containers[0]),
    }
    if options:
        env[ADDRESS_ENV] = {"value": options.redis_address}
    return Storage.of(read_redis(env), head.ray_container.image)


@cached_on
def recorded(meta: Meta) -> Storage | None:
    with suppress(KeyError, ValueError, RecursionError):  # absent, or edited by hand
        storage = read(json.loads(meta.annotations[keys.REDIS_USED]), Storage)
        if all(isinstance(entry, dict) for entry in storage.entries.values()):
            return storage
    return None


def used_by(head: Pod) -> Storage:
    return _used_by(head.setup)


@cached_on
def _used_by(setup: Setup) -> Storage:
    return Storage.of(setup.redis, setup.image)


class Holder(NamedTuple):
    cluster: Meta
    storage: Storage


def other_holders(objects: Store, cluster: RayCluster, storage: Storage) -> list[Meta]:
    """The other clusters, in any Kubernetes namespace, that use this storage, last did, or next will."""
    return [
        holder.cluster
        for holder in _holders(objects).get(storage.namespace, ())
        if holder.cluster.uid != cluster.uid and storage.may_share_server(holder.storage)
    ]


@cached_on
def _holders(objects: Store) -> dict[str, list[Holder]]:
    found: dict[str, list[Holder]] = {}
    for cluster in objects.of_kind(objects.key(RayCluster)):
        if cluster.meta is None:
            continue
        uses = [recorded(cluster.meta)]  # an unreadable cluster may still run
        with suppress(InputError):
            uses += [by_spec(cluster)] if isinstance(cluster, RayCluster) else []
        with suppress(UnreadableError):
            heads = objects.heads(cluster.meta.namespace, cluster.meta.name)
            uses += [used_by(head) for head in heads if may_use(cluster, head)]
        for storage in uses:
            if storage and storage.env:
                found.setdefault(storage.namespace, []).append(Holder(cluster.meta, storage))
    return found
