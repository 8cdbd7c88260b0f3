"""A RayService that serves, on a server that stores what it is sent."""

from tests import builders as b
from tests.ray.network.server import Server

ACTIVE = "RayCluster", "s-a"


def taken_over(*groups, cluster=None, config=None, **spec):
    """Before our first pass. `cluster` is a patch of its cluster, and `config` more of `rayClusterConfig`."""
    service = b.ray_service("s-a", rayClusterConfig=b.cluster_spec(*groups, **(config or {})), **spec)
    owned = b.with_head(b.service_cluster(service, "s-a"))
    return Server(service, *owned).patch(*ACTIVE, cluster or {})


def serving(*groups, **options):
    return taken_over(*groups, **options).run()


def pending(server):
    return server.get("RayService", "s")["status"].get("pendingServiceStatus", {}).get("rayClusterName", "")


def codes(server):
    return {report.code for report in server.reports}


def start_pending(server):
    """Its head comes up. Returns its name."""
    name = pending(server)
    server.patch("RayCluster", name, {"status": b.ready_status()})
    server.add(*b.with_head(server.get("RayCluster", name)))
    return name
