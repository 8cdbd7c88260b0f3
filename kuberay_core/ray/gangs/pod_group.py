"""Keeping a PodGroup at its gang's size, as Volcano and scheduler-plugins need."""

from typing import Any

from ..._codec.kinds import Kind
from ..._codec.merge import replacement
from ...engine.draft import Draft
from ...engine.feature import Need
from ...engine.wording import counted
from ...model._frozen import Json
from ..pods.requests import spelt
from .kinds import PodGroup
from .size import EMPTY, Size


def keep_pod_group(draft: Draft[Any], kind: Kind[PodGroup], name: str, size: Size, fields: Json) -> Need:
    """`fields` are given to a new one. None is made only to stand empty."""
    if size == EMPTY:
        return empty_pod_group(draft, kind, name)
    spec = {**fields.get("spec", {}), "minMember": size.pods, "minResources": spelt(size.requests)}
    reason = f"the gang has {counted(size.pods, 'pod')}{_amounts(size)}"
    kept = draft.keep(kind, name, {**fields, "spec": spec}, reason, borrow=True)
    found = kept.found
    if found is None:
        return kept.need()
    if found.terminating or draft.expects("delete", found.ref):
        draft.wait(found.ref, "delete", "new pods need the PodGroup that follows it")
        return Need(met=False)
    if _is_ours(draft, found):
        return _resize(draft, kind, found, size, reason)
    message = f"{found.ref} has no owner, so it is used as it is, with minMember {found.spec.min_member}"
    draft.report("warning", "UnownedPodGroup", f"{message}; delete it to have one made for {size.pods}")
    return Need()


def empty_pod_group(draft: Draft[Any], kind: Kind[PodGroup], name: str) -> Need:
    found = draft.objects.get(kind, draft.namespace, name)
    if found and _is_ours(draft, found) and not found.terminating:
        _resize(draft, kind, found, EMPTY, "the gang has no pods, and must hold none of its queue")
    return Need()


def _is_ours(draft: Draft[Any], found: PodGroup) -> bool:
    """KubeRay leaves `controller` out of its reference for scheduler-plugins."""
    return found.owner_uid == draft.root.uid or found.owners == (draft.root.uid,)


def _resize(draft: Draft[Any], kind: Kind[PodGroup], found: PodGroup, size: Size, reason: str) -> Need:
    patch: Json = {}
    if Size(found.spec.min_member, dict(found.spec.min_resources)) != size:
        resources = replacement(found.spec.min_resources, spelt(size.requests))
        patch["spec"] = {"minMember": size.pods or None, "minResources": resources}  # a CRD may refuse 0
    if not found.owner_uid:
        patch["metadata"] = {"ownerReferences": [draft.owner_reference()]}
    if not patch:
        return Need()
    step = draft.patch(found, patch, reason, "resize", noun=kind.name)
    return Need((step,), met=found.ref not in draft.unmet)  # or else it was withheld


def _amounts(size: Size) -> str:
    amounts = ", ".join(f"{name} {amount}" for name, amount in size.requests.items() if amount)
    return amounts and f", which need {amounts}"
