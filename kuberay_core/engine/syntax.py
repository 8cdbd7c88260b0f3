"""Kubernetes' rules for names and labels."""

import re
from collections.abc import Iterator

from ..model import Problem

_SEGMENT = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_1035 = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")
_DNS_LABEL = re.compile(_SEGMENT)
_SUBDOMAIN = re.compile(rf"{_SEGMENT}(\.{_SEGMENT})*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def name_problems(name: str, limit: int) -> Iterator[Problem]:
    if len(name) > limit:
        yield Problem("metadata.name", f"has {len(name)} characters, and the limit is {limit}")
    elif not _DNS_1035.fullmatch(name):
        yield Problem("metadata.name", "must be lower-case letters, digits and '-', and start with a letter")


def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and _DNS_LABEL.fullmatch(text) is not None


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return not text or _LABEL_VALUE.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_subdomain(prefix))
