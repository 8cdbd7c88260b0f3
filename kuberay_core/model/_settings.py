"""Operator settings. KubeRay reads these from its environment; here they are a value."""

from collections.abc import Mapping
from datetime import timedelta

import attrs

from ._errors import InputError
from ._frozen import Document, FrozenMap, as_document, as_documents
from .ray.gates import every_gate

BATCH_SCHEDULERS = ("volcano", "yunikorn", "kai-scheduler", "scheduler-plugins")


def _frozen(values: Mapping[str, str]) -> FrozenMap[str, str]:
    return FrozenMap(values)


def _one_scheduler(settings: "Settings", _: object, name: str) -> None:
    if name not in ("", *BATCH_SCHEDULERS):
        raise InputError(f"batch_scheduler: {name} is not known; use one of {', '.join(BATCH_SCHEDULERS)}")
    if name and settings.feature_gates["KubernetesWAS"]:
        raise InputError("batch_scheduler: cannot be combined with the feature gate KubernetesWAS")


@attrs.frozen(kw_only=True, cache_hash=True)
class Settings:
    """The defaults are KubeRay's. docs/api.md maps each field to KubeRay's setting."""

    feature_gates: FrozenMap[str, bool] = attrs.field(default=every_gate({}), converter=every_gate)
    batch_scheduler: str = attrs.field(default="", validator=_one_scheduler)

    idle_requeue: timedelta | None = timedelta(seconds=300)
    job_poll: timedelta = timedelta(seconds=3)
    service_poll: timedelta = timedelta(seconds=2)
    stuck_threshold: timedelta = timedelta(minutes=2)
    max_creates_per_group: int = attrs.field(default=500, validator=attrs.validators.gt(0))

    random_pod_delete: bool = False
    redis_cleanup: bool = True
    deterministic_head_name: bool = False

    job_transition_grace: timedelta = timedelta(seconds=300)
    job_status_check_timeout: timedelta = timedelta(seconds=300)
    delete_job_after_finish: bool = False
    zero_downtime: bool = True

    kubernetes_proxy: bool = False  # calls to Ray go through the API server

    cluster_domain: str = "cluster.local"
    openshift: bool = False
    head_cluster_ip_service: bool = False
    login_shell: bool = False
    init_container_injection: bool = True
    probes_injection: bool = True
    head_sidecars: tuple[Document, ...] = attrs.field(default=(), converter=as_documents)
    worker_sidecars: tuple[Document, ...] = attrs.field(default=(), converter=as_documents)
    default_container_envs: tuple[Document, ...] = attrs.field(default=(), converter=as_documents)
    default_pod_labels: FrozenMap[str, str] = attrs.field(default=FrozenMap(), converter=_frozen)
    default_pod_annotations: FrozenMap[str, str] = attrs.field(
        default=FrozenMap(), converter=_frozen, repr=False
    )

    custom: Document = attrs.field(default=Document(), converter=as_document)  # see Draft.own_settings
