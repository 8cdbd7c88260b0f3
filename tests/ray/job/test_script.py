"""The submitter's script, run by a real bash, with stand-ins that record their calls."""

import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kuberay_core.ray.job.entrypoint import is_simple
from tests import builders as b

from .scripts import submitter_command

pytestmark = pytest.mark.skipif(not os.access("/bin/bash", os.X_OK), reason="there is no /bin/bash")

MODES = ["K8sJobMode", "SidecarMode"]
AWKWARD = """it's "quoted",  spaced; $NOT_SET $$ $(PYTHONUNBUFFERED) $(echo ran) `echo ran` \\n\nü"""
RECORDER = """#!/bin/sh
printf '%s\\0' "${0##*/}" "$@" '<end>' >> "$CALLS"
[ "$2" != status ] || [ -n "$RAY_HAS_THE_JOB" ]
"""


@pytest.fixture
def run(tmp_path):
    """Runs a command, and returns the calls that it made."""
    tools, calls = tmp_path / "bin", tmp_path / "calls"
    tools.mkdir()
    for name in ("ray", "python", "sleep"):
        (tools / name).write_text(RECORDER)
        (tools / name).chmod(0o755)

    def run(command, **env):
        env |= {"PATH": f"{tools}:/usr/bin:/bin", "CALLS": str(calls), "WHERE": "submitter"}
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, timeout=60, check=True)
        assert b"submitter" not in done.stdout
        return [call.split("\0") for call in calls.read_text("utf-8").split("\0<end>\0")[:-1]]

    return run


def submitted(calls):
    (call,) = [call for call in calls if call[:3] == ["ray", "job", "submit"]]
    return call[3 : call.index("--")], call[call.index("--") + 1 :]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("entrypoint", "output", "code"),
    [
        ("echo a && echo $WHERE", "a\nray\n", 0),
        ("echo a\necho b\n", "a\nb\n", 0),
        ("echo a;", "a\n", 0),
        ("true&&false", "", 1),
        ("echo \"a  b\" 'c  d' | cat; exit 3", "a  b c  d\n", 3),
        ("# it's a comment\necho `echo $WHERE` $(echo $WHERE)", "ray ray\n", 0),
        (
            "printf '%s\\n' '$(PYTHONUNBUFFERED) $$ \\\\ \\0044 \\c' \\\" 100% >&1",
            '$(PYTHONUNBUFFERED) $$ \\\\ \\0044 \\c\n"\n100%\n',
            0,
        ),
        ("cat <<EOF\nü $WHERE\nEOF", "ü ray\n", 0),
        ("cat && echo $WHERE", "ray\n", 0),
        ("echo $WHERE \\\n", "ray\n", 0),
    ],
)
def test_a_compound_entrypoint_runs_whole_on_ray(run, tmp_path, mode, entrypoint, output, code):
    """Whichever way Ray's command line joins its words again."""
    _, words = submitted(run(submitter_command(mode, entrypoint=entrypoint)))
    for join in (subprocess.list2cmdline, shlex.join):
        env = {"PATH": "/usr/bin:/bin", "WHERE": "ray"}
        done = subprocess.run(
            ["/bin/sh", "-c", join(words)], env=env, cwd=tmp_path, input=b"", capture_output=True, check=False
        )
        assert (done.stdout.decode(), done.returncode) == (output, code)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("entrypoint", "words"),
    [
        ("python a.py --on $WHERE \n\n", ["python", "a.py", "--on", "submitter"]),
        ('python -c "\nimport a; a.b()\n"\n', ["python", "-c", "\nimport a; a.b()\n"]),
        ("python a.py \\\n  --id $(RAY_JOB_SUBMISSION_ID)", ["python", "a.py", "--id", "j-id"]),
        ("python a.py # it's a && b", ["python", "a.py"]),
        ('python "$(echo ")" | cat)" a\\;b', ["python", ")", "a;b"]),
    ],
)
def test_a_simple_entrypoint_stays_shell_text(run, mode, entrypoint, words):
    assert submitted(run(submitter_command(mode, entrypoint=entrypoint)))[1] == words


@pytest.mark.parametrize(
    "text", ["a 'b", 'a "b', "a $(b", "a `b", "a \\", "a#b; c", "a $'b\\'' | c", "(a)", "a &"]
)
def test_text_that_would_break_the_script_is_not_spliced_into_it(text):
    assert not is_simple(text)


@pytest.mark.parametrize("mode", MODES)
def test_every_option_reaches_ray_unchanged(run, mode):
    command = submitter_command(
        mode,
        runtimeEnvYAML=json.dumps({"env_vars": {"TEXT": AWKWARD}}),
        metadata={"note": AWKWARD},
        entrypointResources='{\n"it\'s $odd": 1}',
        status={"jobId": "a b;$(c)"},
    )
    options = [word for word in submitted(run(command))[0] if word != "--no-wait"]
    given = dict(zip(options[::2], options[1::2], strict=True))
    assert json.loads(given["--runtime-env-json"]) == {"env_vars": {"TEXT": AWKWARD}}
    assert json.loads(given["--metadata-json"]) == {"note": AWKWARD}
    assert (given["--submission-id"], given["--entrypoint-resources"]) == ("a b;$(c)", '{\n"it\'s $odd": 1}')


def test_a_retried_submitter_only_follows_and_an_id_is_never_an_option(run):
    address = "http://j-c-head-svc.ml.svc.cluster.local:8265"
    assert run(submitter_command("K8sJobMode", status={"jobId": "--help"}), RAY_HAS_THE_JOB="1")[1:] == [
        ["ray", "job", "status", "--address", address, "--", "--help"],
        ["ray", "job", "logs", "--address", address, "--follow", "--", "--help"],
    ]


@pytest.mark.parametrize(
    ("env", "address"),
    [
        ({}, "http://127.0.0.1:8265"),
        ({"RAY_ADDRESS": "https://localhost:1/"}, "https://localhost:1"),
        ({"RAY_ADDRESS": "localhost:6379"}, "http://127.0.0.1:8265"),
        (
            {"RAY_ADDRESS": "http://localhost:1", "RAY_API_SERVER_ADDRESS": "http://localhost:2"},
            "http://localhost:2",
        ),
    ],
)
def test_the_script_waits_for_the_dashboard_that_ray_will_use(run, env, address):
    assert run(submitter_command("SidecarMode"), **env)[0][3:] == [f"{address}/api/gcs_healthz"]


@pytest.mark.parametrize(("autoscaling", "workers"), [(False, 4), (True, 2)])
def test_a_sidecar_submits_once_its_workers_are_alive_in_ray(run, tmp_path, autoscaling, workers):
    """One more worker joins each time that Ray is asked."""
    tokens = []

    class Dashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            tokens.extend([self.headers["x-ray-authorization"]] * self.path.startswith("/api/v0/nodes?"))
            nodes = [{"state": "DEAD"}] + [{"state": "ALIVE"}] * (1 + len(tokens))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"msg": "success", "data": {"result": {"result": nodes}}}).encode())

        def log_message(self, *_):
            pass

    (tmp_path / "bin" / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"\n')
    groups = b.group(minReplicas=1, numOfHosts=2), b.group("off", suspend=True, minReplicas=1)
    spec = b.cluster_spec(*groups[: 2 - autoscaling], enableInTreeAutoscaling=autoscaling)
    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{server.server_port}", "RAY_AUTH_TOKEN": "s3cret"}
        try:
            calls = run(submitter_command("SidecarMode", rayClusterSpec=spec), **env)
        finally:
            server.shutdown()
    assert tokens == ["Bearer s3cret"] * workers
    assert [call[0] for call in calls] == ["sleep"] * (workers - 1) + ["ray"]
