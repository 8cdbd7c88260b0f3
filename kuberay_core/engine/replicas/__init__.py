"""Indexed replicas, for anyone's pods. `keep_replicas` is the rule, and the other modules are its parts."""

from .group import Wording
from .rule import ReplicaCount, keep_replicas

__all__ = ["ReplicaCount", "Wording", "keep_replicas"]
