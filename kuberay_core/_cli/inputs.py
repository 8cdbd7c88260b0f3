"""The Kubernetes objects in a command's files, each with where it stands."""

from collections.abc import Sequence
from typing import NamedTuple

from .._codec.fields import Fields
from .._codec.yaml_text import Aliased
from ..explain._streams import has_kind, members
from ..model import InputError, Report
from .files import File, blaming, display_name, files_in, read_file
from .garbage import lasting


class Found(NamedTuple):
    fields: Fields
    file: str
    line: int  # where its document starts
    path: str  # within that document, as in items[3]


def with_file(report: Report, source: Found) -> str:
    """A finding as text. One about a field says which file the field is in."""
    return f"{source.file}: {report}" if report.path else str(report)


def read_objects(paths: Sequence[str]) -> list[Found]:
    """Every object, or an error that names the first file which cannot be read."""
    found: list[Found] = []
    aliased, empty = Aliased(), True
    with lasting():
        for path in files_in(paths):
            with blaming(path):
                file = read_file(path, aliased)
                found += objects_in(file, only_objects=path in paths)
            empty &= not file.documents
    if empty:
        raise InputError(f"{', '.join(map(display_name, paths))}: is empty, so it holds no Ray resource")
    return found


def objects_in(file: File, *, only_objects: bool) -> list[Found]:
    """Unless `only_objects`, what has no `kind` is passed over, as a chart's values in a directory are."""
    documents = [(n, v) for n, v in file.documents if has_kind(v) or (only_objects and not _is_helms_log(v))]
    return [Found(fields, file.name, line, path) for line, path, fields in members(documents)]


def _is_helms_log(document: object) -> bool:
    """`helm template` may start its output by saying which chart it has pulled."""
    return isinstance(document, dict) and document.keys() == {"Pulled", "Digest"}
