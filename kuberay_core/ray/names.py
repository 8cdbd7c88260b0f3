"""Names of objects and addresses."""

from ..model import RayCluster, RayService, Resource, Settings


def short(name: str) -> str:
    """The last 50 characters, starting with a letter."""
    tail = name[-50:]
    return tail if tail[:1].isalpha() else "r" + tail[1:]


def label_sized(name: str) -> str:
    """The last 63 characters, starting with a letter or digit."""
    tail = name[-63:]
    return tail if tail[:1].isalnum() else "r" + tail[1:]


def head_pod_stem(cluster: str) -> str:
    return f"{cluster[:50].lower()}-head"


def worker_pod_prefix(cluster: str, group: str) -> str:
    return f"{cluster}-{group}"[:50].lower() + "-worker-"


def fixed_head_name(cluster: RayCluster, settings: Settings) -> str:
    """The name that every head pod of this cluster gets, or empty if each gets its own."""
    if settings.deterministic_head_name:
        return head_pod_stem(cluster.name)
    return cluster.spec.head_group_spec.template.metadata.name


def head_service(cluster: RayCluster) -> str:
    custom = cluster.spec.head_group_spec.head_service
    return (custom and custom.metadata.name) or f"{cluster.name}-head-svc"


def head_host(cluster: RayCluster, settings: Settings) -> str:
    return (
        f"{head_service(cluster)}.{cluster.meta.namespace}.svc.{settings.cluster_domain or 'cluster.local'}"
    )


def stable_head_service(owner: Resource) -> str:
    """The head Service of a RayJob or RayService, which outlasts its clusters."""
    return f"{owner.name}-head-svc"


def serve_service(service: RayService) -> str:
    custom = service.spec.serve_service
    return (custom and custom.metadata.name) or f"{service.name}-serve-svc"


def own(root: Resource) -> list[str]:
    """For a `Reads` of what is named or labelled after the root."""
    return [root.name]


def generated_for(cluster: RayCluster) -> list[str]:
    """The name of the cluster's Secret and RBAC objects."""
    return [short(cluster.name)]


def ingress(cluster: RayCluster) -> str:
    return short(f"{cluster.name}-head-ingress")


def cleanup_job(cluster: RayCluster) -> str:
    return label_sized(f"{cluster.name}-redis-cleanup")
