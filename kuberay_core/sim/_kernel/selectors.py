"""Label selectors, as a query or a watch spells them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ...model import InputError

_KEY, _VALUE = r"[A-Za-z0-9][-\w./]*", r"[-\w.]*"
_TERM = re.compile(
    rf"(?:(?P<absent>!)\s*+)?(?P<key>(?>{_KEY}))"
    rf"(?:\s*+(?P<sign>==|!=|=)\s*+(?P<value>{_VALUE})|\s++(?P<word>in|notin)\s*+\((?P<values>[-\w.,\s]*+)\))?"
    r"\s*+(?:,\s*+(?!$)|$)",
    re.ASCII,
)


class _Requirement(NamedTuple):
    key: str
    values: frozenset[str] | None  # None: any
    wanted: bool


@lru_cache(maxsize=64)
def requirements(selector: str) -> tuple[_Requirement, ...]:
    found, text, position = [], selector.strip(), 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None or (term["absent"] and (term["sign"] or term["word"])):
            raise InputError("labelSelector: expected terms such as a=b, a!=b, a in (b,c), a or !a")
        listed = term["value"] if term["sign"] else term["values"]
        values = None if listed is None else frozenset(map(str.strip, listed.split(",")))
        negated = term["absent"] or term["sign"] == "!=" or term["word"] == "notin"
        found.append(_Requirement(term["key"], values, not negated))
        position = term.end()
    return tuple(found)


def selects(selector: str, labels: Mapping[str, str]) -> bool:
    for key, values, wanted in requirements(selector):
        if (key in labels and (values is None or labels[key] in values)) != wanted:
            return False
    return True
