"""What the library raises. A bad object found in a cluster is not raised: the plan reports it."""

import attrs


class InputError(ValueError):
    """The caller handed over something that is not a Kubernetes object, a clock or a file of ours."""


@attrs.frozen
class Problem:
    """One fault in an object, with the path of the field that has it."""

    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message

    def under(self, prefix: str) -> "Problem":
        return Problem(f"{prefix}.{self.path}" if self.path else prefix, self.message)
