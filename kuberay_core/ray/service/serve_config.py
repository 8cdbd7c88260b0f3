"""A RayService's Serve config, and the record of which config each of its clusters runs.

A cluster has only the digest, since Ray's own pods can read it. The texts are on the RayService.
"""

import hashlib
from collections.abc import Iterable, Mapping
from enum import StrEnum

from ..._codec.yaml_text import embedded_mapping
from ...engine.draft import Draft
from ...engine.patches import parsed_record
from ...model import Document, FrozenMap, InputError, Problem, RayCluster, RayService, RayServiceSpec
from ...model._memo import cached_on
from ...model.ray import keys

_DIGEST = "sha256:"
_ALL_ANNOTATIONS = 256 * 1024  # bytes, which the API server allows an object


class ProxyLocation(StrEnum):
    EVERY_NODE = "EveryNode"
    HEAD_ONLY = "HeadOnly"
    DISABLED = "Disabled"


@cached_on
def parsed_config(_: RayServiceSpec, text: str) -> Document | Problem:
    try:
        return embedded_mapping(text) or Document()
    except InputError as error:
        return Problem(
            "spec.serveConfigV2", str(error), code="FailedToUpdateServeApplications", level="warning"
        )


def config_problem(spec: RayServiceSpec) -> Problem | None:
    parsed = parsed_config(spec, spec.serve_config_v2)
    return parsed if isinstance(parsed, Problem) else None


@cached_on
def proxy_location(spec: RayServiceSpec) -> ProxyLocation:
    parsed = parsed_config(spec, spec.serve_config_v2)
    given = parsed.thaw().get("proxy_location") if isinstance(parsed, Document) else None
    return ProxyLocation(given) if given in list(ProxyLocation) else ProxyLocation.EVERY_NODE


def lacks_worker_proxies(spec: RayServiceSpec) -> bool:
    return proxy_location(spec) is not ProxyLocation.EVERY_NODE


def digest_of(config: str) -> str:
    return _DIGEST + hashlib.sha256(config.encode(errors="replace")).hexdigest()


def accepted_digest(cluster: RayCluster) -> str | None:
    """Of the config that the cluster last accepted. The first release stored the text itself."""
    stored = cluster.meta.annotations.get(keys.SERVE_CONFIG)
    return stored if stored is None or stored.startswith(_DIGEST) else digest_of(stored)


@cached_on
def recorded_configs(service: RayService) -> FrozenMap[str, str]:
    """By digest. An entry that has been altered is none."""
    entries = parsed_record(service.meta.annotations.get(keys.SERVE_CONFIGS)).items()
    return FrozenMap((key, text) for key, text in entries if isinstance(text, str) and digest_of(text) == key)


def last_config(service: RayService, cluster: RayCluster) -> str | None:
    """The config that the cluster last accepted, if its text is known."""
    stored, today = cluster.meta.annotations.get(keys.SERVE_CONFIG), service.spec.serve_config_v2
    if stored is None or not stored.startswith(_DIGEST):
        return stored
    return today if stored == digest_of(today) else recorded_configs(service).get(stored)


def record_configs(
    draft: Draft[RayService], live: Iterable[RayCluster], read_back: Mapping[str, str] = FrozenMap()
) -> None:
    """Keep the texts that the live clusters run or are about to, as far as they fit. Nothing waits.

    `read_back` has, by name, what Ray says it runs on a cluster that we have never sent a config.
    """
    service, clusters = draft.root, list(live)
    texts = [last_config(service, cluster) or read_back.get(cluster.name) for cluster in clusters]
    if clusters and not config_problem(service.spec):
        texts.append(service.spec.serve_config_v2)
    wanted, needs = _fitting(service, filter(None, texts)), tuple[str, ...]()
    if wanted != recorded_configs(service):
        value = Document.of(wanted).text if wanted else None
        reason = "record the Serve config of each live cluster"
        needs = (draft.annotate(service, {keys.SERVE_CONFIGS: value}, reason, "record configs on"),)
    for cluster in draft.objects.owned(RayCluster, service):
        digest = accepted_digest(cluster)
        if cluster.name in read_back and digest_of(read_back[cluster.name]) in wanted:
            digest = digest_of(read_back[cluster.name])
        if digest != cluster.meta.annotations.get(keys.SERVE_CONFIG) and not cluster.terminating:
            reason = "keep only the digest of its Serve config"
            draft.annotate(
                cluster, {keys.SERVE_CONFIG: digest}, reason, "digest", *(needs if digest in wanted else ())
            )


def has_room_for(service: RayService, text: str) -> bool:
    return bool(_fitting(service, [text]))


def _fitting(service: RayService, texts: Iterable[str]) -> dict[str, str]:
    """The user's annotations come first, and kubectl's copy of the manifest must be able to grow."""
    others = (entry for entry in service.meta.annotations.items() if entry[0] != keys.SERVE_CONFIGS)
    used = sum(len(f"{key}{value}".encode(errors="replace")) for key, value in others)
    room, found = (_ALL_ANNOTATIONS - used) * 3 // 4 - len(keys.SERVE_CONFIGS), dict[str, str]()
    for text in dict.fromkeys(texts):
        entry = {digest_of(text): text}
        if (size := len(Document.of(entry).text)) <= room:
            found, room = found | entry, room - size
    return found
