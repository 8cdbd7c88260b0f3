"""Shapes of input on which a scan inside a loop would show, and memory that should not stay."""

from kuberay_core import load, plan
from kuberay_core.wire import apply_event, apply_list, reconcile
from tests import builders as b

from ..rows import Row, tenfold
from ..timing import job, kept_bytes


def planning(objects):
    return job(plan, lambda: load(objects, now=b.NOW))


def whole_pass(objects, reply):
    """A pass, and then a plan with the memory that it left."""

    def run(snapshot):
        outcome = reconcile(snapshot, send=lambda _: reply)
        reconcile(snapshot, send=lambda _: reply, memory=outcome.memory)

    return job(run, lambda: load(objects, now=b.NOW))


def groups_with_terminating_pods(size):
    cluster = b.ray_cluster(*(b.group(f"g{n}", 1) for n in range(size)))
    return planning(
        [*b.with_head(cluster), *(b.worker(cluster, 0, group=f"g{n}", deleted=-5) for n in range(size))]
    )


def workers_to_delete(size):
    """Half of the named workers have already gone."""
    named = {"workersToDelete": [f"c-g-{index}" for index in range(-size, size)]}
    cluster = b.ray_cluster(b.group(replicas=size, scaleStrategy=named), enableInTreeAutoscaling=True)
    return whole_pass([*b.with_head(cluster), *(b.worker(cluster, n) for n in range(2 * size))], (200, {}))


def broken_replicas(size):
    cluster = b.ray_cluster(b.group(replicas=size, numOfHosts=2))
    hosts = [(0, "Running"), (1, "Failed")]
    pods = [
        b.worker(cluster, index, host=host, phase=phase) for index in range(size) for host, phase in hosts
    ]
    return planning([*b.with_head(cluster), *pods])


def runtime_environments(size):
    """Planned again and again, which is when a cache that is too small would show."""
    packages = "".join(f"- package-{n}\n" for n in range(100))
    texts = [f"pip:\n{packages}- own-{n}" for n in range(size)]
    jobs = [b.ray_job(name=f"j{n}", runtimeEnvYAML=text) for n, text in enumerate(texts)]
    return job(lambda snapshot: [plan(snapshot) for _ in range(5)], lambda: load(jobs, now=b.NOW))


def clusters_with_unreadable_pods(size):
    objects = []
    for cluster in (b.ray_cluster(name=f"c{n}") for n in range(size)):
        pod = b.worker(cluster, 0)
        pod["metadata"]["deletionTimestamp"] = 5
        objects += [*b.with_head(cluster), pod]
    return planning(objects)


def jobs_on_one_cluster(size):
    cluster = b.ray_cluster(b.group(replicas=size), status=b.ready_status())
    selecting = {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "c"}}
    jobs = [
        b.ray_job(
            "Running", name=f"j{n}", status={"rayClusterName": "c"}, submissionMode="HTTPMode", **selecting
        )
        for n in range(size)
    ]
    pods = [b.worker(cluster, index) for index in range(size)]
    return whole_pass([*b.with_head(cluster), *pods, *jobs], (200, {"status": "RUNNING"}))


def services(size):
    objects = []
    for service in (b.ray_service(f"s{n}-a", name=f"s{n}") for n in range(size)):
        name = f"{service['metadata']['name']}-a"
        objects += [service, *b.with_head(b.service_cluster(service, name)), b.endpoints(service)]
        objects += b.stable_services(service, name)
    return whole_pass(objects, (200, {"applications": {"app": {"status": "RUNNING"}}}))


def refused_deletes(size):
    cluster = b.ray_cluster(b.group(replicas=0))
    pods = [b.worker(cluster, index) for index in range(size)]
    return whole_pass([*b.with_head(cluster), *pods], (403, {"message": "no"}))


def expected_groups(size):
    return whole_pass(b.with_head(b.ray_cluster(*(b.group(f"g{n}", 1) for n in range(size)))), (201, {}))


def quoted_secrets(size):
    env = [{"name": f"V{n}", "value": f"secret&{n:06}"} for n in range(size)]
    cluster = b.ray_cluster(headGroupSpec={"template": b.template(env=env)})
    refusal = 422, {"message": " ".join(entry["value"] for entry in env).replace("&", r"\u0026")}
    return job(
        lambda snapshot: reconcile(
            snapshot, send=lambda r: refusal if r.url.endswith("/pods") else (201, {})
        ),
        lambda: load([cluster], now=b.NOW),
    )


def watched(objects):
    def run(cache):
        for obj in objects:
            cache, _ = apply_event(cache, "ADDED", obj)

    return job(run, lambda: load([], now=b.NOW))


def cluster_filled_by_events(size):
    cluster = b.ray_cluster(b.group(replicas=size))
    return watched([cluster, *(b.worker(cluster, index) for index in range(size))])


def namespace_filled_by_events(size):
    return watched([obj for n in range(size) for obj in b.with_head(b.ray_cluster(name=f"c{n}"))])


def listed_again(size):
    cluster = b.ray_cluster(b.group(replicas=size))
    old, new = ([b.worker(cluster, index + shift) for index in range(size)] for shift in (0, size // 2))
    return job(lambda cache: apply_list(cache, "Pod", new), lambda: load([cluster, *old], now=b.NOW))


def edited_and_deleted(edits):
    cache = load([], now=b.NOW)
    for number in range(edits):
        template = b.template(env=[{"name": "A", "value": f"{number:5000}"}])
        cache, _ = apply_event(
            cache, "MODIFIED", cluster := b.ray_cluster(headGroupSpec={"template": template})
        )
        plan(cache)
    return apply_event(cache, "DELETED", cluster)


def kept_after_edits():
    edited_and_deleted(1)
    yield kept_bytes(lambda: edited_and_deleted(256)), 1024


ROWS = [
    tenfold("groups with terminating pods", groups_with_terminating_pods, 200),
    tenfold("`workersToDelete`", workers_to_delete, 250),
    tenfold("broken multi-host replicas", broken_replicas, 100),
    tenfold("distinct `runtimeEnvYAML`s", runtime_environments, 30),
    tenfold("clusters with unreadable pods", clusters_with_unreadable_pods, 100),
    tenfold("running jobs and pods on one cluster", jobs_on_one_cluster, 50),
    tenfold("RayServices in one namespace", services, 15),
    tenfold("refused deletes", refused_deletes, 100),
    tenfold("groups with expected pods", expected_groups, 40),
    tenfold("secrets, and the refusal that quotes them", quoted_secrets, 300),
    tenfold("pods of a cluster that watch events fill", cluster_filled_by_events, 300),
    tenfold("clusters of a namespace that watch events fill", namespace_filled_by_events, 50),
    tenfold("pods that are listed again", listed_again, 200),
    Row("KiB kept after 256 edits of a 5 KB cluster, and its deletion", kept_after_edits, 256, in_bytes=True),
]
