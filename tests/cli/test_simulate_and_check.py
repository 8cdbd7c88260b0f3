import multiprocessing

import pytest

from .conftest import ROOT

BUNDLED = ["autoscaling-day", "deletion-delay", "gang-deadlock", "long-grace-period", "min-replicas"]
BUNDLED += ["sidecar-failure", "stuck-gpus", "stuck-terminating"]


def test_the_default_is_the_stuck_pod_and_the_list_names_all(cli):
    assert cli("simulate").output == cli("simulate", "stuck-terminating").output
    assert [line.split()[0] for line in cli("simulate", "--list").stdout.splitlines()] == BUNDLED
    assert "did you mean min-replicas?" in cli("simulate", "min-replica").stderr


def test_a_shown_scenario_runs_the_same_however_it_is_saved(cli):
    saved = cli("simulate", "sidecar-failure", "--show").stdout.replace("\n", "\r\n").encode("utf-16")
    assert cli("simulate", "-", given=saved).output == cli("simulate", "sidecar-failure").output


def test_manifests_alone_are_a_scenario_and_an_invalid_one_is_said_to_be(cli):
    manifest = cli("simulate", "--show").stdout.partition("---")[2]
    assert "3 ready pods" in cli("simulate", "-", given=manifest).stdout
    assert (
        "above maxReplicas"
        in cli(
            "simulate", "-", given=manifest.replace("replicas: 2", "minReplicas: 2\n      maxReplicas: 1")
        ).stderr
    )


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_a_plot_is_drawn_and_text_in_it_stays_text(cli, tmp_path, suffix, start):
    scenario = cli("simulate", "--show").stdout.replace("A worker's node", r"$\nosuch{$ <b> & node")
    assert cli("simulate", "-", "--plot", tmp_path / f"out.{suffix}", given=scenario).exit_code == 0
    assert (tmp_path / f"out.{suffix}").read_bytes().startswith(start)


@pytest.mark.parametrize("name", ["out.txt", "missing/out.png"])
def test_a_plot_that_cannot_be_written_exits_2(cli, tmp_path, name):
    assert cli("simulate", "--plot", tmp_path / name).exit_code == 2


def test_a_failure_exits_1_and_saves_a_scenario_that_replays(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    planner, saved = "tests.testing.broken:no_delete_timeout", tmp_path / "wedge.yaml"
    result = cli("check", "--planner", planner, "--save", saved)
    assert (result.exit_code, multiprocessing.active_children()) == (1, [])
    assert "stays at 2 of 3 replicas" in result.stdout
    assert "3 ready pods" in cli("simulate", saved, "--planner", planner).stdout
    assert "4 ready pods" in cli("simulate", saved).stdout


def test_a_planner_that_raises_in_the_simulator_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises(AssertionError):
        cli("simulate", "--planner", "tests.testing.broken:raises_on_a_terminating_pod")


@pytest.mark.parametrize(
    "name", ["plan", "no_such_module:plan", "kuberay_core:nothing", "kuberay_core:__all__"]
)
def test_a_planner_that_cannot_be_loaded_exits_2(cli, name):
    result = cli("check", "--planner", name)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)


def test_a_function_that_returns_bare_actions_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bare.py").write_text("from kuberay_core import plan\ndef acts(s): return plan(s).actions")
    assert "evolve(" in cli("simulate", "--planner", "bare:acts").stderr


def test_an_event_after_the_end_gets_a_warning(cli):
    scenario = cli("simulate", "--show").stdout.replace("until: 6m", "until: 4m")
    assert "ends at 4m, before group gpu is scaled to 2" in cli("simulate", "-", given=scenario).stderr


def test_simulate_takes_the_operators_settings_for_plain_manifests(cli):
    head = {"template": {"spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.55.0"}]}}}
    job = {"entrypoint": "python report.py", "rayClusterSpec": {"headGroupSpec": head}}
    cron = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCronJob",
        "metadata": {"name": "report"},
        "spec": {"schedule": "*/2 * * * *", "jobTemplate": job},
    }
    assert "creates RayJob" not in cli("simulate", "-", given=cron).output
    assert "creates RayJob" in cli("simulate", "-", "--feature-gates=RayCronJob=true", given=cron).output


def test_a_kind_of_ones_own_is_not_simulated_in_silence_without_its_operator(cli):
    blog = {"apiVersion": "example.com/v1", "kind": "Blog", "metadata": {"name": "news"}}
    assert "is --operator missing?" in cli("simulate", "-", given=blog).stderr
    assert cli("simulate").stderr == ""
