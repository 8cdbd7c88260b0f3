"""The other objects that planners look at."""

from typing import ClassVar

import attrs

from ._errors import Problem
from ._frozen import Document
from ._meta import Condition, Meta, Ref, Resource
from ._template import ServiceSpec


@attrs.frozen(kw_only=True)
class Service(Resource):
    kind: ClassVar[str] = "Service"

    spec: ServiceSpec = ServiceSpec()
    spec_fields: tuple[str, ...] = ()  # a merge patch must name each field that it drops


@attrs.frozen(kw_only=True)
class Job(Resource):
    kind: ClassVar[str] = "Job"

    conditions: tuple[Condition, ...] = ()


@attrs.frozen(kw_only=True)
class Secret(Resource):
    kind: ClassVar[str] = "Secret"

    auth_token: str | None = attrs.field(default=None, repr=False)


@attrs.frozen(kw_only=True)
class Ingress(Resource):
    kind: ClassVar[str] = "Ingress"

    spec: Document = Document()


@attrs.frozen(kw_only=True)
class EndpointSlice(Resource):
    kind: ClassVar[str] = "EndpointSlice"

    ready_uids: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ServiceAccount(Resource):
    kind: ClassVar[str] = "ServiceAccount"


@attrs.frozen(kw_only=True)
class Role(Resource):
    kind: ClassVar[str] = "Role"


@attrs.frozen(kw_only=True)
class RoleBinding(Resource):
    kind: ClassVar[str] = "RoleBinding"


@attrs.frozen(kw_only=True)
class RayCronJob(Resource):
    """Loaded only so that the plan can say that it is not supported."""

    kind: ClassVar[str] = "RayCronJob"


@attrs.frozen(kw_only=True)
class Unreadable:
    """Holds the place of an object that could not be read, so that it is not taken for absent.

    An empty name or namespace in `ref` is one that could not be read either, and so may be any.
    """

    ref: Ref
    problems: tuple[Problem, ...]
    meta: Meta | None = None
