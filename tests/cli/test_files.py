import json
import re

import pytest
import yaml

from kuberay_core._codec import limits
from kuberay_core._codec.yaml_text import embedded_mapping, yaml_documents
from kuberay_core.model import InputError

from .conftest import NOON, STUCK

TEXT = STUCK.read_text()
ITEMS = json.loads(json.dumps(yaml.safe_load(TEXT)["items"]))
BARE_PODS = [{k: v for k, v in item.items() if k not in ("kind", "apiVersion")} for item in ITEMS[2:]]
SPELLINGS = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 json": json.dumps(ITEMS, indent=4).encode("utf-16"),
    "empty documents": f"---\n---\n# nothing\n---\n{TEXT}\n---\n",
    "separate documents": yaml.safe_dump_all(ITEMS),
    "json values in a row": "\n".join(json.dumps(item, indent=2) for item in ITEMS),
    "an api list": json.dumps(ITEMS[:2])
    + json.dumps({"kind": "PodList", "apiVersion": "v1", "items": BARE_PODS}),
    "another zone": TEXT.replace('"2030-01-01T11:18:30Z"', "2030-01-01T13:18:30+02:00"),
    "managed fields": TEXT.replace(
        "      name: train-head-svc", "      managedFields: [{f:spec: {}}]\n      name: train-head-svc"
    ),
    "a date in a label": TEXT.replace(
        "ray.io/group: headgroup", "ray.io/group: headgroup, built: 2030-01-01"
    ),
    "given twice": f"{TEXT}---\n{TEXT}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_same_plan(cli, spelling):
    result = cli("plan", "-", "--now", NOON, given=SPELLINGS[spelling])
    assert (result.exit_code, result.output) == (0, cli("plan", STUCK, "--now", NOON).output)


def test_a_fraction_of_a_cpu_is_the_same_however_it_is_spelt(cli):
    def table(cpu):
        return cli(
            "podsets",
            "-",
            given=TEXT.replace("name: ray,", f"name: ray, resources: {{limits: {{cpu: {cpu}}}}},"),
        ).stdout

    assert table("500m") == table('"0.5"')
    assert "cpu=1500m" in table("500m")
    assert table("0.5").startswith(table("500m"))
    assert "got a fraction" in table("0.5")  # the API server takes it only in quotes


def test_a_large_yaml_file_reads_the_same(cli):
    padded = TEXT + "# padding\n" * 120_000
    assert cli("plan", "-", "--now", NOON, given=padded).output == cli("plan", STUCK, "--now", NOON).output


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
UNREADABLE = {
    "a table": ("NAME    DESIRED WORKERS   STATUS\ntrain   3   ready\n", "-o yaml"),
    "kubectl describe": ("Name:         train\nNamespace:    ml\n", "-o yaml"),
    "a helm value": (
        "kind: RayCluster\nmetadata:\n  name: {{ .Values.name }}\n",
        "line 3: a mapping is used as a key",
    ),
    "a helm block": ("{{- if .Values.on }}\nkind: RayCluster\n{{- end }}\n", "render it first"),
    "cut-off yaml": (TEXT[: TEXT.index("    status: *ready")], "cut off"),
    "cut-off json": (json.dumps(ITEMS, indent=2)[:700], "cut off"),
    "no separator": (TEXT + TEXT, "put a line of --- between"),
    "binary": (b"\x89PNG\r\n\x1a\n\xff\x00", "binary file"),
    "control characters": (b"kind: Pod\n\x01\x02\n", "binary file"),
    "prose": ("note: to self", "line 1: kind: is missing"),
    "kubectl's error": ("error: You must be logged in", "an error message from kubectl"),
    "empty": ("", "is empty"),
    "a tab": ("kind: Pod\nmetadata:\n\tname: x\n", "line 3.*indented with a tab"),
    "a no-break space": ("kind:\xa0Pod\nmetadata: {}\n", "no-break spaces"),
    "a code fence": ("```yaml\nkind: Pod\n```\n", "remove the ```"),
    "a trailing comma": ('{"kind": "Pod",\n}\n', "not valid JSON: (Expecting property|Illegal trailing)"),
    "json cut off in a word": ('{"kind": tr', "cut off"),
    "deep yaml": ("a: " + "[" * 200, "nested more than 100"),
    "deep json": ('{"a":' * 100_000, "nested more than 100"),
    "aliases without end": (LAUGHS, "aliases expand"),
    "a cyclic alias": ("a: &a [*a]", "holds it"),
}


@pytest.mark.parametrize("command", ["plan", "podsets", "simulate"])
@pytest.mark.parametrize("case", UNREADABLE)
def test_input_that_cannot_be_read_gets_one_message_that_names_the_file(cli, tmp_path, command, case):
    content, message = UNREADABLE[case]
    (path := tmp_path / "input.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = cli(command, path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "input.yaml" in result.stderr
    assert re.search(message, result.stderr) or (command == "simulate" and case in ("prose", "empty"))


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_FILE_BYTES", "larger than"), ("MAX_FILE_ENTRIES", "lines or commas")]
)
def test_a_file_past_a_limit_is_refused(cli, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 20)
    assert message in cli("plan", STUCK).stderr


@pytest.mark.parametrize("command", ["plan", "podsets", "simulate"])
@pytest.mark.parametrize(
    ("api_version", "kind", "hinted"),
    [("ray.io/v1", "raycluster", True), ("ray.io", "RayCluster", True), ("x-k8s.io/v1", "Cluster", False)],
)
def test_a_slip_in_a_ray_resources_kind_gets_a_hint(cli, command, api_version, kind, hinted):
    result = cli(command, "-", given={"apiVersion": api_version, "kind": kind, "metadata": {"name": "c"}})
    assert ("did you mean ray.io/v1 RayCluster?" in result.output) == hinted


@pytest.mark.parametrize("arguments", [["no-such-file"], [STUCK, "--now", "noon"]])
def test_bad_arguments_exit_2(cli, arguments):
    assert cli("plan", *arguments).exit_code == 2


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2030-01-01", "2030-01-01"),
        ("1:30", "1:30"),
        ("yes", True),
        ("010", 8),
        ("1e3", 1000),
        ("'1'", "1"),
        ("~", None),
    ],
)
def test_a_scalar_means_what_kubectl_takes_it_to_mean(text, value):
    assert list(yaml_documents(f"key: {text}")) == [(1, {"key": value})]


@pytest.mark.parametrize("text", [LAUGHS, "a: &a [*a]", "a: " + "[" * 200, "#" * 3_000_000], ids=range(4))
def test_the_limits_hold_for_yaml_inside_a_spec(text):
    with pytest.raises(InputError):
        embedded_mapping(text)
