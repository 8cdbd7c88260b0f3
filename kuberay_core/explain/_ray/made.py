"""What a CRD lets be anything, and the API server refuses in the claim or NetworkPolicy made of it."""

from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network

from ..._codec.fields import Fields
from ...engine import syntax
from ...model import Problem
from .._codes import Code
from .._envelope import SUBDOMAIN, unfilled
from .._loose import amounts, at, items, mapping, text
from .._pod_rules import port_problems

_ALONE = "ReadWriteOncePod"
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", _ALONE)
_PROTOCOLS = ("TCP", "UDP", "SCTP")
_PEERS = {"ingressRules": "from", "egressRules": "to"}


def refused_objects(cluster: Fields) -> Iterator[Problem]:
    """The paths start inside the cluster's spec."""
    if text(cluster, "gcsFaultToleranceOptions", "backend") == "rocksdb":
        storage = mapping(cluster, "gcsFaultToleranceOptions", "storage")
        yield from (problem.under("gcsFaultToleranceOptions.storage") for problem in _claim(storage))
    policy = mapping(cluster, "networkPolicy")
    holders = {name: at(policy, name) for name in ("head", "worker")}
    holders |= {f"workerGroups[{n}]": entry for n, entry in enumerate(items(policy, "workerGroups"))}
    for path, holder in holders.items():
        for field, peers in _PEERS.items():
            for n, rule in enumerate(items(holder, field)):
                yield from (p.under(f"networkPolicy.{path}.{field}[{n}]") for p in _rule(rule, peers))


def _claim(storage: Fields) -> Iterator[Problem]:
    code, modes = Code.BAD_CLAIM, items(storage, "accessModes")
    for n, mode in enumerate(modes):
        if mode not in _ACCESS_MODES:
            yield code.at(f"accessModes[{n}]", f"must be one of {', '.join(_ACCESS_MODES)}")
    if _ALONE in modes and any(mode != _ALONE for mode in modes):
        yield code.at("accessModes", f"cannot combine {_ALONE} with another mode")
    if (size := amounts(storage).get("size")) is not None and size.nanos <= 0:
        yield code.at("size", "must be more than zero")
    if (name := text(storage, "storageClassName")) and not syntax.is_subdomain(name):
        yield code.at("storageClassName", SUBDOMAIN, unfilled(name))


def _rule(rule: object, peers: str) -> Iterator[Problem]:
    for n, port in enumerate(items(rule, "ports")):
        yield from (problem.under(f"ports[{n}]") for problem in _port(port))
    for n, peer in enumerate(items(rule, peers)):
        yield from (problem.under(f"{peers}[{n}]") for problem in _peer(peer))


def _port(entry: object) -> Iterator[Problem]:
    code, port, end = Code.BAD_POLICY, at(entry, "port"), at(entry, "endPort")
    if at(entry, "protocol") not in (None, *_PROTOCOLS):
        yield code.at("protocol", f"must be one of {', '.join(_PROTOCOLS)}")
    if isinstance(port, str) and port.isdecimal():
        yield code.at("port", "is text, so it is taken for a port's name", "remove its quotes")
    elif isinstance(port, int | str):
        yield from (code.at("port", problem.message, problem.remedy) for problem in port_problems(port))
    if isinstance(end, int) and not (isinstance(port, int) and port <= end <= 65535):
        yield code.at("endPort", "must be from port, which must be a number, to 65535")


def _peer(peer: object) -> Iterator[Problem]:
    code, block = Code.BAD_POLICY, at(peer, "ipBlock")
    selects = any(at(peer, key) is not None for key in ("podSelector", "namespaceSelector"))
    if selects == (block is not None):
        yield code.at("", "needs either ipBlock, or podSelector and namespaceSelector or one of them")
    if not (cidr := text(block, "cidr")):
        return
    if (whole := _network(cidr)) is None:
        yield code.at("ipBlock.cidr", "must be a range, such as 10.0.0.0/8 or 10.0.0.1/32", unfilled(cidr))
        return
    for n, given in enumerate(items(block, "except")):
        part = _network(str(given))
        if not (part and part.prefixlen > whole.prefixlen and part.network_address in whole):
            yield code.at(f"ipBlock.except[{n}]", f"must be a smaller range inside {cidr}")


def _network(cidr: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(cidr, strict=False) if cidr.partition("/")[2].isdecimal() else None
    except ValueError:
        return None
