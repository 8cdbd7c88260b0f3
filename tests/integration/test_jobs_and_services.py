"""RayJobs and RayServices under the example controllers, against the real API server."""

from datetime import UTC, datetime, timedelta

from .api import Api, dig, holds
from .controllers import Controller
from .dashboard import Dashboard
from .node import Node
from .processes import until
from .resources import cluster_spec, resource, template


def test_a_failed_sidecar_fails_its_job_and_the_cluster_goes(
    api: Api, namespace: str, controller: Controller, node: Node, dashboard: Dashboard
) -> None:
    """The job fails with the real cause although its cluster never became ready."""
    spec = {
        "entrypoint": "true",
        "submissionMode": "SidecarMode",
        "shutdownAfterJobFinishes": True,
        "rayClusterSpec": cluster_spec(),
    }
    node.starts_pods = False
    with api.history("RayJob", namespace) as history:
        job = api.create(resource("RayJob", "sidecar", spec), namespace)
        (head,) = until(lambda: api.items("Pod", namespace), "the head", controller.check)
        node.run(head, exits={"ray-job-submitter": 7})
        until(
            lambda: not api.items("RayCluster", namespace) and not api.items("Pod", namespace),
            "the cluster and its head to go",
            controller.check,
            node.step,
        )
    status = dig(api.fresh(job), "status")
    assert (status["jobDeploymentStatus"], status["reason"]) == ("Failed", "SubmissionFailed")
    assert "exited with code 7" in status["message"]
    assert {dig(seen, "status.jobDeploymentStatus") for _, seen in history} == {
        None,
        "Initializing",
        "Failed",
    }


def test_a_service_upgrades_and_its_old_cluster_goes_after_the_delay(
    api: Api, namespace: str, controller: Controller, node: Node, dashboard: Dashboard
) -> None:
    """Traffic moves to the new cluster, and the old one's deadline outlasts a restart of the controller."""
    delay = timedelta(seconds=10)
    spec = {
        "rayClusterConfig": cluster_spec(1),
        "rayClusterDeletionDelaySeconds": delay.seconds,
        "serveConfigV2": "applications: [{name: hello, import_path: 'hello:app'}]",
    }
    chores = controller.check, node.step

    def selected() -> str:
        return str(dig(api.get("Service", namespace, "web-serve-svc"), "spec.selector")["ray.io/cluster"])

    def deadline(cluster: object) -> str:
        return dig(cluster, "metadata.annotations.kuberay-core/delete-after") or ""

    service = api.create(resource("RayService", "web", spec), namespace)
    until(lambda: holds(api.fresh(service), "Ready"), "the service to be ready", *chores)
    (old,) = api.items("RayCluster", namespace)
    assert selected() == old["metadata"]["name"]

    with api.history("RayCluster", namespace) as history:
        before_switch = datetime.now(UTC)
        head = {"template": template("rayproject/ray:next")}
        api.patch(service, {"spec": {"rayClusterConfig": {"headGroupSpec": head}}})
        promised = datetime.fromisoformat(until(lambda: deadline(api.fresh(old)), "a deadline", *chores))
        assert selected() != old["metadata"]["name"]
        controller.process.kill()
        controller.start()
        until(lambda: api.fresh(old) is None, "the old cluster to go", *chores)
        assert before_switch + delay <= promised <= datetime.now(UTC)

    assert len({deadline(seen) for _, seen in history} - {""}) == 1
    (new,) = api.items("RayCluster", namespace)
    upgraded = api.fresh(service)
    assert selected() == new["metadata"]["name"] == dig(upgraded, "status.activeServiceStatus.rayClusterName")
    assert holds(upgraded, "Ready")
    sent = dashboard.configs[f"{selected()}-head-svc.{namespace}.svc.cluster.local"]
    assert sent == {"applications": [{"name": "hello", "import_path": "hello:app"}]}


def test_suspending_and_cleaning_up_need_no_more_than_the_example_rbac(
    api: Api, namespace: str, controller: Controller, node: Node, dashboard: Dashboard
) -> None:
    """The deletes that a running resource never makes: a submitter Job, Services and the RayJob itself."""
    chores = controller.check, node.step
    dashboard.job_reply = "job-get-running"
    common = {"entrypoint": "true", "rayClusterSpec": cluster_spec()}
    rule = {"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}}
    serving = {"rayClusterConfig": cluster_spec(), "serveConfigV2": "applications: [{import_path: 'a:b'}]"}
    brief = {**common, "submissionMode": "HTTPMode", "deletionStrategy": {"deletionRules": [rule]}}
    service = api.create(resource("RayService", "web", serving), namespace)
    paused = api.create(resource("RayJob", "paused", {**common, "shutdownAfterJobFinishes": True}), namespace)
    finishing = api.create(resource("RayJob", "finishing", brief), namespace)

    def state() -> str:
        return str(dig(api.fresh(paused), "status.jobDeploymentStatus"))

    until(lambda: state() == "Running" and holds(api.fresh(service), "Ready"), "both to run", *chores)
    assert api.get("Job", namespace, "paused")
    api.patch(paused, {"spec": {"suspend": True}})
    api.patch(service, {"spec": {"suspend": True}})
    until(lambda: state() == "Suspended" and holds(api.fresh(service), "Suspended"), "both to stop", *chores)
    assert api.get("Job", namespace, "paused") is None
    assert api.get("Service", namespace, "web-serve-svc") is None
    dashboard.job_reply = "job-get-succeeded"
    until(lambda: api.fresh(finishing) is None, "the RayJob to delete itself", *chores)
