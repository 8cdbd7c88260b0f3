"""Findings about manifests and dumps: whether one will work, and why a resource is as it is."""

from ._diagnose import Diagnosis, Explanation, diagnose
from ._streams import current, latest_time
from ._validate import validate

__all__ = ["Diagnosis", "Explanation", "current", "diagnose", "latest_time", "validate"]
