"""kubectl's last-applied annotation holds a whole manifest, secrets included, so no object inherits it."""

from typing import Any

from ..engine.draft import Draft
from ..engine.patches import parsed_record
from ..engine.redaction import LAST_APPLIED
from ..model import Resource
from ..model._memo import cached_on


def drop_copied_last_applied(draft: Draft[Any], obj: Resource) -> None:
    """Earlier controllers copied it from the owner. One that describes the object itself is the user's."""
    if obj.meta.owner_uid and LAST_APPLIED in obj.meta.annotations and _is_copied(obj):
        draft.annotate(obj, {LAST_APPLIED: None}, "it holds a copy of its owner's manifest", "clean")


@cached_on
def _is_copied(obj: Resource) -> bool:
    kind = parsed_record(obj.meta.annotations[LAST_APPLIED]).get("kind")
    return kind != obj.kind
