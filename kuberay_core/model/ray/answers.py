"""What Ray's dashboard and Serve proxy say."""

from datetime import datetime
from typing import TypeAlias

import attrs

from .._frozen import Document, FrozenMap
from .service import ApplicationStatus


@attrs.frozen(kw_only=True)
class JobInfo:
    status: str
    message: str = attrs.field(default="", repr=False)
    start_time: datetime | None = None
    end_time: datetime | None = None


@attrs.frozen(kw_only=True)
class ServeInfo:
    applications: FrozenMap[str, ApplicationStatus] = FrozenMap()
    target_capacity: float | None = None
    config: Document | None = None  # one that deploys what runs, with no capacity, if Ray tells all of it


@attrs.frozen
class ProxyHealthy:
    """The head's Serve proxy takes requests."""


RayAnswer: TypeAlias = JobInfo | ServeInfo | ProxyHealthy
