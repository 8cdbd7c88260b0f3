"""What applying a manifest does, as values."""

from enum import StrEnum

import attrs

from ..model import Ref


class Effect(StrEnum):
    """From the mildest to the gravest."""

    NONE = "none"
    NEW = "new"
    IGNORED = "ignored"
    IN_PLACE = "in-place"
    SCALE = "scale"
    RESTART = "restart"
    ROLLOUT = "rollout"
    INVALID = "invalid"


@attrs.frozen
class Part:
    effect: Effect
    message: str


@attrs.frozen(kw_only=True)
class Change:
    root: Ref
    parts: tuple[Part, ...] = ()
    pods_created: int = 0
    pods_deleted: int = 0
    notes: tuple[str, ...] = ()  # what was assumed, and where KubeRay would differ

    @property
    def effect(self) -> Effect:
        return gravest(self.parts)


def gravest(parts: "tuple[Part, ...] | list[Part]") -> Effect:
    return max((part.effect for part in parts), key=list(Effect).index, default=Effect.NONE)
