"""A server, a webhook or Ray may quote a secret in words that then go into a status, an Event or a log."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .._codec.objects import written
from ..model import Ref, Resource, Settings, Snapshot
from ..model._memo import cached_on
from .snapshots import operator_of

if TYPE_CHECKING:
    from .controller import Controller

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_DISTINCTIVE = 8  # characters; a shorter secret is hidden only where it stands as a whole word
_HIDDEN = "<hidden>"
_HARMLESS = re.compile(r"(?i)true|false|[-+]?(\.?\d){0,3}")
_ESCAPE = re.compile(
    r"\\u((?i:d[89ab][0-9a-f]{2}))\\u((?i:d[c-f][0-9a-f]{2}))"
    r"|\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(000[0-9a-fA-F]{5})|(.))",
    re.DOTALL,
)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_MOST_ESCAPINGS = 4  # a value in JSON, quoted by Go, in a webhook's JSON, quoted by the server
_FEW = 200  # secrets, up to which a search for each is quicker than one walk along the text
_LONGEST_INDEXED = 256  # characters


def secrets_in(value: Any) -> Iterator[str]:
    """What is secret in an object's JSON, whatever its kind."""
    if isinstance(value, list):
        for item in value:
            yield from secrets_in(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "env" and isinstance(item, list):
                yield from (str(entry.get("value", "")) for entry in item if isinstance(entry, dict))
            elif key == LAST_APPLIED:
                yield str(item)
            elif key == "stringData" or (key == "data" and value.get("kind") == "Secret"):
                yield from map(str, item.values() if isinstance(item, dict) else ())
            else:
                yield from secrets_in(item)


def secrets_of(snapshot: Snapshot, root: Resource) -> frozenset[str]:
    """Those of a root, and of the roots that it reads by name, such as the cluster that a job runs on."""
    operator, roots = operator_of(snapshot), [root]
    for entry in operator.reads[root.kind]:
        if entry.names and not entry.label and entry.kind.key in operator.by_root:
            refs = (Ref(entry.kind.key, root.meta.namespace, name) for name in entry.named_by(root))
            roots += [found for found in map(snapshot.objects.peek, refs) if isinstance(found, Resource)]
    own, *others = (_own_secrets(each, operator.by_root[each.kind], snapshot.settings) for each in roots)
    return own.union(*others) if others else own


@cached_on
def _own_secrets(root: Resource, controller: "Controller[Any]", settings: Settings) -> frozenset[str]:
    """With those that the settings add to its pods."""
    sidecars = [sidecar.thaw() for sidecar in (*settings.head_sidecars, *settings.worker_sidecars)]
    defaults = {"env": [entry.thaw() for entry in settings.default_container_envs]}
    own = controller.secrets(root) if controller.secrets else ()
    return frozenset([*secrets_in([written(root), sidecars, defaults]), *own])


def without_secrets(message: str, secrets: Iterable[str], doubtful: Iterable[str] = ()) -> str:
    """Finds a secret however often it has been escaped, by undoing one round of escapes at a time.

    A short value that is `doubtful` may be one of our own, such as a port, and is hidden only in quotes.
    """
    wanted = {
        secret: sure
        for some, sure in ((doubtful, False), (secrets, True))
        for secret in map(str.strip, some)
        if not _HARMLESS.fullmatch(secret)
    }
    spans: list[tuple[int, int]] = []
    text, origins = message, list(range(len(message) + 1))
    for _ in range(_MOST_ESCAPINGS + 1 if wanted else 0):
        spans += [
            (origins[start], origins[start + len(secret)])
            for start, secret in _occurrences(text, wanted)
            if len(secret) >= _DISTINCTIVE
            or _stands_alone(text, start, len(secret), quoted=not wanted[secret])
        ]
        if "\\" not in text:
            break
        text, origins = _unescaped(text, origins)
    parts, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            parts += [message[position:start], _HIDDEN]
        position = max(position, end)
    return "".join(parts) + message[position:]


def _occurrences(text: str, secrets: Collection[str]) -> Iterator[tuple[int, str]]:
    """Many secrets are indexed by how they begin, so that their number does not multiply the cost."""
    lengths: dict[str, set[int]] = {}
    for secret in secrets:
        if len(secrets) > _FEW and len(secret) <= _LONGEST_INDEXED:
            lengths.setdefault(secret[:_DISTINCTIVE], set()).add(len(secret))
            continue
        start = text.find(secret)
        while start >= 0:
            yield start, secret
            start = text.find(secret, start + (len(secret) if len(secret) >= _DISTINCTIVE else 1))
    for width in set(map(len, lengths)):
        for start in range(len(text)):
            for length in lengths.get(text[start : start + width], ()):
                if (candidate := text[start : start + length]) in secrets:
                    yield start, candidate


def _stands_alone(text: str, start: int, length: int, *, quoted: bool) -> bool:
    before, after = text[start - 1 : start], text[start + length : start + length + 1]
    return before == after == '"' if quoted else not (before.isalnum() or after.isalnum())


def _unescaped(text: str, origins: list[int]) -> tuple[str, list[int]]:
    """The text less one round of escapes, and where in the first text each character began."""
    parts, kept, position = [], [], 0
    for escape in _ESCAPE.finditer(text):
        parts += [text[position : escape.start()], _character(escape)]
        kept += origins[position : escape.start() + 1]
        position = escape.end()
    return "".join(parts) + text[position:], kept + origins[position:]


def _character(escape: re.Match[str]) -> str:
    high, low, *numbers, other = escape.groups()
    if high:
        return chr(0x10000 + ((int(high, 16) & 0x3FF) << 10 | int(low, 16) & 0x3FF))
    return chr(int(next(filter(None, numbers)), 16)) if other is None else _CONTROLS.get(other, other)
