"""The annotations by which a RayJob, or anyone's Pod, says how long it runs and how it ends."""

from datetime import timedelta

from .._codec.durations import read_duration
from ..model import InputError
from .stored import Tree, dig

RUN = "kuberay-core/sim-run"
OUTCOME = "kuberay-core/sim-outcome"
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


def fails(obj: Tree | None) -> bool:
    return bool(dig(obj, "metadata", "annotations", OUTCOME) == "failed")
