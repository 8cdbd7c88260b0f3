"""Pod and Service templates: the fields that are read, beside the whole document."""

import attrs

from ._frozen import FrozenMap
from ._numbers import Int32
from ._quantity import Quantity
from ._whole import Whole


@attrs.frozen(kw_only=True)
class EnvVar:
    name: str
    value: str = attrs.field(default="", repr=False)


@attrs.frozen(kw_only=True)
class Named:
    name: str


@attrs.frozen(kw_only=True)
class VolumeMount:
    name: str
    mount_path: str


@attrs.frozen(kw_only=True)
class ContainerPort:
    container_port: Int32
    name: str = ""


@attrs.frozen(kw_only=True)
class Resources:
    requests: FrozenMap[str, Quantity] = FrozenMap()
    limits: FrozenMap[str, Quantity] = FrozenMap()

    @property
    def effective(self) -> dict[str, Quantity]:
        """What is requested, once a missing request has taken its limit."""
        return {**self.limits, **self.requests}


@attrs.frozen(kw_only=True)
class Container:
    name: str
    image: str = ""
    command: tuple[str, ...] = attrs.field(default=(), repr=False)
    args: tuple[str, ...] = attrs.field(default=(), repr=False)
    env: tuple[EnvVar, ...] = ()
    ports: tuple[ContainerPort, ...] = ()
    resources: Resources = Resources()
    volume_mounts: tuple[VolumeMount, ...] = ()
    restart_policy: str = ""

    def env_value(self, name: str) -> str | None:
        return next((entry.value for entry in self.env if entry.name == name), None)

    def port(self, name: str, default: int) -> int:
        return next((port.container_port for port in self.ports if port.name == name), default)


@attrs.frozen(kw_only=True)
class PodSpec:
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    volumes: tuple[Named, ...] = ()
    restart_policy: str = ""
    service_account_name: str = ""
    overhead: FrozenMap[str, Quantity] = FrozenMap()
    resources: Resources = Resources()


@attrs.frozen(kw_only=True)
class TemplateMeta:
    name: str = ""
    labels: FrozenMap[str, str] = FrozenMap()
    annotations: FrozenMap[str, str] = attrs.field(default=FrozenMap(), repr=False)


@attrs.frozen(kw_only=True, eq=False)
class PodTemplate(Whole):
    metadata: TemplateMeta = TemplateMeta()
    spec: PodSpec = PodSpec()


@attrs.frozen(kw_only=True)
class ServicePort:
    port: Int32
    name: str = ""
    node_port: Int32 = 0
    target_port: int | str = 0
    protocol: str = ""
    app_protocol: str = ""


@attrs.frozen(kw_only=True)
class ServiceSpec:
    publish_not_ready_addresses: bool = False
    type: str = ""
    cluster_ip: str = attrs.field(default="", metadata={"json": "clusterIP"})
    selector: FrozenMap[str, str] = FrozenMap()
    ports: tuple[ServicePort, ...] = ()


@attrs.frozen(kw_only=True, eq=False)
class ServiceTemplate(Whole):
    metadata: TemplateMeta = TemplateMeta()
    spec: ServiceSpec = ServiceSpec()
