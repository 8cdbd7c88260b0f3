"""A spec has one truth under `attrs.evolve`."""

import attrs

from kuberay_core import CreatePod, plan
from kuberay_core.model import Quantity, RayCluster
from tests import builders as b
from tests.support import of_type, snapshot


def loaded(*groups):
    return snapshot([b.ray_cluster(*groups)]).objects.get(RayCluster, "ml", "c")


def test_an_evolved_spec_is_the_spec_that_would_have_been_loaded():
    """Fields that are not read, and the spelling of those that are, survive."""
    template = b.template(workingDir="/app", resources={"limits": {"cpu": "0.5", "memory": "1024Mi"}})
    cluster = loaded(b.group("a", 1), b.group("g", 1, template=template))
    group = cluster.spec.worker_group_specs[1]
    (container,) = group.template.spec.containers
    pod = attrs.evolve(group.template.spec, containers=(attrs.evolve(container, image="new"),))
    group = attrs.evolve(group, replicas=2, template=attrs.evolve(group.template, spec=pod))
    evolved = attrs.evolve(cluster, spec=attrs.evolve(cluster.spec, worker_group_specs=(group,)))

    template["spec"]["containers"][0]["image"] = "new"
    expected = loaded(b.group("g", 2, template=template))
    assert evolved.spec.document.thaw() == expected.spec.document.thaw()
    assert (evolved, hash(evolved)) == (expected, hash(expected))
    empty = snapshot([])
    result = plan(attrs.evolve(empty, objects=empty.objects.put(evolved)))
    workers = [action.manifest.thaw() for action in of_type(result, CreatePod) if action.group == "g"]
    assert [worker["spec"]["containers"][0]["image"] for worker in workers] == ["new", "new"]


def test_a_template_built_by_hand_has_a_document():
    template = loaded().spec.head_group_spec.template
    (container,) = template.spec.containers
    resources = attrs.evolve(container.resources, limits={"cpu": Quantity.parse("2")})
    spec = type(template.spec)(containers=(attrs.evolve(container, resources=resources),))
    written = {"name": "ray", "image": "ray:2.55", "resources": {"limits": {"cpu": "2"}}}
    assert type(template)(spec=spec).document.thaw() == {"spec": {"containers": [written]}}
