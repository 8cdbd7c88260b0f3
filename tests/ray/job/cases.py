"""RayJobs with their clusters, and the replies that Ray gives about them."""

from tests import builders as b

JOBS = "http://j-c-head-svc.ml.svc.cluster.local:8265/api/jobs/"
UNKNOWN_JOB = 404, "Job j-id does not exist"
SELECTED = {"clusterSelector": {"ray.io/cluster": "j-c"}}
END = "kuberay-core/end"


def says(status, **more):
    return 200, {"status": status, **more}


def on_own_cluster(state, *, head=None, **spec):
    """The job, its cluster, the cluster's Service and its head."""
    job = b.ray_job(state, **spec)
    return [job, *b.with_head(b.job_cluster(job), **(head or {}))]


def on_selected_cluster(state, *, cluster=None, **spec):
    job = b.ray_job(state, **SELECTED, **spec)
    del job["spec"]["rayClusterSpec"]
    return [job, *b.with_head(b.ray_cluster(name="j-c", status=b.ready_status(), **(cluster or {})))]


def status_in(api):
    return api.objects[0]["status"]


def verdict_in(api):
    return status_in(api)["jobDeploymentStatus"], status_in(api).get("reason")


def passes(api, *times):
    """One controller's passes at these times. Returns every request, as `METHOD url`."""
    memory, sent = None, []
    for time in times:
        memory = api.run(time, memory=memory).memory
        sent += [f"{request.method} {request.url}" for request in api.requests]
    return sent
