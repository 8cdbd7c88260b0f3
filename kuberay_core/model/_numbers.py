"""The narrow numbers of Kubernetes' schemas. A plain `int` is read as 64 bits."""

from typing import Annotated, TypeAlias

INT32_MAX = 2**31 - 1

Int32: TypeAlias = Annotated[int, "32 bits"]
Float32: TypeAlias = Annotated[float, "32 bits"]
