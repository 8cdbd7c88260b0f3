"""The autoscaler can reach its own cluster, from the head that runs, and no other."""

import pytest

from kuberay_core import CreatePod
from tests import builders as b
from tests.support import Api, codes, merged, of_type, planned

from .support import anothers, created, new_pods, patches

RBAC = {"apiVersion": "rbac.authorization.k8s.io/v1"}
PODS = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
    {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
]
ANY_CLUSTER = {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]}
OWN_CLUSTER = ANY_CLUSTER | {"resourceNames": ["c"]}


def cluster(account="", **spec):
    head = {"template": merged(b.template(), {"spec": {"serviceAccountName": account or None}})}
    return b.ray_cluster(b.group(), enableInTreeAutoscaling=True, headGroupSpec=head, **spec)


def subject(name):
    return {"kind": "ServiceAccount", "name": name, "namespace": "ml"}


def head_as(owner, account):
    return merged(b.head(owner), {"spec": {"serviceAccountName": account}})


@pytest.mark.parametrize(
    ("idle", "verbs"),
    [
        (None, ["get", "patch"]),
        ({"timeoutSeconds": 60}, ["get", "patch"]),
        ({"timeoutSeconds": 60, "policy": "Delete"}, ["get", "patch", "delete"]),
    ],
)
def test_the_role_names_its_cluster(idle, verbs):
    role = created(planned([cluster(idleTerminationOptions=idle)]), "Role")
    assert role["rules"] == [*PODS, OWN_CLUSTER | {"verbs": verbs}]


def test_an_existing_role_is_narrowed_once_and_keeps_what_others_added():
    owner, theirs = cluster(), {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    wide = b.resource("Role", "c", owner=owner, rules=[*PODS, ANY_CLUSTER, theirs]) | RBAC
    narrow = {"rules": [*PODS, OWN_CLUSTER, theirs]}
    assert patches(planned([owner, wide]), "Role") == [narrow]
    assert patches(planned([owner, wide | narrow]), "Role") == []
    assert patches(planned([owner, b.resource("Role", "c", rules=[ANY_CLUSTER]) | RBAC]), "Role") == []


def test_the_binding_names_the_live_heads_account_and_then_the_next_ones():
    owner = cluster("mine")
    binding = b.resource("RoleBinding", "c", owner=owner, subjects=[subject("c"), subject("theirs")]) | RBAC
    objects = [owner, binding, b.resource("ServiceAccount", "mine")]
    assert patches(planned([*objects, head_as(owner, "c")]), "RoleBinding") == []
    assert patches(planned(objects), "RoleBinding") == [{"subjects": [subject("mine"), subject("theirs")]}]


def test_the_default_account_of_an_older_head_is_granted_nothing():
    owner = cluster()
    assert created(planned([owner, head_as(owner, "default")]), "RoleBinding")["subjects"] == [subject("c")]


def test_the_head_waits_for_its_service_account_and_workers_do_not():
    api = Api([cluster()], {"POST /serviceaccounts": (403, {"message": "no"})})
    api.run()
    made = [request.body["metadata"]["labels"]["ray.io/node-type"] for request in api.sent("POST", "/pods")]
    assert made == ["worker", "worker"]
    missing = planned([cluster("mine")])
    assert (codes(missing), new_pods(missing, "headgroup")) == (["AutoscalerServiceAccountNotFound"], [])


@pytest.mark.parametrize("kind", ["ServiceAccount", "Role", "RoleBinding"])
def test_no_head_is_built_on_an_object_that_another_controls(kind):
    result = planned([cluster(), anothers(kind)])
    assert codes(result) == ["NameTaken"]
    assert ([pod.group for pod in of_type(result, CreatePod)], patches(result, kind)) == (["g", "g"], [])


def test_an_account_that_the_user_names_or_the_head_uses_is_used_as_it_is():
    name = "1-" + "x" * 60
    result = planned([cluster(name), anothers("ServiceAccount", name)])
    assert new_pods(result, "headgroup")[0]["spec"]["serviceAccountName"] == name
    assert created(result, "RoleBinding")["subjects"] == [subject(name)]
    assert codes(planned([cluster(), anothers("ServiceAccount"), head_as(cluster(), "c")])) == []


@pytest.mark.parametrize(
    ("version", "image", "policies"),
    [
        ("2.56.0", "ray", {"headgroup": "Never", "g": "OnFailure"}),
        ("", "rayproject/ray:2.57.0", {"headgroup": "Never", "g": "OnFailure"}),
        ("2.55.1", "ray", {}),
    ],
)
def test_v2_takes_a_templates_own_restart_policy_from_ray_2_56(version, image, policies):
    """A template that names none still gets Never."""
    group = b.group(template=merged(b.template(), {"spec": {"restartPolicy": "OnFailure"}}))
    spec = {"headGroupSpec": {"template": b.template(image=image)}, "autoscalerOptions": {"version": "v2"}}
    result = planned([b.ray_cluster(group, enableInTreeAutoscaling=True, rayVersion=version, **spec)])
    made = {pod.group: pod.manifest.thaw()["spec"]["restartPolicy"] for pod in of_type(result, CreatePod)}
    assert (made, codes(result)) == (policies, [] if policies else ["InvalidRayClusterSpec"])
