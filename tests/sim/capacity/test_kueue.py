from kuberay_core.sim import Queue
from kuberay_core.sim import events as e
from kuberay_core.testing.ray.manifests import bystander

from ..test_world import cluster, play, started, states
from .support import GPU, run, starts, submit


def queued(*jobs, **queue):
    return run(*jobs, queues=[Queue(name="q", quota={GPU: 16}, **queue)])


def job(at, name, workers=1, **fields):
    return submit(at, name, workers, queue="q", **fields)


def test_a_job_has_no_pod_until_its_pod_sets_fit():
    trace = queued(job(0, "a", 2), job(1, "b"))
    ended = trace.summary.jobs[0].ended
    assert (
        min(span.since for span in trace.spans if span.kind == "Pod" and span.name.startswith("b")) >= ended
    )
    assert starts(trace) == {"a": 15, "b": 130}


def test_a_small_job_overtakes_one_that_does_not_fit_unless_the_queue_is_strict():
    jobs = job(0, "a"), job(1, "large", 2), job(2, "small")
    assert list(starts(queued(*jobs))) == ["a", "small", "large"]
    assert list(starts(queued(*jobs, strict=True))) == ["a", "large", "small"]


def runs(trace):
    return [
        line.text.split()[-1].split("-")[0] for line in trace.lines if "starts the entrypoint" in line.text
    ]


def test_an_evicted_job_is_admitted_again_and_starts_afresh():
    trace = queued(job(0, "a", 2), (50, e.EvictWorkload(name="a")))
    assert (runs(trace), trace.summary.jobs[0].state) == (["a", "a"], "complete")


def test_a_queue_that_preempts_evicts_only_what_it_must():
    jobs = job(0, "old"), job(1, "new"), job(30, "urgent", priority=5)
    assert runs(queued(*jobs, preempts=True)) == ["old", "new", "urgent", "new"]
    assert runs(queued(*jobs)) == ["old", "new", "urgent"]


def test_a_job_over_the_whole_quota_is_told_so():
    (blocked,) = queued(job(0, "a", 3)).summary.blocked
    assert (blocked.never_fits, blocked.why) == (
        True,
        f"it asks for 24 of {GPU}, and the quota of queue q is 16",
    )


def test_a_pod_that_only_has_a_clusters_labels_takes_none_of_its_grant():
    manifest = cluster()
    manifest["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    stranger, group = bystander(), manifest["spec"]["workerGroupSpecs"][0]["groupName"]
    stranger["metadata"]["labels"] |= {"ray.io/cluster": manifest["metadata"]["name"], "ray.io/group": group}
    stranger["metadata"]["namespace"] = manifest["metadata"].get("namespace", "default")
    assert "gated" not in states(play(started(manifest, stranger, kueue_quota=100), 30))


def test_an_elastic_cluster_keeps_its_grant_while_its_growth_waits():
    manifest = cluster()
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    manifest["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    world = play(started(manifest, queues=[Queue(name="q", quota={"pods": 4})]), e.Scale(replicas=4), 30)
    assert states(world) == ["gated"] * 2 + ["ready"] * 3
    assert states(play(world, e.Scale(replicas=3), 30)) == ["ready"] * 4


def evicted(trace):
    return [line.text.split()[1].rstrip(":") for line in trace.lines if line.text.startswith("evicts")]


def test_a_victim_that_turns_out_not_to_be_needed_is_spared():
    """Of 16 GPUs, the 15 of `large` are enough for `urgent`, though `small` is taken first."""
    jobs = job(0, "large", gpus=15), job(1, "small", gpus=1), job(30, "urgent", gpus=15, priority=5)
    assert evicted(queued(*jobs, preempts=True)) == ["large"]


def test_the_victim_is_the_last_to_be_admitted_and_not_the_last_to_arrive():
    jobs = (
        job(0, "first", gpus=10, length=30),
        job(1, "early", length=900),
        job(2, "late", gpus=6, length=900),
    )
    assert evicted(queued(*jobs, job(200, "urgent", gpus=6, priority=5), preempts=True)) == ["early"]
