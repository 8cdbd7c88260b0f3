"""A feature as a value: what is added to a controller's roots when their specs ask for it."""

from collections.abc import Callable
from typing import Any

import attrs

from .._codec.kinds import Kind
from ..model import Settings
from .controller import Owns, Permission, Reads, always, as_owns, as_permissions, as_reads


@attrs.frozen(kw_only=True)
class Feature:
    name: str
    of: Kind[Any]  # the kind of root that it belongs to
    owns: tuple[Owns, ...] = attrs.field(default=(), converter=as_owns)
    permissions: tuple[Permission, ...] = attrs.field(default=(), converter=as_permissions)
    reads: tuple[Reads, ...] = attrs.field(default=(), converter=as_reads)
    enabled: Callable[[Settings], bool] = always  # one that is off watches nothing
