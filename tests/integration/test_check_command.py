"""`kuberay-core check --command`, on controllers that are right and on ones with a planted bug."""

import os
import re
import shlex
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
import yaml

from kuberay_core import Kind
from kuberay_core.live import Declaration, NotStarted, check_command
from kuberay_core.live._check.histories import REST
from kuberay_core.testing import CheckFailed
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource, serve_config, template

from . import isolation
from .control_plane import EXAMPLES, documents
from .processes import until

SMALL = Path(__file__).with_name("small_controller.py")
STUCK, INDICES = HEADLINES = "stuck-pod-never-freezes-scaling", "indices-never-reused"
HERDS = Declaration(Kind("example.com/v1", "Herd", "herds"), replicas="spec.size", index="example.com/index")
SUBJECTS = {
    "RayCluster": {},
    "Herd": {"operator": HERDS, "manifests": [yaml.safe_load((EXAMPLES / "herd.yaml").read_text())]},
}
ROOTS = {
    "RayCluster": None,
    "RayJob": [
        resource(
            "RayJob",
            {"entrypoint": "true", "shutdownAfterJobFinishes": True, "rayClusterSpec": plain_cluster_spec(1)},
        )
    ],
    "RayService": [
        resource("RayService", {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)})
    ],
}


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    isolation.require()
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES.parents[1]))
    before = set(psutil.pids())  # of this process namespace, which holds only the tests
    yield
    until(lambda: set(psutil.pids()) <= before and not list(folder.iterdir()), "all to be gone", timeout=15)


def cli(command, *arguments):
    words = [sys.executable, "-m", "kuberay_core", "check", "--command", command, *arguments]
    return subprocess.Popen(words, cwd=EXAMPLES, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def steps_of(story):
    return re.findall(r"(?m)^  \d+\. At \w+, (.*)\.$", story)


def test_a_reused_index_is_told_as_a_short_story():
    command = shlex.join([sys.executable, str(SMALL), "Herd", "reused-index"])
    check = cli(command, "--operator", "herd:herds", "--invariant", INDICES, "herd.yaml")
    story, progress = check.communicate()
    assert check.returncode == 1, progress
    assert story.startswith(f"Broken: {INDICES}\n")
    assert re.search(r"is created with index \d, which terminating pod \S+ still holds", story)
    assert 1 <= len(steps_of(story)) <= 2
    assert "stand-ins" in progress
    assert "Batch 1 of 3" in progress


def test_a_small_controller_passes_the_shortest_histories(monkeypatch):
    """It tells a cluster from a deleted one by UID, and so does not wait for that one's head."""

    def shortest(histories):
        return [[history for history in histories if all(at <= REST for at, _ in history.events)]]

    monkeypatch.setattr("kuberay_core.live._check.run.in_batches", shortest)
    invariants = [*HEADLINES, "no-pod-too-many"]
    summary = check_command([sys.executable, SMALL, "RayCluster"], invariants=invariants, on_progress=print)
    assert all(summary.applied[name] for name in invariants)


@pytest.mark.slow
def test_a_command_that_exits_is_no_wedge():
    check = cli("echo first; echo 'cannot go on' >&2; exit 3")
    story, errors = check.communicate()
    assert (check.returncode, story) == (2, "")
    assert errors.endswith(
        "Error: the command exited with code 3. Its last output:\n  first\n  cannot go on\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_whatever_ends_the_check_ends_all_that_it_started(number, tmp_path):
    check = cli(f"setsid sleep 600 & touch {tmp_path}/started; sleep 600")
    until((tmp_path / "started").exists, "the command to start")
    check.send_signal(number)
    errors = check.communicate()[1]
    assert check.returncode == (-number if number == signal.SIGKILL else 128 + number)
    assert "Traceback" not in errors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-program"], "the command does not start: no-such-program: No such file"),
        ("echo waiting; sleep 600", r"(?s)the command did not connect in \d+ s.*KUBECONFIG.*waiting"),
    ],
)
def test_a_command_that_does_not_start_or_connect_is_no_wedge(command, message):
    with pytest.raises(NotStarted, match=message):
        check_command(command, patience=timedelta(seconds=5))


@pytest.mark.slow
def test_the_command_cannot_find_the_cluster_that_the_check_runs_in(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBECONFIG", "/the/users/own")
    monkeypatch.setenv("INHERITED", "kept")
    with pytest.raises(NotStarted, match=r"\[\] kept \S+/kuberay-core-\w+/controller.kubeconfig"):
        check_command('echo "[$KUBERNETES_SERVICE_HOST] $INHERITED $KUBECONFIG"')


@pytest.mark.slow
def test_a_controller_of_another_kind_is_told_which_crd_it_lacks():
    with pytest.raises(NotStarted, match=r"It asked for /apis/example.com/v1/herds, which no CRD serves"):
        check_command([sys.executable, SMALL, "Herd"])


@pytest.mark.slow
def test_a_controller_that_writes_nothing_does_not_pass():
    idle = "from kubernetes import client, config; config.load_kube_config(); client.VersionApi().get_code()"
    with pytest.raises(CheckFailed, match="Broken: something-is-planned"):
        check_command([sys.executable, "-c", f"{idle}; import time; time.sleep(600)"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ROOTS)
@pytest.mark.parametrize("example", ["controller.py", "async_controller.py"])
def test_the_examples_pass(example, kind, shared, monkeypatch):
    monkeypatch.setenv("KUBERNETES_PROXY", str(kind != "RayCluster").lower())
    crds = [crd for path in (shared / "kuberay" / "crds").iterdir() for crd in documents(path)]
    summary = check_command(
        [sys.executable, EXAMPLES / example], manifests=ROOTS[kind], crds=crds, on_progress=print
    )
    own = {
        "RayCluster": STUCK,
        "RayJob": "no-object-deleted-unasked",
        "RayService": "no-cluster-deleted-early",
    }
    assert all(summary.applied[name] for name in (own[kind], INDICES, "every-wait-ends"))


@pytest.mark.slow
def test_the_operator_passes_random_histories_too():
    flags = "--enable-leader-election=false --metrics-addr=0 --health-probe-bind-address=127.0.0.1:8082"
    command = [sys.executable, "-m", "kuberay_core", "run", *flags.split()]
    assert check_command(command, histories=9, on_progress=print).histories > 30


@pytest.mark.slow
@pytest.mark.parametrize("run", range(int(os.environ.get("RUNS_IN_A_ROW", 1))))
@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_small_controller_passes_the_headline_invariants(kind, run):
    summary = check_command(
        [sys.executable, SMALL, kind], invariants=HEADLINES, **SUBJECTS[kind], on_progress=print
    )
    assert all(summary.applied[name] for name in HEADLINES)


@pytest.mark.slow
@pytest.mark.parametrize("kind", SUBJECTS)
@pytest.mark.parametrize(
    ("bug", "invariant", "cause"),
    [
        ("reused-index", INDICES, "evicted|fails|lost|scaled"),
        ("frozen-scaling", STUCK, "finalizer|lost"),
        ("no-expectations", INDICES, "cache lags"),
    ],
)
def test_a_planted_bug_is_caught(kind, bug, invariant, cause):
    with pytest.raises(CheckFailed) as caught:
        check_command(
            [sys.executable, SMALL, kind, bug],
            invariants=HEADLINES,
            patience=timedelta(seconds=30),
            **SUBJECTS[kind],
            on_progress=print,
        )
    print(story := caught.value.failure.story)
    assert caught.value.failure.invariant == invariant
    assert re.search(cause, " ".join(steps_of(story)))
    assert len(steps_of(story)) <= 3


@pytest.mark.slow
def test_a_lagging_cache_shows_as_too_many_pods_of_a_declared_kind():
    command = [sys.executable, SMALL, "Herd", "no-expectations"]
    with pytest.raises(CheckFailed, match=r"(?s)Broken: no-pod-too-many.*cache lags.*is given \d+ replicas"):
        check_command(command, invariants=["no-pod-too-many"], **SUBJECTS["Herd"])


STATEFUL_SETS = {
    "command": "kube-controller-manager --kubeconfig=$KUBECONFIG --controllers=statefulset-controller "
    "--leader-elect=false --bind-address=127.0.0.1",  # each restart needs its fixed port again
    "operator": Declaration(
        Kind("apps/v1", "StatefulSet", "statefulsets"), index="apps.kubernetes.io/pod-index"
    ),
    "manifests": [
        {
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"name": "web"},
            "spec": {
                "selector": {"matchLabels": {"app": "web"}},
                "template": {"metadata": {"labels": {"app": "web"}}, **template()},
            },
        }
    ],
}


@pytest.mark.slow
def test_a_go_controller_goes_through_every_fault():
    """Kubernetes' own StatefulSet controller, which speaks protobuf through client-go."""
    assert check_command(**STATEFUL_SETS, invariants=[INDICES], on_progress=print).applied[INDICES]


@pytest.mark.slow
def test_a_go_controller_is_caught_waiting_for_a_stuck_pod():
    """A StatefulSet does so by design."""
    with pytest.raises(CheckFailed, match=f"Broken: {STUCK}"):
        check_command(**STATEFUL_SETS, patience=timedelta(seconds=20), on_progress=print)
