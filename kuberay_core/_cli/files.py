"""Files of YAML or JSON, as people save them and pipe them in."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from .._codec import limits
from .._codec.yaml_text import yaml_documents
from ..model import InputError
from .terminal import printable, progress_bars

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


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def documents(path: str) -> list[tuple[int, object]]:
    """Each document of a file with its first line. Errors name the file."""
    try:
        found = _parsed(_text(path), path)
        for line, value in found:
            # kubectl sorts keys, so `kind: List` follows the items; and YAML that stops early is still YAML.
            if isinstance(value, dict) and value.keys() == {"apiVersion", "items"}:
                raise InputError(f"line {line}: this list never reaches its `kind`; was the dump cut off?")
        return found
    except InputError as error:
        raise InputError(f"{display_name(path)}: {error}") from None


def write_file(path: str, data: bytes) -> None:
    try:
        Path(path).write_bytes(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _text(path: str) -> str:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(data) > limits.MAX_FILE_BYTES:
        raise InputError(f"is larger than {limits.MAX_FILE_BYTES // 2**20} MiB")
    most = limits.MAX_FILE_ENTRIES
    if len(data) > most and max(data.count(b"\n"), data.count(b",")) > most:
        raise InputError(f"has more than {most:,} lines or commas")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: not UTF-8 or UTF-16 text; is it a binary file?") from None


def _parsed(text: str, path: str) -> list[tuple[int, object]]:
    if _TABLE.match(text):
        raise InputError("this is kubectl's output for people; run `kubectl get` with -o yaml or -o json")
    if _REFUSAL.match(text):
        raise InputError("this is an error message from kubectl, not its output")
    if _JSON_START.match(text):
        return list(_json_values(text))
    try:
        if len(text) < _WORTH_A_BAR:
            return list(yaml_documents(text))
        data: Any = text.encode()
        with progress_bars() as bars:
            task = bars.add_task(printable(f"Reading {display_name(path)}").replace("[", r"\["))
            return list(yaml_documents(bars.wrap_file(io.BytesIO(data), len(data), task_id=task)))
    except InputError as error:
        hints = [
            hint for sign, hint in _HINTS.items() if "not valid YAML" in str(error) and re.search(sign, text)
        ]
        raise InputError("; ".join([str(error), *hints])) from None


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
            raise InputError(f"line {error.lineno}: not valid JSON: {cause}") from None
        except RecursionError:
            raise InputError(f"line {line}: {limits.TOO_DEEP}") from None
        except ValueError:
            raise InputError(f"line {line}: holds a number with thousands of digits") from None
        yield line, value
