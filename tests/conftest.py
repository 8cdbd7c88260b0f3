"""Settings and fixtures that every test shares."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Derandomised: the seed comes from the test itself, so a run repeats exactly on any machine.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.data_too_large],
)
# For a long hunt with fresh seeds: pytest --hypothesis-profile thorough
settings.register_profile(
    "thorough", settings.get_profile("repeatable"), derandomize=False, max_examples=10_000
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of KubeRay's samples and Ray's recorded replies, which lies beside the repository."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("needs the folder ../shared beside the repository")
    return path
