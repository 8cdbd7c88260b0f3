"""The other objects that planners look at."""

from datetime import datetime

import attrs

from ._errors import Problem
from ._frozen import Document
from ._meta import Condition, Meta, Ref, Resource
from ._quantity import ZERO, Quantity
from ._template import ServiceSpec


@attrs.frozen(kw_only=True)
class Object(Resource):
    """An object of a kind that has no class of its own."""

    document: Document = Document()  # all but its metadata

    @property
    def status(self) -> Document:
        return Document.of(self.document.thaw().get("status") or {})


@attrs.frozen(kw_only=True)
class Service(Resource):
    spec: ServiceSpec = ServiceSpec()


@attrs.frozen(kw_only=True)
class Job(Resource):
    conditions: tuple[Condition, ...] = ()


@attrs.frozen(kw_only=True)
class Secret(Resource):
    data: Document = Document()  # in base64; empty unless a controller or feature declares `kinds.SECRET`
    auth_token: str | None = attrs.field(default=None, repr=False)
    holds_certificate: bool = False  # with its key and its authority's certificate
    owners: Document = Document("[]")  # its owner references, if it holds a certificate


@attrs.frozen(kw_only=True)
class Claim(Resource):
    """A PersistentVolumeClaim."""

    size: Quantity = ZERO
    access_modes: tuple[str, ...] = ()
    storage_class: str = ""
    owners: Document = Document("[]")  # its owner references


@attrs.frozen(kw_only=True)
class CertificateStatus:
    conditions: tuple[Condition, ...] = ()
    not_after: datetime | None = None


@attrs.frozen(kw_only=True)
class Certificate(Resource):
    spec: Document = Document()
    status: CertificateStatus = CertificateStatus()


@attrs.frozen(kw_only=True)
class NetworkPolicy(Resource):
    spec: Document = Document()


@attrs.frozen(kw_only=True)
class Route(Resource):
    spec: Document = Document()


@attrs.frozen(kw_only=True)
class Ingress(Resource):
    spec: Document = Document()


@attrs.frozen(kw_only=True)
class EndpointSlice(Resource):
    ready_uids: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ServiceAccount(Resource):
    """Only whether it exists, and whose it is, matters."""


@attrs.frozen(kw_only=True)
class Role(Resource):
    rules: Document = Document("[]")


@attrs.frozen(kw_only=True)
class RoleBinding(Resource):
    subjects: Document = Document("[]")


@attrs.frozen(kw_only=True)
class Unreadable:
    """Holds the place of an object that could not be read, so that it is not taken for absent.

    An empty name or namespace in `ref` is one that could not be read either, and so may be any.
    """

    ref: Ref
    problems: tuple[Problem, ...]
    meta: Meta | None = None  # as much of it as could be read
    unknown: tuple[str, ...] = ()  # what of that could not be: "owner", "labels", or one label's key
