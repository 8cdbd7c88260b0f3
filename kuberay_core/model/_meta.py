"""What all Kubernetes objects share: identity, ownership and conditions."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import attrs

from ._errors import Problem
from ._frozen import FrozenMap


class Ref(NamedTuple):
    """Names one object."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def pod_ref(namespace: str, name: str) -> Ref:
    """`Ref("Pod", namespace, name)` at half the cost, since it is made several times for each pod."""
    return tuple.__new__(Ref, ("Pod", namespace, name))


@attrs.frozen(kw_only=True)
class Meta:
    """An object's metadata. `owner_uid` is that of its controlling owner, or empty."""

    name: str
    namespace: str
    uid: str
    resource_version: str = ""
    generation: int = 1
    owner_uid: str = ""
    labels: FrozenMap[str, str] = FrozenMap()
    annotations: FrozenMap[str, str] = attrs.field(default=FrozenMap(), repr=False)
    finalizers: tuple[str, ...] = ()
    created: datetime | None = None
    deletion_timestamp: datetime | None = None


def _class_name(resource: object) -> str:
    return type(resource).__name__


@attrs.frozen(kw_only=True)
class Resource:
    """Any object but a Pod, which is kept flatter. A subclass's fields are the object's, such as `spec`."""

    meta: Meta
    kind: str = attrs.field(default=attrs.Factory(_class_name, takes_self=True), repr=False)  # as in a Ref
    misspellings: tuple[Problem, ...] = attrs.field(default=(), repr=False)

    @property
    def ref(self) -> Ref:
        return tuple.__new__(Ref, (self.kind, self.meta.namespace, self.meta.name))  # as in `pod_ref`

    @property
    def name(self) -> str:
        return self.meta.name

    @property
    def uid(self) -> str:
        return self.meta.uid

    @property
    def owner_uid(self) -> str:
        return self.meta.owner_uid

    @property
    def resource_version(self) -> str:
        return self.meta.resource_version

    @property
    def terminating(self) -> bool:
        return self.meta.deletion_timestamp is not None


@attrs.frozen(kw_only=True)
class Condition:
    type: str
    status: str
    reason: str = ""
    message: str = attrs.field(default="", metadata={"required": True})  # by the CRDs, even when empty
    last_transition_time: datetime | None = None
    observed_generation: int = 0


def find_condition(conditions: Iterable[Condition], type_: str) -> Condition | None:
    for condition in conditions:
        if condition.type == type_:
            return condition
    return None


def holds(conditions: Iterable[Condition], type_: str) -> bool:
    """Whether the condition of this type is `True`."""
    condition = find_condition(conditions, type_)
    return condition is not None and condition.status == "True"
