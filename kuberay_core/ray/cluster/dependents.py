"""What a cluster's features need beside its pods. One that fails holds back only what needs it."""

import attrs

from ...engine.draft import Draft
from ...engine.feature import Need
from ...model import RayCluster
from ...model.ray import keys


@attrs.frozen
class Needs:
    """The steps that a new pod depends on. None means that no such pod can be created."""

    head: tuple[str, ...] | None
    workers: tuple[str, ...] | None


_NO_NEEDS = Needs((), ())


def plan_dependents(draft: Draft[RayCluster]) -> Needs:
    needs = draft.operator.features_of(draft.root.kind).keep_wanted(draft)
    if not needs:
        return _NO_NEEDS
    draft.needs += [need for need in needs if need.group not in ("", keys.HEAD_GROUP)]
    return Needs(head=_steps(needs, "", keys.HEAD_GROUP), workers=_steps(needs, ""))


def _steps(needs: list[Need], *groups: str) -> tuple[str, ...] | None:
    own = [need for need in needs if need.group in groups]
    return tuple(step for need in own for step in need.steps) if all(need.met for need in own) else None
