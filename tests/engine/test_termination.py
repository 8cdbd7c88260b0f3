"""Whether a terminating pod is stuck, and KAI Scheduler's status for it."""

from datetime import timedelta
from typing import Any

import attrs
import pytest

from kuberay_core import is_stuck, kai_status
from kuberay_core.model import Pod
from tests import builders as b
from tests.builders import NOW
from tests.support import snapshot


def loaded(**options: Any) -> Pod:
    (pod,) = snapshot([b.worker(b.ray_cluster(), 0, **options)]).objects.pods(b.NAMESPACE, "c")
    return pod


@pytest.mark.parametrize(("minutes_ago", "stuck"), [(5, False), (12, False), (13, True)])
def test_the_grace_period_is_counted_once(minutes_ago: int, stuck: bool) -> None:
    """With ten minutes of grace and a threshold of two, a pod is stuck after twelve, not twenty-two."""
    pod = loaded(deleted=-60 * minutes_ago, grace=600)
    assert is_stuck(pod, NOW) == stuck
    assert kai_status(pod, NOW) == ("StuckInReleasing" if stuck else "Releasing")


def test_the_threshold_is_strict_and_zero_selects_the_default() -> None:
    """As in KAI Scheduler."""
    pod = loaded(deleted=-720, grace=600)
    assert is_stuck(pod, NOW + timedelta(milliseconds=1))
    assert is_stuck(pod, NOW, timedelta(seconds=119))
    assert not is_stuck(pod, NOW, timedelta(0))
    assert not is_stuck(loaded(), NOW + timedelta(days=365))


@pytest.mark.parametrize(
    ("phase", "status"),
    [("Pending", "Releasing"), ("Failed", "Failed"), ("Succeeded", "Succeeded"), ("Unknown", "Unknown")],
)
def test_kai_calls_only_running_pods_stuck(phase: str, status: str) -> None:
    """`is_stuck` holds in any phase."""
    pod = loaded(phase=phase, deleted=-9000)
    assert is_stuck(pod, NOW)
    assert kai_status(pod, NOW) == status


def test_kai_status_of_live_pods() -> None:
    """A node outranks a BindRequest, which outranks a gate."""
    bound = attrs.evolve(loaded(phase="Pending"), gates=("a-gate",))
    gated = attrs.evolve(bound, node="")
    assert kai_status(loaded(), NOW) == "Running"
    assert kai_status(bound, NOW, binding=True) == "Bound"
    assert kai_status(gated, NOW, binding=True) == "Binding"
    assert kai_status(gated, NOW) == "Gated"
    assert kai_status(attrs.evolve(gated, gates=()), NOW) == "Pending"
