"""What `check --command` refuses before any server runs. tests/integration has the rest."""

import tempfile
from datetime import timedelta

import pytest
import yaml

from kuberay_core import KUBERAY, InputError, Kind, plan, pod_sets
from kuberay_core.live import Declaration, check_command
from kuberay_core.live._check import crds, histories, sources
from kuberay_core.live._check.run import _chosen
from kuberay_core.sim import events
from kuberay_core.testing._subject import Subject
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource, serve_config

SUBJECT = Subject.of(plan, pod_sets, KUBERAY, (), (), None)
CLUSTER = resource("RayCluster", plain_cluster_spec(1))
HERD = Kind("example.com/v1", "Herd", "herds")


@pytest.fixture(autouse=True)
def _no_servers(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert not list(folder.iterdir())


def fake_servers(folder, monkeypatch, *names):
    for name in names:
        (folder / name).write_text(f"#!/bin/sh\necho {name} will not run\nexit 7\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(folder))


def test_a_missing_server_is_named_with_how_to_get_it(cli, tmp_path, monkeypatch):
    fake_servers(tmp_path, monkeypatch, "etcd")
    result = cli("check", "--command", "true")
    assert result.exit_code == 2
    assert "cannot find kube-apiserver in KUBEBUILDER_ASSETS or on PATH" in result.stderr
    assert "\n  micromamba install -c conda-forge" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "--crds: "), ("kind: ConfigMap\napiVersion: v1\n", "lack rayclusters.ray.io")],
)
def test_missing_crds_are_named_with_how_to_get_them(cli, tmp_path, monkeypatch, text, message):
    fake_servers(tmp_path, monkeypatch, "etcd", "kube-apiserver")
    if text:
        (tmp_path / "crds.yaml").write_text(text)
    result = cli("check", "--command", "true", "--crds", tmp_path / "crds.yaml")
    assert result.exit_code == 2
    assert message in result.stderr
    assert "helm show crds" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--command", " "], "command: is empty"),
        (["--command", "true", "--invariant", "indices-never-reuse"], "did you mean indices-never-reused?"),
        (["--command", "true", "--invariant", "nothing-is-late"], "needs a simulated clock"),
        (["--command", "true", "--operator", "os:sep"], "neither an Operator nor"),
        (["--command", "true", "--planner", "os:sep"], "not for --command"),
        (["--crds", "."], "need --command"),
    ],
)
def test_bad_arguments_are_refused(cli, arguments, message):
    result = cli("check", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"manifests": [{"apiVersion": "example.com/v1", "kind": "Herd"}]}, "is --operator missing"),
        ({"operator": Declaration(HERD, index="i")}, "give a manifest of one"),
        ({"patience": timedelta(0)}, "patience: must be positive"),
        ({"invariants": []}, "there must be some invariant"),
    ],
)
def test_what_cannot_be_checked_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        check_command("true", **arguments)


def test_our_own_choices_are_judged_only_when_named():
    by_default = [invariant.name for invariant in _chosen(SUBJECT, None)]
    assert by_default[:2] == ["stuck-pod-never-freezes-scaling", "indices-never-reused"]
    assert not {"status-tells-the-truth", "retries-slow-down", "no-second-delete"} & {*by_default}
    assert "earlier-head-goes-first" not in by_default
    assert [invariant.name for invariant in _chosen(SUBJECT, ["no-second-delete"])] == ["no-second-delete"]


def test_a_dump_starts_afresh():
    metadata = {"name": "demo", "namespace": "ml", "uid": "1", "resourceVersion": "2"}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "ownerReferences": [{"uid": "1"}]}}
    (source,) = sources.sources(
        SUBJECT, [{**CLUSTER, "metadata": metadata, "status": {"state": "ready"}}, pod]
    )
    assert source.given == (CLUSTER,)


def test_a_crd_that_was_read_from_a_cluster_starts_afresh():
    clean = crds.stand_in(KUBERAY.kinds["RayCluster"])
    stored = {**clean, "metadata": {**clean["metadata"], "resourceVersion": "2", "uid": "1"}, "status": {}}
    assert crds.given_definitions([stored], KUBERAY, ["RayCluster"]) == [clean]


def test_the_histories_of_a_batch_share_their_lags_and_restarts():
    every = sources.every_history(sources.sources(SUBJECT, None), 12, 0, long_refusal=False)
    wide = (events.LagCache, events.RestartController)
    batches = list(histories.in_batches(every))
    assert len(batches) == 3
    for batch in batches:
        assert len({tuple(e for e in scenario.events if isinstance(e[1], wide)) for scenario in batch}) == 1


def test_a_delay_that_a_spec_asks_for_is_allowed_for():
    spec = {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)}
    service = resource("RayService", {**spec, "rayClusterDeletionDelaySeconds": 200})
    every = sources.every_history(sources.sources(SUBJECT, [service]), 0, 0, long_refusal=False)
    upgrade = next(s for s in every if any(isinstance(event, events.SetImage) for _, event in s.events))
    assert 200 <= sources.rehearsed(upgrade, SUBJECT) < 220


def test_a_stand_in_has_the_real_defaults_of_worker_groups_and_jobs(shared):
    def defaults(schema, path=()):
        found = {path: schema["default"]} if "default" in schema else {}
        for key, part in [
            *schema.get("properties", {}).items(),
            *([("*", schema["items"])] if "items" in schema else []),
        ]:
            found |= defaults(part, (*path, key))
        return found

    ours = defaults(
        crds.stand_in(KUBERAY.kinds["RayJob"])["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    )
    text = (shared / "kuberay" / "crds" / "ray.io_rayjobs.yaml").read_text()
    version = yaml.load(text.partition("\n  - deprecated: true")[0], yaml.CSafeLoader)["spec"]["versions"][0]
    real = defaults(version["schema"]["openAPIV3Schema"])
    assert ours.items() <= real.items()
    assert {path for path in real if path[-3:-1] == ("workerGroupSpecs", "*")} <= ours.keys()
