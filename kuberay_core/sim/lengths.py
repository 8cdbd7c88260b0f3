"""The annotations by which a RayJob, or anyone's Pod, says how long it runs, how it ends and when it came."""

from datetime import timedelta

from .._codec.durations import read_duration
from ..model import InputError
from .stored import Tree, dig

RUN = "kuberay-core/sim-run"
OUTCOME = "kuberay-core/sim-outcome"
ORDER = "kuberay-core/sim-order"  # of those submitted at one instant, the lowest came first
FOREVER = "forever"


def _length(value: object) -> None:
    if value != FOREVER:
        read_duration(value)


def _outcome(value: object) -> None:
    if value not in ("succeeded", "failed"):
        raise InputError("expected succeeded or failed")


SHAPE = {"metadata": {"annotations": {RUN: _length, OUTCOME: _outcome}}}


def length_of(obj: Tree | None, usual: timedelta | None = None) -> timedelta | None:
    """None if it never ends."""
    said = dig(obj, "metadata", "annotations", RUN)
    return usual if said is None else None if said == FOREVER else read_duration(said)


def order_of(obj: Tree | None) -> int:
    said = dig(obj, "metadata", "annotations", ORDER, default="")
    return int(said) if said.isdecimal() and len(said) < 19 else 0


def fails(obj: Tree | None) -> bool:
    return bool(dig(obj, "metadata", "annotations", OUTCOME) == "failed")
