"""Whether a manifest will work."""

from collections.abc import Sequence
from datetime import UTC, datetime

from .._codec.fields import Fields
from ..engine.operator import Operator
from ..model import Ref, Report, Settings
from ..ray.defaults import KUBERAY, load, plan
from ._dump import Dump


def validate(
    obj: Fields, *, settings: Settings | None = None, operator: Operator = KUBERAY
) -> tuple[Report, ...]:
    return plan(
        load([obj], now=datetime(2030, 1, 1, tzinfo=UTC), settings=settings, operator=operator)
    ).reports


def beside_plan(dump: Dump, ref: Ref, reports: Sequence[Report]) -> list[Report]:
    return list(reports)
