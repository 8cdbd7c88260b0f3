"""Manifests with one mistake each, made without knowing any rule."""

import copy
from pathlib import Path

import yaml

EVERYTHING = yaml.safe_load(Path(__file__).with_name("everything.yaml").read_text(encoding="utf-8"))
_OTHERS = {
    str: ["", "Not A_Name!", "${VALUE}", "x" * 300, "../up", "/root", "other", "ray", "1.5", "9Ti", 7, True],
    int: [0, -1, 2, 777, 70_000, 2**31, 0.5, "1"],
    bool: [True, False, "true"],
    list: [[], {}, "text", [None]],
    dict: [{}, [], "text"],
}


def _places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key), child
        yield from _places(child, (*path, key))


def _changed(manifest, path, change):
    manifest = holder = copy.deepcopy(manifest)
    for key in path[:-1]:
        holder = holder[key]
    change(holder, path[-1])
    return manifest


def _changes(key, value):
    yield "is removed", lambda holder, key: holder.pop(key)
    for other in _OTHERS[type(value)]:
        yield f"is {other!r:.20}", lambda holder, key, other=other: holder.__setitem__(key, other)
    if isinstance(key, int):
        yield "is repeated", lambda holder, key: holder.append(holder[key])
    else:
        for end in ("z", " z"):
            yield f"gains {end!r}", lambda holder, key, end=end: holder.update({key + end: holder.pop(key)})


def breakages(manifest=EVERYTHING):
    """Each as words, and a function that makes it."""
    return [
        (f"{'.'.join(map(str, path))} {words}", lambda p=path, c=change: _changed(manifest, p, c))
        for path, value in _places(manifest)
        if path[0] in ("metadata", "spec")
        for words, change in _changes(path[-1], value)
    ]
