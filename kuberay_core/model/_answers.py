"""Questions for what runs in a root's pods, and answers. One with no entry in a snapshot was not asked."""

from typing import TypeAlias

import attrs

from ._frozen import Document
from ._meta import Ref
from .ray.answers import RayAnswer


@attrs.frozen(kw_only=True)
class Question:
    root: Ref
    topic: str  # Ray's are job, serve and proxy
    url: str
    token_secret: str = ""  # the Secret, in the root's namespace, whose token will be wanted


@attrs.frozen
class NoReply:
    """It was asked, and gave nothing usable: unreachable, an error page, or the wrong shape."""

    why: str = "no reply"


@attrs.frozen
class NotFound:
    """It does not know the thing that was asked about."""


@attrs.frozen
class Answered:
    """The body of a 2xx reply, for a controller that has no reader of its own."""

    body: Document


Answer: TypeAlias = NoReply | NotFound | Answered | RayAnswer
