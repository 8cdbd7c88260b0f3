"""Questions for Ray and its answers. A question with no entry in a snapshot was not asked."""

from datetime import datetime
from typing import Literal, TypeAlias

import attrs

from ._frozen import FrozenMap
from ._meta import Ref
from ._service import ApplicationStatus


@attrs.frozen(kw_only=True)
class Question:
    root: Ref
    topic: Literal["job", "serve", "proxy"]
    url: str
    token_secret: str = ""  # the Secret, in the root's namespace, whose token Ray will want


@attrs.frozen
class NoReply:
    """Ray was asked and gave nothing usable: unreachable, an error page, or the wrong shape."""

    why: str = "no reply"


@attrs.frozen
class NotFound:
    """Ray does not know the job."""


@attrs.frozen(kw_only=True)
class JobInfo:
    status: str
    message: str = attrs.field(default="", repr=False)
    start_time: datetime | None = None
    end_time: datetime | None = None


@attrs.frozen(kw_only=True)
class ServeInfo:
    applications: FrozenMap[str, ApplicationStatus] = FrozenMap()


@attrs.frozen
class ProxyHealthy:
    """The head's Serve proxy takes requests."""


Answer: TypeAlias = NoReply | NotFound | JobInfo | ServeInfo | ProxyHealthy
