"""Which node a pod goes to, or why none will do: kube-scheduler's filters, in its order and its words."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from ...model import FrozenMap, Ref
from ..stored import EMPTY, Tree
from .fleet import Fleet, Machine, Tenant
from .needs import NAMESPACE_NAME, Amounts, Needs

_CORDON: Tree = FrozenMap(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_MISMATCH = "node(s) didn't match Pod's node affinity/selector"
_REPELS = "node(s) didn't match pod anti-affinity rules"
_REPELLED = "node(s) didn't satisfy existing pods anti-affinity rules"
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")

Bars: TypeAlias = dict[str, dict[str, set[str]]]  # by reason and topology key, the values to keep out of


class Verdict(NamedTuple):
    reasons: tuple[str, ...]  # none if the pod fits
    disliked: int = 0  # PreferNoSchedule taints that it does not tolerate
    fullness: float = 0  # with the pod on it


def _tolerated(taint: Tree, needs: Needs) -> bool:
    return any(
        each.get("effect") in (None, "", taint.get("effect"))
        and each.get("key") in (None, "", taint.get("key"))
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in needs.tolerations
    )


def _holds(expression: Tree, labels: Mapping[str, str]) -> bool:
    found, values = labels.get(expression.get("key", "")), expression.get("values", ())
    match operator := expression.get("operator"):
        case "In" | "NotIn":
            return found in values if operator == "In" else found not in values
        case "Exists" | "DoesNotExist":
            return found is not None if operator == "Exists" else found is None
        case "Gt" | "Lt" if found and len(values) == 1 and all(map(_INTEGER.fullmatch, (found, *values))):
            return int(found) > int(values[0]) if operator == "Gt" else int(found) < int(values[0])
    return False


def _selected(needs: Needs, labels: Tree, name: str) -> bool:
    """A term with nothing in it matches no node."""
    return needs.selector.items() <= labels.items() and (
        needs.terms is None
        or any(
            any(term.values())
            and all(_holds(each, labels) for each in term.get("matchExpressions", ()))
            and all(_holds(each, {"metadata.name": name}) for each in term.get("matchFields", ()))
            for term in needs.terms
        )
    )


def _left_out_by_name(needs: Needs, name: str) -> bool:
    """Where every term lists its nodes, the others are never examined."""
    lists = [
        [f for f in term.get("matchFields", ()) if f.get("operator") == "In"] for term in needs.terms or ()
    ]
    named = any(all(name in field.get("values", ()) for field in fields) for fields in lists)
    return bool(lists) and not named


@lru_cache(maxsize=4096)
def _verdict(needs: Needs, machine: Machine, used: Amounts, selected: bool | None = None) -> Verdict:
    if machine.boundless:
        return Verdict(
            () if dict(used).get("pods", 0) < dict(machine.allocatable)["pods"] else ("Too many pods",)
        )
    untolerated = [taint.get("effect") for taint in machine.taints if not _tolerated(taint, needs)]
    if machine.unschedulable and not _tolerated(_CORDON, needs):
        return Verdict(("node(s) were unschedulable",))
    if "NoSchedule" in untolerated or "NoExecute" in untolerated:
        return Verdict(("node(s) had untolerated taint(s)",))
    if not (_selected(needs, machine.labels, "") if selected is None else selected):
        return Verdict((_MISMATCH,))
    offered, taken = dict(machine.allocatable), dict(used)
    for name, amount in needs.requests:
        taken[name] = taken.get(name, 0) + amount
    if short := [name for name, _ in needs.requests if taken[name] > offered.get(name, 0)]:
        return Verdict(tuple("Too many pods" if name == "pods" else f"Insufficient {name}" for name in short))
    scored = sorted({"cpu", "memory", *dict(needs.requests)} & offered.keys())
    return Verdict((), len(untolerated), sum(taken.get(n, 0) / offered[n] for n in scored) / len(scored))


def _matches(selector: Tree | None, labels: Tree) -> bool:
    return (
        selector is not None
        and selector.get("matchLabels", EMPTY).items() <= labels.items()
        and all(_holds(each, labels) for each in selector.get("matchExpressions", ()))
    )


def _repels(term: Tree, home: str, own: Tree, namespace: str, labels: Tree) -> bool:
    """Whether a term of a pod in `home`, labelled `own`, is about a pod with this namespace and labels."""
    listed, chosen = term.get("namespaces", ()), term.get("namespaceSelector")
    within = namespace in (listed if listed or chosen is not None else (home,)) or _matches(
        chosen, FrozenMap({NAMESPACE_NAME: namespace})
    )
    return (
        within
        and _matches(term.get("labelSelector"), labels)
        and all(labels.get(key) == own[key] for key in term.get("matchLabelKeys", ()) if key in own)
        and all(labels.get(key) != own[key] for key in term.get("mismatchLabelKeys", ()) if key in own)
    )


def bars_for(fleet: Fleet, pod: Ref, tenant: Tenant) -> Bars:
    bars: Bars = {}

    def bar(reason: str, term: Tree, node: str) -> None:
        if (value := fleet.site(node).labels.get(key := term.get("topologyKey", ""))) is not None:
            bars.setdefault(reason, {}).setdefault(key, set()).add(value)

    for term in tenant.needs.repels:
        for ref, other in fleet.tenants.items():
            if _repels(term, pod.namespace, tenant.labels, ref.namespace, other.labels):
                bar(_REPELS, term, other.node)
    for ref in fleet.repelling:
        for term in (other := fleet.tenants[ref]).needs.repels:
            if _repels(term, ref.namespace, other.labels, pod.namespace, tenant.labels):
                bar(_REPELLED, term, other.node)
    return bars


def _verdicts(fleet: Fleet, needs: Needs, bars: Bars) -> Iterator[tuple[Verdict, tuple[str, ...]]]:
    for (machine, used), names in fleet.alike.items():
        if needs.picks_by_name and not machine.boundless:
            for name in names:
                yield _on_node(fleet, name, needs, bars), (name,)
        elif (verdict := _verdict(needs, machine, used)).reasons or not bars:
            yield verdict, names
        else:
            yield from ((_unless_barred(verdict, fleet.site(name).labels, bars), (name,)) for name in names)


def _on_node(fleet: Fleet, name: str, needs: Needs, bars: Bars) -> Verdict:
    site = fleet.site(name)
    if _left_out_by_name(needs, name):
        return Verdict(("node(s) didn't satisfy plugin(s) [NodeAffinity]",))
    verdict = _verdict(needs, site.machine, site.used, _selected(needs, site.labels, name))
    return verdict if verdict.reasons else _unless_barred(verdict, site.labels, bars)


def _unless_barred(verdict: Verdict, labels: Tree, bars: Bars) -> Verdict:
    for reason, barred in bars.items():
        if any(labels.get(key) in values for key, values in barred.items()):
            return Verdict((reason,))
    return verdict


def best_node(fleet: Fleet, needs: Needs, bars: Bars, *, pack: bool) -> str | None:
    fitting = [
        (verdict.disliked, -verdict.fullness if pack else verdict.fullness, names[0])
        for verdict, names in _verdicts(fleet, needs, bars)
        if not verdict.reasons
    ]
    return min(fitting)[2] if fitting else None


def fitting_nodes(fleet: Fleet, needs: Needs, bars: Bars, *, pack: bool) -> list[tuple[str, ...]]:
    """All that would do, best first. Those that are given together differ only by name."""
    fitting = [
        (verdict.disliked, -verdict.fullness if pack else verdict.fullness, names)
        for verdict, names in _verdicts(fleet, needs, bars)
        if not verdict.reasons
    ]
    return [names for *_, names in sorted(fitting)]


def why_no_node(fleet: Fleet, needs: Needs, bars: Bars) -> str:
    counts, nodes = Counter[str](), 0
    for verdict, names in _verdicts(fleet, needs, bars):
        nodes += len(names)
        counts.update(dict.fromkeys(verdict.reasons, len(names)))
    reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
    return f"0/{nodes} nodes are available: {reasons}." if nodes else "no nodes available to schedule pods"
