"""What the library raises. A bad object found in a cluster is not raised: the plan reports it."""

from typing import Literal, Self

import attrs

Level = Literal["info", "warning", "invalid", "unsupported"]


class InputError(ValueError):
    """The caller handed over something that is not a Kubernetes object, a clock or a file of ours."""


@attrs.frozen
class Problem:
    """A finding about an object, with the path of the field that it concerns. A `Report` names the object."""

    path: str
    message: str
    code: str = attrs.field(default="", kw_only=True)
    level: Level = attrs.field(default="invalid", kw_only=True)
    remedy: str = attrs.field(default="", kw_only=True)

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message

    def under(self, prefix: str) -> Self:
        return attrs.evolve(self, path=f"{prefix}.{self.path}" if self.path else prefix)
