"""KubeRay's flags, config file and environment."""

from datetime import timedelta

import pytest

from kuberay_core import InputError, Settings
from kuberay_core.ray.configuration import configure

FILE = {"apiVersion": "config.ray.io/v1alpha1", "kind": "Configuration"}


def test_nothing_given_means_the_defaults():
    found = configure()
    assert (found.settings, found.namespaces, found.notes) == (Settings(), (), ())


def test_the_file_is_honoured_and_a_flag_beside_it_wins():
    sidecar = {"name": "log", "image": "fluent-bit"}
    file = FILE | {
        "headSidecarContainers": [sidecar],
        "defaultPodLabels": {"team": "ml"},
        "deleteRayJobAfterJobFinishes": True,
        "batchScheduler": "yunikorn",
        "qps": 5,
        "burst": 7,
    }
    found = configure(file, {"qps": 9.5, "feature-gates": "RayCronJob=true, ", "use-kubernetes-proxy": True})
    assert found.settings == Settings(
        head_sidecars=[sidecar],
        default_pod_labels={"team": "ml"},
        delete_job_after_finish=True,
        batch_scheduler="yunikorn",
        kubernetes_proxy=True,
        feature_gates={"RayCronJob": True},
    )
    assert (found.fields.qps, found.fields.burst) == (9.5, 7)


def test_a_stray_comma_or_space_widens_no_watch():
    assert configure(flags={"watch-namespace": "b, a,"}).namespaces == ("a", "b")


@pytest.mark.parametrize(
    ("variable", "text", "expected"),
    [
        ("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "-1", {"idle_requeue": None}),
        ("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "60", {"idle_requeue": timedelta(minutes=1)}),
        ("ENABLE_ZERO_DOWNTIME", "False", {"zero_downtime": False}),
        ("ENABLE_LOGIN_SHELL", "TRUE", {"login_shell": True}),
        ("CLUSTER_DOMAIN", "corp.test", {"cluster_domain": "corp.test"}),
        ("ENABLE_ZERO_DOWNTIME", "0", {}),
        ("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "0", {}),
        ("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "5m", {}),
    ],
)
def test_a_variable_sets_its_setting_or_gets_a_note(variable, text, expected):
    found = configure(environ={variable: text})
    assert found.settings == Settings(**expected)
    assert [note.split()[0] for note in found.notes] == ([] if expected else [variable])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"file": FILE | {"watchNamespaces": "a"}}, "watchNamespaces: .* did you mean watchNamespace"),
        ({"file": FILE | {"qps": "many"}}, "qps: expected a number"),
        ({"file": FILE | {"defaultContainerEnvs": [{"value": "x"}]}}, r"defaultContainerEnvs\[0\].name"),
        ({"file": {"kind": "Configuration"}}, "apiVersion: expected config.ray.io/v1alpha1"),
        ({"file": [FILE]}, "got a list"),
        ({"flags": {"log-stdout-encoder": "xml"}}, "--log-stdout-encoder: expected one of json, console"),
        ({"flags": {"feature-gates": "RayCronJob"}}, "expected RayCronJob=true"),
        ({"flags": {"feature-gates": "Cron=true"}}, "Cron is not a gate"),
        ({"flags": {"batch-scheduler": "volcano", "enable-batch-scheduler": True}}, "cannot both"),
        ({"flags": {"feature-gates": "RayCronJob=true"}, "environ": {"TZ": "Asia/Taipei"}}, "spec.timeZone"),
    ],
)
def test_what_is_wrong_is_named(given, message):
    with pytest.raises(InputError, match=message):
        configure(**given)


def test_the_processs_defaults_are_kuberays():
    found = configure()
    assert (found.fields.qps, found.fields.burst, found.fields.reconcile_concurrency) == (100, 200, 1)
    assert (found.fields.enable_leader_election, found.fields.enable_metrics) == (True, False)
    assert (found.fields.metrics_addr, found.fields.probe_addr) == (":8080", ":8082")
    assert (found.webhooks, found.ingress_on_openshift) == (False, False)
    found = configure(environ={"ENABLE_WEBHOOKS": "true", "USE_INGRESS_ON_OPENSHIFT": "True"})
    assert (found.webhooks, found.ingress_on_openshift) == (True, True)
