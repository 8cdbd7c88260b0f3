import json
import os
import subprocess
import sys

import pytest
import yaml

from .. import builders as b
from ..explain.test_diff import GROUP, IMAGE, RECREATE, cluster_dump, edited, manifest_of
from .conftest import NOON, ROOT, STUCK

SOUND = """\
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  headGroupSpec:
    template: &pod
      spec:
        containers:
        - name: ray
          image: ray
          resources:
            limits:
              nvidia.com/gpu: 1
              memory: 4Gi
"""
WARNED, REFUSED = SOUND.replace("4Gi", "4m"), SOUND.replace("gpu: 1", "gpu: 0.5")


def findings(cli, *arguments, given=None):
    result = cli("lint", *arguments, "-o", "json", given=given)
    return result.exit_code, json.loads(result.stdout)["findings"]


def test_a_finding_has_its_code_level_file_line_path_and_fix(cli):
    code, (finding,) = findings(cli, "-", given=REFUSED)
    assert (code, finding["level"], finding["code"]) == (1, "error", "WrongType")
    assert (finding["file"], finding["line"]) == ("standard input", 13)
    assert finding["path"] == "spec.headGroupSpec.template.spec.containers[0].resources.limits.nvidia.com/gpu"
    assert finding["message"].endswith("put it in quotes")


def as_json(text, **options):
    return json.dumps(yaml.safe_load(text), **options)


def in_a_list(text):
    return "kind: List\nitems:\n- {kind: ConfigMap}\n- " + text.replace("\n", "\n  ")


HELM = "---\n# Source: chart/templates/a.yaml\n---\n# Source: b.yaml\napiVersion: v1\nkind: Service\n---\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (HELM + WARNED + HELM, 21),
        (WARNED.replace("\n", "\r\n").encode("utf-16"), 14),
        (WARNED.rstrip(), 14),
        (in_a_list(WARNED), 17),
        (as_json(WARNED, indent="\t"), 18),
        (as_json(SOUND) + "\n" + as_json(WARNED, indent=1) + "\n" + as_json(SOUND), 19),
        (SOUND.replace("          image: ray\n", ""), 9),
        (SOUND + "              memory: 5Gi\n", 15),
        (WARNED + "  workerGroupSpecs:\n  - {groupName: g, template: {<<: *pod}}\n", 14),
    ],
    ids=["helm", "powershell", "no last newline", "list", "json", "json values", "absent", "twice", "merge"],
)
def test_the_line_is_the_fields(cli, text, line):
    assert {finding["line"] for finding in findings(cli, "-", given=text)[1]} == {line}


@pytest.mark.parametrize(
    ("text", "options", "code"),
    [
        (SOUND, ["--strict"], 0),
        (WARNED, [], 0),
        (WARNED, ["--strict"], 1),
        (WARNED, ["--strict", "--ignore", "OddUnit"], 0),
        (WARNED, ["--ignore", "OddUnits"], 2),
        (SOUND.replace("kind: RayCluster\n", ""), [], 1),
        (SOUND + "  tlsOptions: {}\n", [], 0),
        (SOUND + "  tlsOptions: {}\n", ["--batch-scheduler", "volcano"], 0),
        (SOUND + "  tlsOptions: {}\n", ["--feature-gates", "RayCronJob=true"], 1),
        ("image: {tag: 1}\n", [], 0),
        ("", [], 2),
    ],
)
def test_the_exit_code(cli, text, options, code):
    assert cli("lint", "-", *options, given=text).exit_code == code


def test_a_directory_with_two_overlays_and_a_file_that_cannot_be_read(cli, tmp_path):
    files = {
        "a/ray.yaml": WARNED,
        "b/ray.yml": REFUSED,
        "a/broken.yaml": "a: 1\n\tb: 2\n",
        "values.yaml": "a: 1",
    }
    for name, text in (files | {".git/x.yaml": REFUSED, "notes.txt": "{"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    code, found = findings(cli, tmp_path)
    assert code == 2
    assert [(os.path.relpath(one["file"], tmp_path), one["line"], one["code"]) for one in found] == [
        ("a/broken.yaml", 2, "UnreadableFile"),
        ("a/ray.yaml", 14, "OddUnit"),
        ("b/ray.yml", 13, "WrongType"),
    ]
    assert "tab" in found[0]["message"]


def test_in_githubs_format_a_users_text_stays_text(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a,b:c.yaml").write_text(SOUND + '  "50%\\n::stop-commands::x": 1\n')
    annotation, _ = cli("lint", "a,b:c.yaml", "-o", "github").stdout.splitlines()
    assert annotation.startswith(
        r"::error file=a%2Cb%3Ac.yaml,line=15,title=UnknownField::spec.50%25\n::stop"
    )


def test_the_pre_commit_hook_runs_lint(cli):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = hook["entry"].split()
    assert (program, cli(*arguments, "-", given=REFUSED).exit_code) == ("kuberay-core", 1)


def test_plan_shows_an_error_that_it_plans_through_as_a_warning(cli):
    text = SOUND.replace("image: ray", "imagePullPolicy: Sometimes")
    assert cli("lint", "-", given=text).exit_code == 1
    result = cli("plan", "-", given=text)
    assert (result.exit_code, result.stdout.count("! standard input"), "CreatePod" in result.stdout) == (
        0,
        2,
        True,
    )
    assert cli("plan", "-", "--strict", given=text).exit_code == 1
    assert "CreatePod" not in cli("plan", "-", given=REFUSED).stdout


def test_the_operators_configuration_file_is_taken(cli, tmp_path):
    config = {"apiVersion": "config.ray.io/v1alpha1", "kind": "Configuration"}
    (path := tmp_path / "config.yaml").write_text(
        json.dumps(config | {"headSidecarContainers": [{"name": "s"}]})
    )
    assert "containers[1].image: is required" in cli("lint", "-", "--config", path, given=SOUND).stdout
    assert cli("plan", STUCK, "--config", STUCK).exit_code == 2


@pytest.mark.parametrize("command", [["lint"], ["plan"], ["diff", "pool.yaml"]], ids=lambda words: words[0])
def test_a_users_operator_is_taken(cli, monkeypatch, command):
    monkeypatch.chdir(ROOT / "docs" / "examples")
    monkeypatch.setattr(sys, "path", [*sys.path])
    broken = (ROOT / "docs" / "examples" / "pool.yaml").read_text().replace("3", "three")
    result = cli(*command, "-", "--operator", "pool:operator", given=broken)
    assert (result.exit_code, "spec.replicas" in result.stdout) == (1, True)
    assert cli(*command, "-", "--operator", "pool:POOL", given=broken).exit_code == 2


@pytest.mark.parametrize(
    ("edits", "options", "code"),
    [
        (IMAGE, [], 0),
        (IMAGE, ["--fail-on", "restart"], 0),
        (IMAGE | {f"{GROUP}.replicas": 3}, ["--fail-on", "restart", "--fail-on", "ignored"], 1),
        (IMAGE | RECREATE, ["--fail-on", "ignored"], 0),
        ({f"{GROUP}.numOfHosts": -1}, [], 1),
    ],
)
def test_diffs_exit_code(cli, tmp_path, edits, options, code):
    (live := tmp_path / "live.json").write_text(json.dumps(dump := cluster_dump()))
    assert cli("diff", live, "-", "--now", NOON, *options, given=edited(dump[0], edits)).exit_code == code


def test_diffs_json(cli, tmp_path):
    (live := tmp_path / "live.json").write_text(json.dumps(dump := cluster_dump(**RECREATE)))
    new = [edited(dump[0], IMAGE), manifest_of(b.ray_job())]
    restart, job = json.loads(cli("diff", live, "-", "--now", NOON, "-o", "json", given=new).stdout)[
        "changes"
    ]
    assert len(restart.pop("details")) >= 3
    root = {"kind": "RayCluster", "namespace": "ml", "name": "c"}
    assert restart == {"root": root, "effect": "restart", "podsCreated": 3, "podsDeleted": 3}
    assert job["effect"] == "new"


def test_the_output_of_a_watch_plans_as_the_state_at_its_end(cli):
    items = json.loads(json.dumps(yaml.safe_load(STUCK.read_text())["items"]))
    gone = {**items[2], "metadata": {**items[2]["metadata"], "name": "gone"}}
    changes = [("ADDED", gone), *(("ADDED", item | {"status": {}}) for item in items)]
    changes += [*(("MODIFIED", item) for item in items), ("DELETED", gone)]
    text = "\n".join(json.dumps({"type": type_, "object": obj}, indent=4) for type_, obj in changes)
    assert cli("plan", "-", "--now", NOON, given=text).output == cli("plan", STUCK, "--now", NOON).output
    failed = cli("plan", "-", given=text + json.dumps({"type": "ERROR", "object": {"kind": "Status"}}))
    assert (failed.exit_code, "the watch fails here" in failed.stderr) == (2, True)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_what_the_locale_cannot_spell_is_escaped(encoding):
    text = STUCK.read_text().replace("low on resource", "low on \u5185\u5b58")
    command = [sys.executable, "-m", "kuberay_core", "plan", "-", "--now", NOON]
    env = {**os.environ, "PYTHONIOENCODING": encoding, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        command, input=text.encode(), capture_output=True, env=env, check=True, timeout=60
    )
    assert b"low on \\u5185\\u5b58" in result.stdout or "low on \u5185\u5b58".encode() in result.stdout


def test_a_large_file_whose_path_looks_like_markup(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr("kuberay_core._cli.files._WORTH_A_BAR", 10)
    (tmp_path / "d[").mkdir()
    (path := tmp_path / "d[/x].yaml").write_text(STUCK.read_text())
    assert cli("plan", path, "--now", NOON).stdout == cli("plan", STUCK, "--now", NOON).stdout


def test_podsets_refuses_what_plan_refuses(cli):
    cluster = b.ray_cluster(b.group(numOfHosts=10_001))
    for command in ("plan", "podsets"):
        result = cli(command, "-", given=cluster)
        assert (result.exit_code, "numOfHosts: is 10001" in result.stdout) == (1, True)


def test_podsets_reads_an_exponent_with_leading_zeros(cli):
    assert "nvidia.com/gpu=1k" in cli("podsets", "-", given=SOUND.replace("gpu: 1", 'gpu: "1e003"')).stdout


def test_podsets_says_where_an_older_kueue_counts_otherwise(cli):
    output = cli("podsets", "-", given=b.ray_cluster(b.group(replicas=1, minReplicas=3))).stdout
    assert "Kueue 0.19 ignores its bounds" in output
    assert "Kueue 0.19" not in cli("podsets", "-", given=b.ray_cluster(b.group())).stdout


def test_a_chart_that_renders_only_comments_is_sound(cli):
    assert findings(cli, "-", given="---\n# Source: ray/templates/cluster.yaml\n") == (0, [])


def test_helms_word_about_the_chart_that_it_pulled_is_passed_over(cli):
    result = cli("plan", "-", given=f"Pulled: charts/ray:1.0\nDigest: sha256:0\n---\n{SOUND}")
    assert (result.exit_code, "RayCluster default/demo" in result.stdout) == (0, True)


def test_json_with_an_escaped_emoji_keeps_its_lines(cli):
    text = as_json(REFUSED.replace("name: demo", "name: demo, annotations: {a: \U0001f680}"), indent=2)
    _, (finding,) = findings(cli, "-", given=text)
    assert "nvidia.com/gpu" in text.splitlines()[finding["line"] - 1]
