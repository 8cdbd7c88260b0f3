"""A server or a webhook may quote a request in its refusal, which then goes into status, events and logs."""

import json
from collections.abc import Iterator
from typing import Any

_HIDDEN = "<hidden>"
_DISTINCTIVE = 8  # characters; a shorter value, such as `1`, is recognised only in quotes
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def without_secrets(message: str, sent: object) -> str:
    for secret in sorted(set(_secrets(sent)) - {""}, key=lambda text: (-len(text), text)):
        for spelling in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], secret):
            quote = "" if len(secret) >= _DISTINCTIVE else '"'
            message = message.replace(quote + spelling + quote, quote + _HIDDEN + quote)
    return message


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _secrets(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key == "env" and isinstance(item, list):
                yield from (str(entry.get("value", "")) for entry in item if isinstance(entry, dict))
            elif key == "stringData" and isinstance(item, dict):
                yield from map(str, item.values())
            elif key == _LAST_APPLIED:
                yield str(item)
            else:
                yield from _secrets(item)
