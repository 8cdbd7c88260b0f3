"""What Ray refuses or ignores in the runtime environment of a job or a Serve application."""

from collections.abc import Iterator

from ..._codec.spelling import suggestion
from .._loose import at, bare_name, mapping

# A plugin may add any other key.
_COMMON = ["env_vars", "working_dir", "py_modules"]


def runtime_env_faults(env: object) -> Iterator[tuple[str, str]]:
    """Each with its remedy, and never with a value."""
    for key in mapping(env):
        if key not in _COMMON and (meant := suggestion(key, _COMMON)):
            yield f"has {key}, which Ray ignores", f"did you mean {meant}?"
    if not isinstance(at(env, "env_vars"), dict | None):
        yield "has env_vars that are not a mapping, which Ray refuses", "write each as NAME: value"
    for name, value in mapping(env, "env_vars").items():
        if not isinstance(value, str):
            message = f"has env_vars.{bare_name(name)}, whose value Ray refuses since it is not text"
            yield message, "write it as NAME: 'value'"
