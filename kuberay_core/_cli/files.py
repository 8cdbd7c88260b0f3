"""Files of YAML or JSON, as people save them and pipe them in."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

from .._codec import limits
from .._codec.yaml_text import Aliased, TextError, yaml_documents
from ..model import InputError
from .terminal import printable, progress_bars

_MANIFEST = re.compile(r"(?is)[^.].*\.(ya?ml|json)")
_JSON_START = re.compile(r'\s*+(\[\s*+)?\{\s*+"')
_BETWEEN_VALUES = re.compile(r"(?:\s++|---)*+")
_TABLE = re.compile(r"\s*+(NAMESPACE|NAME) {2,}[A-Z]|Name: {2,}\S+\s+Namespace: ")
_REFUSAL = re.compile(r"\s*+(error: |Error from server|No resources found|Unable to connect)")
_LAST_WORD = re.compile(r"[-+.\w]*+\s*+\Z")
# What YAML's own errors never name, by the sign that it leaves in the text.
_HINTS = {
    r"\{\{-? ": "if this is a {{ template }}, render it first",
    r"(?m)^ *\t": "a line is indented with a tab, and YAML needs spaces",
    r"(?m)(^ *|[:-])\xa0": "it has no-break spaces, as text copied from a web page does",
    r"(?m)^```": "remove the ``` lines around it",
}
_WORTH_A_BAR = 2**20  # characters of YAML


class File(NamedTuple):
    name: str
    text: str
    documents: list[tuple[int, object]]  # each with its first line


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def blaming(*sources: str) -> Iterator[None]:
    """An error in here starts with the files, or the option, that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{', '.join(map(display_name, sources))}: {error}") from None


def files_in(paths: Iterable[str]) -> list[str]:
    """Each file once. A directory stands for the YAML and JSON files below it that are not hidden."""
    found = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            found.append(path)
            continue
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            found += [os.path.join(folder, name) for name in sorted(names) if _MANIFEST.fullmatch(name)]
    return list(dict.fromkeys(found))


def read_file(path: str, aliased: Aliased) -> File:
    """Raises `TextError`. The files of one command share `aliased`."""
    text = read_text(path)
    documents = _parsed(text, path, aliased)
    for line, value in documents:
        # kubectl sorts keys, so `kind: List` follows the items; and YAML that stops early is still YAML.
        if isinstance(value, dict) and value.keys() == {"apiVersion", "items"}:
            raise TextError("this list never reaches its `kind`; was the dump cut off?", line)
    return File(display_name(path), text, documents)


def write_file(path: str, data: bytes) -> None:
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def read_text(path: str) -> str:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise TextError(f"cannot be read: {error.strerror}") from None
    if len(data) > limits.MAX_FILE_BYTES:
        raise TextError(f"is larger than {limits.MAX_FILE_BYTES // 2**20} MiB")
    most = limits.MAX_FILE_ENTRIES
    if len(data) > most and max(data.count(b"\n"), data.count(b",")) > most:
        raise TextError(f"has more than {most:,} lines or commas")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TextError("not UTF-8 or UTF-16 text; is it a binary file?", line) from None


def _parsed(text: str, path: str, aliased: Aliased) -> list[tuple[int, object]]:
    if _TABLE.match(text):
        raise TextError("this is kubectl's output for people; run `kubectl get` with -o yaml or -o json")
    if _REFUSAL.match(text):
        raise TextError("this is an error message from kubectl, not its output")
    if _JSON_START.match(text):
        return list(_json_values(text))
    try:
        if len(text) < _WORTH_A_BAR:
            return list(yaml_documents(text, aliased=aliased))
        data: Any = text.encode()
        with progress_bars() as bars:
            task = bars.add_task(printable(f"Reading {display_name(path)}"))
            return list(
                yaml_documents(bars.wrap_file(io.BytesIO(data), len(data), task_id=task), aliased=aliased)
            )
    except TextError as error:
        hints = [
            hint for sign, hint in _HINTS.items() if "not valid YAML" in str(error) and re.search(sign, text)
        ]
        raise TextError("; ".join([error.cause, *hints]), error.line) from None


def _json_values(text: str) -> Iterator[tuple[int, object]]:
    """Values one after another, as several `kubectl get -o json` print them."""
    decoder, position, line, counted = json.JSONDecoder(), 0, 1, 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            ended = _LAST_WORD.match(text, error.pos) or error.msg.startswith("Unterminated")
            cause = "it ends too soon; was it cut off?" if ended else error.msg
            raise TextError(f"not valid JSON: {cause}", error.lineno) from None
        except RecursionError:
            raise TextError(limits.TOO_DEEP, line) from None
        except ValueError:
            raise TextError("holds a number with thousands of digits", line) from None
        yield line, value
