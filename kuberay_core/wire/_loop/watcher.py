"""Listing and watching one collection. A list counts only once it is whole, and a failed one never does."""

from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from ..._codec.kinds import Kind
from ...model import Pod, Problem
from ...model._requests import Request
from ...model._store import FORBIDDEN, NOT_SERVED, Stored

_FIRST_DELAY, _LONGEST_DELAY = timedelta(seconds=0.4), timedelta(seconds=15)
_LACKS = {"NotServed": NOT_SERVED, "Forbidden": FORBIDDEN}


class Feed(NamedTuple):
    """A collection. With `label` it has only what carries that label or, with `name` too, what does not."""

    kind: str
    namespace: str = ""
    name: str = ""
    label: str = ""

    def covers(self, obj: Stored) -> bool:
        ref = obj.ref
        if self.namespace not in ("", ref.namespace) or self.name not in ("", ref.name):
            return False
        return not self.label or has_label(obj, self.label) != bool(self.name)

    def request(self, kind: Kind[Any], **query: object) -> Request:
        ours = self.label and ("!" if self.name else "") + self.label
        query["labelSelector"] = ",".join(filter(None, (kind.selector, ours)))
        query["fieldSelector"] = self.name and f"metadata.name={self.name.translate(_ESCAPES)}"
        given = "&".join([f"{key}={_quoted(str(value))}" for key, value in query.items() if value])
        return Request(method="GET", url=f"{kind.path(_quoted(self.namespace))}?{given}")


@lru_cache(maxsize=256)  # watches are renewed with the same few words
def _quoted(text: str) -> str:
    return quote(text, safe="")


_ESCAPES = str.maketrans({special: "\\" + special for special in "\\,="})


def has_label(obj: Stored, label: str) -> bool:
    meta = obj if isinstance(obj, Pod) else obj.meta
    return meta is not None and label in meta.labels


class Doing(StrEnum):
    TO_LIST = "waiting to list"
    LISTING = "listing"
    WATCHING = "watching"  # only now is the cache current
    TO_RESUME = "waiting to watch again"
    RESUMING = "watching again, unconfirmed"


class Sign(StrEnum):
    TIMER = "its pause is over"
    PAGE = "a page that is not the last"
    LISTED = "the last page"
    OPENED = "the watch was accepted"
    ENDED = "the server ended the watch in good order"
    THROTTLED = "429"
    CUT = "the connection failed"
    BROKEN = "410, any other error, a reply of the wrong shape, or silence"


_FAILED = dict.fromkeys((Sign.THROTTLED, Sign.CUT, Sign.BROKEN), Doing.TO_LIST)
_WATCHED = {
    **_FAILED,
    Sign.OPENED: Doing.WATCHING,
    Sign.ENDED: Doing.WATCHING,
    Sign.THROTTLED: Doing.TO_RESUME,
}
TABLE = {
    Doing.TO_LIST: {Sign.TIMER: Doing.LISTING},
    Doing.LISTING: {**_FAILED, Sign.PAGE: Doing.LISTING, Sign.LISTED: Doing.WATCHING},
    Doing.WATCHING: {**_WATCHED, Sign.CUT: Doing.TO_RESUME},
    Doing.TO_RESUME: {Sign.TIMER: Doing.RESUMING, Sign.BROKEN: Doing.TO_LIST},
    Doing.RESUMING: _WATCHED,
}


class Watcher(NamedTuple):
    heard: datetime  # when it last got a list, an event or a bookmark
    doing: Doing = Doing.TO_LIST
    position: str = ""  # the next page's token, or the resource version to watch from
    pages: tuple[tuple[Stored, ...], ...] = ()
    listed: bool = False  # ever
    failures: int = 0
    problem: Problem | None = None

    @property
    def lack(self) -> str:
        """Why the server refuses the collection, if it does."""
        return _LACKS.get(self.problem.code, "") if self.problem else ""

    def after(self, sign: Sign, **changes: Any) -> "Watcher":
        doing = TABLE[self.doing][sign]
        if doing is Doing.TO_LIST:
            changes.update(position="", pages=())
        return self._replace(doing=doing, **changes)

    def delay(self, now: datetime) -> timedelta:
        """Before the next try. The clock's last digits spread out watchers that failed together."""
        delay: timedelta = min(_FIRST_DELAY * 2 ** min(self.failures - 1, 10), _LONGEST_DELAY)
        return delay * (1 + now.microsecond % 1000 / 1000)
