"""The history server's collector."""

import attrs
import pytest

from tests import builders as b
from tests.support import codes, planned

from .gated import ON, faults, planned_on
from .support import env_of, new_pods, ray_env

NAME = "ray-history-collector"


def collected(head=None, **variables):
    env = [{"name": name, "value" if isinstance(v, str) else "valueFrom": v} for name, v in variables.items()]
    cluster = b.ray_cluster(historyServerOptions={"collectorOptions": {"image": "collector:1", "env": env}})
    cluster["spec"]["headGroupSpec"] |= head or {}
    return cluster


def test_it_shares_rays_own_logs_volume_dashboard_port_and_security_context():
    mount = {"name": "scratch", "mountPath": "/tmp/ray/", "subPath": "ray"}
    template = b.template(volumeMounts=[mount], securityContext={"runAsUser": 0})
    head = {"template": template, "rayStartParams": {"dashboard-port": "9000"}}
    (pod,) = new_pods(planned_on([collected(head, STORAGE_BACKEND="s3", S3_REGION="r")]), "headgroup")
    collector = pod["spec"]["containers"][1]
    assert (collector["volumeMounts"], collector["securityContext"]) == ([mount], {"runAsUser": 0})
    assert env_of(collector)["RAY_DASHBOARD_ADDRESS"] == "http://localhost:9000"
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["shared-mem"]


def test_it_has_the_variables_that_rays_logs_directory_is_named_by_and_no_others():
    pod_name = {"fieldRef": {"fieldPath": "metadata.name"}}
    env = [
        {"name": "POD", "valueFrom": pod_name},
        {"name": "API_KEY", "value": "private"},
        {"name": "FOLDER", "value": "logs/$(POD)/$$(API_KEY)"},
    ]
    mount = {"name": "host", "mountPath": "/tmp/ray", "subPathExpr": "$(FOLDER)"}
    head = {"template": b.template(volumeMounts=[mount], env=env)}
    (pod,) = new_pods(planned_on([collected(head, STORAGE_BACKEND="s3", S3_REGION="r")]), "headgroup")
    collector = pod["spec"]["containers"][1]
    assert collector["volumeMounts"] == [mount]
    assert [entry for entry in collector["env"] if entry in env] == [env[0], env[2]]


def test_a_collector_among_the_operators_sidecars_is_connected_too():
    settings = attrs.evolve(ON, head_sidecars=[{"name": "first"}, {"name": NAME}])
    (pod,) = new_pods(planned([b.ray_cluster()], settings=settings), "headgroup")
    assert [container["name"] for container in pod["spec"]["containers"]] == ["ray", "first", NAME]
    assert pod["spec"]["containers"][2]["volumeMounts"] == [{"name": "ray-logs", "mountPath": "/tmp/ray"}]
    assert ray_env(pod)["RAY_enable_ray_event"] == "true"


def test_an_unknown_backend_is_reported_and_still_run():
    result = planned_on([collected(STORAGE_BACKEND="gsc")])
    assert (codes(result), len(new_pods(result, "headgroup"))) == (["UnknownStorageBackend"], 1)


FROM_SECRET = {"secretKeyRef": {"name": "s", "key": "k"}}
AZURE = {"STORAGE_BACKEND": "azureblob", "AZURE_STORAGE_ACCOUNT_URL": FROM_SECRET}


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"STORAGE_BACKEND": FROM_SECRET}, "STORAGE_BACKEND"),
        ({"STORAGE_BACKEND": "gcs", "GCS_BUCKET": ""}, "GCS_BUCKET"),
        ({"STORAGE_BACKEND": "AliyunOSS", "OSS_BUCKET": "b", "OSS_REGION": "r"}, "OSS_ENDPOINT"),
        ({**AZURE, "AZURE_STORAGE_AUTH_MODE": " Connection_String"}, "AZURE_STORAGE_CONNECTION_STRING"),
        ({**AZURE, "RAY_ROLE": "Head"}, "RAY_ROLE"),
        (AZURE, None),
    ],
)
def test_each_backend_needs_its_variables(variables, named):
    assert [named in message for _, message in faults(collected(**variables))] == [True] * bool(named)
