"""What is made must be right in itself, and a policy may add to it."""

import pytest
from attrs import evolve

from kuberay_core import Create, CreatePod, Ref, WriteStatus, plan
from kuberay_core.model import Document
from kuberay_core.sim import Scenario
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing.ray.manifests import TOKEN, plain_cluster, template
from tests.testing.broken import rewritten
from tests.testing.support import first_failure, openings_about

SPOT = template(nodeSelector={"pool": "spot"})
FULL = plain_cluster({"numOfHosts": 2, "template": SPOT}, enableInTreeAutoscaling=True, **TOKEN)


def editing(change, *, kind="Pod", name=""):
    def edited(action):
        manifest = action.manifest.thaw()
        if manifest["kind"] == kind and name in (action.name if kind == "Pod" else action.target.name):
            change(manifest)
        return evolve(action, manifest=Document.of(manifest))

    return lambda snapshot: rewritten(snapshot, Create | CreatePod, edited)


def one_host_index(snapshot):
    return rewritten(snapshot, CreatePod, lambda action: evolve(action, host=0) if action.host else action)


def later_hosts_go_anywhere(snapshot):
    def loosened(action):
        manifest = action.manifest.thaw()
        if action.host:
            del manifest["spec"]["nodeSelector"]
        return evolve(action, manifest=Document.of(manifest))

    return rewritten(snapshot, CreatePod, loosened)


def no_token(pod):
    ray = pod["spec"]["containers"][0]
    ray["env"] = [entry for entry in ray["env"] if entry["name"] != "RAY_AUTH_TOKEN"]


def no_gcs_port(service):
    service["spec"]["ports"] = [port for port in service["spec"]["ports"] if port["port"] != 6379]


def any_cluster(service):
    del service["spec"]["selector"]["ray.io/cluster"]


def shared_account(binding):
    binding["subjects"][0]["name"] = "default"


FAULTS = {
    "both made as host 0": one_host_index,
    "without its template's nodeSelector": later_hosts_go_anywhere,
    "without its cluster's token": editing(no_token, name="worker"),
    "without port 6379": editing(no_gcs_port, kind="Service", name="head-svc"),
    "without a selector for its own cluster": editing(any_cluster, kind="Service", name="headless"),
    "without the head's account": editing(shared_account, kind="RoleBinding"),
}


@pytest.mark.parametrize("words", FAULTS)
def test_an_object_that_could_not_do_its_work_is_caught(words):
    with pytest.raises(CheckFailed, match=words) as caught:
        check_scenario(Scenario(objects=[FULL]), FAULTS[words])
    assert caught.value.failure.invariant == "made-as-specified"


def test_a_condition_that_is_stamped_anew_is_caught():
    def planner(snapshot):
        def stamped(action):
            conditions = tuple(evolve(c, last_transition_time=snapshot.now) for c in action.status.conditions)
            return evolve(action, status=evolve(action.status, conditions=conditions))

        return rewritten(snapshot, WriteStatus, stamped)

    assert first_failure(openings_about("suspension"), planner=planner).invariant == "status-never-runs-ahead"


@pytest.mark.parametrize(
    "extra",
    [
        {"kind": "Service", "spec": {"selector": {"app": "metrics"}, "ports": [{"port": 9090}]}},
        {"kind": "Role", "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]},
        {"kind": "RoleBinding", "subjects": [{"kind": "ServiceAccount", "name": "prometheus"}]},
        {"kind": "Secret"},
    ],
    ids=lambda extra: extra["kind"],
)
def test_a_policy_may_make_an_object_of_its_own(extra):
    def beside(action):
        made = action.manifest.thaw()
        metadata = {"name": "metrics", "ownerReferences": made["metadata"]["ownerReferences"]}
        kept = {key: made[key] for key in ("apiVersion", "roleRef") if key in made}
        manifest = Document.of({**kept, **extra, "metadata": metadata})
        return Create(
            root=action.root, target=Ref(extra["kind"], "default", "metrics"), manifest=manifest, reason=""
        )

    def planner(snapshot):
        result = plan(snapshot)
        alike = [a for a in result.actions if isinstance(a, Create) and a.target.kind == extra["kind"]]
        return evolve(result, actions=[*map(beside, alike[:1]), *result.actions])

    check_scenario(Scenario(objects=[FULL]), planner)


def test_ports_and_an_account_of_the_users_own_pass():
    head = template(serviceAccountName="trainer")
    head["spec"]["containers"][0]["ports"] = [{"name": "gcs", "containerPort": 6380}, {"containerPort": 9000}]
    group = {"template": head, "headService": {"spec": {"ports": [{"name": "gcs", "port": 7000}]}}}
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "trainer"}}
    cluster = plain_cluster(headGroupSpec=group, enableInTreeAutoscaling=True)
    check_scenario(Scenario(objects=[cluster, account]))
