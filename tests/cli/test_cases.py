"""The mistakes and stuck states in ../shared/cases, each with the result that its README gives."""

import json

import pytest

from .conftest import NOON

HEAD = "headGroupSpec.template.spec"
# By file: the exit code, what a finding says, and what no finding says.
FINDINGS = {
    "misplaced-fields": (0, ["template.nodeSelector", "resources.cpu"], []),
    "number-for-text": (1, ["nodeSelector.accelerator-count"], []),
    "unfilled-placeholder": (0, [f"{HEAD}.serviceAccountName"], []),
    "service-without-serve-port": (0, ["port named serve"], []),
    "serve-config-not-yaml": (0, ["spec.serveConfigV2"], []),
    "resources-param-unquoted": (0, ["rayStartParams.resources"], []),
    "autoscaler-without-cpu": (0, ["no CPU count for the head"], []),
    "ray-container-second": (0, [f"{HEAD}.containers[0]"], []),
    "field-with-no-effect": (0, ["serviceUnhealthySecondThreshold: has no effect"], []),
    "serve-proxy-out-of-reach": (0, ["proxy_location"], []),
    "submitter-without-restart-policy": (1, ["submitterPodTemplate.spec.restartPolicy"], []),
    "command-never-ends": (0, [f"{HEAD}.containers[0].command", "only once it has ended"], []),
    "dump-without-service-accounts": (0, [], ["trainer"]),
    "pods-run-the-old-image": (0, ["pods differ from their template in image"], []),
    "head-service-selects-nothing": (0, ["Service parse-head-svc"], []),
    "no-deletion-rule-matches": (0, ["is kept for good: nothing in spec.deletionStrategy"], []),
    "job-waits-on-a-quota": (0, ["exceeded quota"], ["left out"]),
    "serving-with-an-idle-worker": (0, [], ["waits"]),
    "service-from-an-older-operator": (0, [], ["not ready"]),
    "trimmed-dump": (0, ["Failed (SubmissionFailed)"], []),
}
NOTES = {
    "serving-with-an-idle-worker": ("no Serve replica", "it waits"),
    "service-from-an-older-operator": ("serviceStatus is Running", "new"),
    "trimmed-dump": ("Failed", "not applied"),
}


def test_every_case_is_listed(shared):
    assert {path.stem for path in (shared / "cases").glob("*.yaml")} == FINDINGS.keys()


@pytest.mark.parametrize("case", FINDINGS)
def test_a_case_gets_its_result(cli, shared, case):
    code, said, unsaid = FINDINGS[case]
    result = cli("plan", shared / "cases" / f"{case}.yaml", "--now", NOON, "-o", "json")
    plan = json.loads(result.stdout)
    first = [found for found in plan["diagnoses"] if found["root"] == plan["diagnoses"][0]["root"]]
    findings = "\n".join(found["message"] for found in first if found["level"] != "info")
    everything = "\n".join(found["message"] for found in plan["diagnoses"])
    assert result.exit_code == code
    assert [words for words in said if words not in findings] == []
    assert [words for words in unsaid if words in everything] == []
    assert said or not findings
    assert [action for action in plan["actions"] if action["type"].startswith("Delete")] == []
    if case in NOTES:
        assert (NOTES[case][0] in everything, NOTES[case][1] in everything) == (True, False)


def test_podsets_finds_the_misplaced_fields_too(cli, shared):
    output = cli("podsets", shared / "cases" / "misplaced-fields.yaml").stdout
    assert "template.nodeSelector" in output
    assert "resources.cpu" in output


def test_kuberays_samples_get_no_finding(cli, shared):
    result = cli("lint", "--strict", shared / "kuberay" / "samples")
    assert (result.exit_code, result.stdout.count("\n")) == (0, 1), result.stdout
    assert int(result.stdout.split()[1]) > 80
