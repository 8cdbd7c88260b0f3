"""Whether what is made is what was asked for. Anything may be added to it."""

from collections.abc import Iterator, Mapping

from ..._codec.yaml_text import embedded_mapping
from ...model import Quantity, Settings
from ...model.ray import keys
from ...sim import Effect, Verb, World
from ...sim.ray import cluster_spec
from ...sim.stored import EMPTY, Tree, dig, freeze, label, name_of, owner_of, ref_of
from .._invariant import Step, Verdicts
from . import truth

_PASSED_ON = ("nodeSelector", "tolerations", "terminationGracePeriodSeconds", "volumes")
_OPERATORS_OWN = ("ray.io/", "app.kubernetes.io/")
_USUAL_PORTS = (("gcs-server", 6379), ("dashboard", 8265), ("client", 10001), ("serve", 8000))
# A child's cluster has these from its owner only in part, or not at all.
_NOT_HANDED_DOWN = ("headGroupSpec", "workerGroupSpecs", "idleTerminationOptions", "idleSuspend", "suspend")
_SUBMIT_FLAGS = {
    "metadata": "--metadata-json",
    "entrypointNumCpus": "--entrypoint-num-cpus",
    "entrypointNumGpus": "--entrypoint-num-gpus",
}
_LONGEST_NAME = 50  # of what is named after a cluster


def made_as_specified(step: Step) -> Verdicts:
    batches: dict[object, list[Tree]] = {}
    for effect in step.effects:
        if effect.actor != "controller":
            continue
        if effect.verb == Verb.CALL and effect.sent:
            yield _first(f"a call to Ray for {effect.target}", _call_faults(step.before, effect))
        elif effect.verb == Verb.STATUS and effect.target.kind == "RayJob" and effect.before and effect.after:
            yield from _other_id(effect.before, effect.after)
        elif effect.verb == Verb.CREATE and effect.before is None and (obj := effect.after):
            alike = effect.target.kind, owner_of(obj).get("uid"), label(obj, keys.GROUP)
            batches.setdefault(alike, []).append(obj)
    for batch in batches.values():
        owners = truth.owner_versions(step.before, batch[0])
        if owners and owners[0]["kind"].startswith("Ray"):
            yield from _shared_hosts(batch)
            # A group's new pods may be hundreds, so its first and last stand for them all.
            for obj in (batch[0], batch[-1]) if batch[0]["kind"] == "Pod" and batch[1:] else batch:
                faults = min((list(_faults(step.before, obj, owner)) for owner in owners), key=len)
                yield _first(f"{obj['kind']} {name_of(obj)}", iter(faults))


def _other_id(old: Tree, job: Tree) -> Iterator[str]:
    asked, taken = job["spec"].get("jobId"), dig(job, "status", "jobId")
    if asked and taken and asked != taken and not dig(old, "status", "jobId"):
        yield f"an attempt of RayJob {name_of(job)} is made without its jobId"


def _shared_hosts(pods: list[Tree]) -> Iterator[str]:
    holders: dict[tuple[str, str], Tree] = {}
    for pod in pods:
        replica, host = place = label(pod, keys.REPLICA_NAME), label(pod, keys.HOST_INDEX)
        if replica and host and (other := holders.setdefault(place, pod)) is not pod:
            yield f"pods {name_of(other)} and {name_of(pod)} are both made as host {host} of one replica"


def _first(what: str, faults: Iterator[str]) -> str | None:
    return next((f"{what} is made without {fault}" for fault in faults), None)


def _faults(world: World, obj: Tree, owner: Tree) -> Iterator[str]:
    match obj["kind"], owner["kind"]:
        case "Pod", "RayCluster":
            yield from _pod_faults(obj, owner, truth.settings(world))
            if _needs_token(world, obj, owner) and not _has_token(obj):
                yield "its cluster's token"
        case "Service", "RayCluster":
            yield from _service_faults(obj, owner)
        case "RayCluster", _:
            yield from _cluster_faults(obj["spec"], owner)
        case "RayJob", "RayCronJob":
            yield from _lacking(_set_in(owner["spec"]["jobTemplate"]), obj["spec"])
        case "Job", "RayJob" if not owner["spec"].get("submitterPodTemplate"):
            yield from _submitter_faults(dig(obj, "spec", "template", "spec", "containers"), owner)
        case "Secret", "RayCluster" if _is_named_after(obj, owner) and not obj.get("data"):
            yield "a token"
        case "Role", "RayCluster" if _is_named_after(obj, owner):
            rules = (rule for rule in obj.get("rules", ()) if "rayclusters" in rule.get("resources", ()))
            if [rule.get("resourceNames") for rule in rules] != [(name_of(owner),)]:
                yield "a right to its own cluster alone"
        case "RoleBinding", "RayCluster" if _is_named_after(obj, owner):
            pods = owner["spec"]["headGroupSpec"]["template"], *_heads(world, owner)
            accounts = {name_of(obj), *(dig(pod, "spec", "serviceAccountName") for pod in pods)} - {"default"}
            if not any(subject.get("name") in accounts for subject in obj.get("subjects", ())):
                yield "the head's account"


def _set_in(fields: Mapping[str, object], *but: str) -> dict[str, object]:
    """At any depth, less what is zero or empty, which means the same when it is left out."""

    def pruned(value: object) -> object:
        if isinstance(value, list | tuple):
            return [pruned(entry) for entry in value]
        return _set_in(value, *but) if isinstance(value, Mapping) else value

    return {key: pruned(value) for key, value in fields.items() if value and key not in but}


def _cluster_faults(spec: Tree, owner: Tree) -> Iterator[str]:
    """A storage namespace that another cluster holds is rightly changed."""
    asked = cluster_spec(owner)
    yield from _lacking(_set_in(asked, *_NOT_HANDED_DOWN, "externalStorageNamespace"), spec)
    for name, group in _all_groups(asked).items():
        made, pod = _all_groups(spec).get(name, EMPTY), group["template"].get("spec", EMPTY)
        fields = _set_in(group, "template", *["replicas"] * truth.is_incremental(owner))
        variables = [
            {"name": one.get("name"), "env": [{"name": entry["name"]} for entry in one.get("env", ())]}
            for one in pod.get("containers", ())
        ]
        for part in (_asked_of(group["template"]), {"containers": variables}):
            wanted = {**fields, "template": {"spec": part}}
            yield from (f"group {name}'s {path}" for path in _lacking(wanted, made))
    if owner["spec"].get("submissionMode") == "SidecarMode":
        containers = dig(spec, "headGroupSpec", "template", "spec", "containers", default=())
        yield from _submitter_faults(tuple(one for one in containers if one["name"] == keys.SUBMITTER), owner)


def _is_named_after(obj: Tree, cluster: Tree) -> bool:
    """Any other is a policy's own. A long name loses its start, and the first character may be replaced."""
    return name_of(obj)[1:] == name_of(cluster)[-_LONGEST_NAME:][1:]


def _heads(world: World, cluster: Tree) -> list[Tree]:
    return list(filter(truth.is_head, truth.lately_seen_pods(world, cluster)))


def _has_token(pod: Tree) -> bool:
    names = {entry.get("name") for one in pod["spec"]["containers"] for entry in one.get("env", ())}
    return names >= {"RAY_AUTH_MODE", "RAY_AUTH_TOKEN"}


def _needs_token(world: World, pod: Tree, cluster: Tree) -> bool:
    """A worker follows the head that it will join, which may be older than the spec."""
    asked = cluster["spec"].get("authOptions") == {"mode": "token"}
    return asked and not truth.is_head(pod) and all(map(_has_token, _heads(world, cluster)))


def _service_faults(service: Tree, cluster: Tree) -> Iterator[str]:
    """One with none of Ray's labels for a Service is a policy's own."""
    spec, for_head = (
        service["spec"],
        label(service, keys.NODE_TYPE) == "head" and label(service, keys.IDENTIFIER),
    )
    for_pods = for_head or label(service, keys.HEADLESS_FOR) or label(service, keys.SERVE)
    if for_pods and dig(spec, "selector", keys.CLUSTER) != name_of(cluster):
        yield "a selector for its own cluster alone"
    if for_head:
        # A port of `headService` stands for the one with its name or number.
        offered = {port.get(key) for port in spec.get("ports", ()) for key in ("name", "port")} - {None}
        declared = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0].get("ports", ())
        ports = [(port.get("name"), port.get("containerPort")) for port in declared] or _USUAL_PORTS
        yield from (f"port {port[1]}" for port in ports if offered.isdisjoint(port))


def _all_groups(spec: Tree) -> dict[str, Tree]:
    return {keys.HEAD_GROUP: spec["headGroupSpec"], **truth.groups(spec)} if spec else {}


def _asked_of(template: Tree) -> Mapping[str, object]:
    spec = template.get("spec", EMPTY)
    containers = [
        {key: one[key] for key in ("name", "image", "resources") if one.get(key)}
        for one in spec.get("containers", ())
    ]
    return {"containers": containers, **{key: spec[key] for key in _PASSED_ON if spec.get(key)}}


def _lacking(wanted: object, made: object, path: str = "") -> Iterator[str]:
    """The paths of what `made` does not have of `wanted`. The order of a list does not count."""
    if isinstance(wanted, Mapping):
        for key, value in wanted.items():
            yield from _lacking(value, dig(made, key), f"{path}.{key}".lstrip("."))
    elif isinstance(wanted, list | tuple):
        entries = made if isinstance(made, list | tuple) and made else [None]
        for entry in wanted:
            yield from min((list(_lacking(entry, other, path)) for other in entries), key=len)
    elif str(wanted) != str(made):
        yield path


def _pod_faults(pod: Tree, cluster: Tree, settings: Settings) -> Iterator[str]:
    spec, head = cluster["spec"], truth.is_head(pod)
    group = spec["headGroupSpec"] if head else truth.groups(spec).get(label(pod, keys.GROUP))
    if group is None:
        yield "a group that the cluster has"
        return
    template, main = group["template"], dig(pod, "spec", "containers", default=(EMPTY,))[0]
    own = template["spec"]["containers"][0]
    yield from (f"its template's {path}" for path in _lacking(_asked_of(template), pod["spec"]))
    yield from _lacking({"env": [{"name": entry["name"]} for entry in own.get("env", ())]}, main)
    for field, defaults in (
        ("labels", settings.default_pod_labels),
        ("annotations", settings.default_pod_annotations),
    ):
        given = {**defaults, **dig(template, "metadata", field, default=EMPTY)}
        wanted = {key: value for key, value in given.items() if not key.startswith(_OPERATORS_OWN)}
        yield from _lacking({field: wanted}, pod["metadata"])
    sidecars = [
        {"name": one.thaw()["name"]} for one in (settings.head_sidecars if head else settings.worker_sidecars)
    ]
    sidecars += [{"name": "autoscaler"}] if head and spec.get("enableInTreeAutoscaling") else []
    yield from (
        f"its sidecar {one['name']}" for one in sidecars if any(_lacking([one], pod["spec"]["containers"]))
    )
    variables = [one.thaw()["name"] for one in settings.default_container_envs]
    variables += ["RAY_AUTH_TOKEN"] if head and spec.get("authOptions") == {"mode": "token"} else []
    variables += (
        ["RAY_REDIS_ADDRESS"] if head and dig(spec, "gcsFaultToleranceOptions", "redisAddress") else []
    )
    yield from (name for name in variables if any(_lacking([{"name": name}], main.get("env"))))
    if settings.probes_injection and not main.get("readinessProbe"):
        yield "a readiness probe"
    if not head:
        places = keys.REPLICA_INDEX, *[keys.REPLICA_NAME, keys.HOST_INDEX] * (truth.hosts(group) > 1)
        yield from (f"the label {key}" for key in places if not label(pod, key))
        if settings.init_container_injection and not pod["spec"].get("initContainers"):
            yield "the container that waits for its head"
    if not (own.get("command") or own.get("args")):
        command = " ".join([*main.get("command", ()), *main.get("args", ())])
        yield from (
            f"`{word}` in its command" for word in _words(pod, group, settings) if word not in command
        )


def _words(pod: Tree, group: Tree, settings: Settings) -> Iterator[str]:
    """Those of `ray start`."""
    given, limits = (
        group.get("rayStartParams", EMPTY),
        dig(group["template"]["spec"]["containers"][0], "resources", "limits"),
    )
    yield "ray start"
    if truth.is_head(pod):
        yield "--head"
    elif "address" not in given:
        yield f".{ref_of(pod).namespace}.svc.{settings.cluster_domain}:"
    yield from (f"--{name}" for name, value in given.items() if value != "false")
    gpus = [amount for name, amount in (limits or EMPTY).items() if name.endswith("/gpu")]
    if gpus and Quantity.parse(gpus[0]).units and "num-gpus" not in given and "resources" not in group:
        yield f"--num-gpus={Quantity.parse(gpus[0]).units}"


def _submitter_faults(containers: tuple[Tree, ...] | None, job: Tree) -> Iterator[str]:
    script = " ".join(
        word for one in containers or () for word in (*one.get("command", ()), *one.get("args", ()))
    )
    words = [word for word in job["spec"].get("entrypoint", "").split() if word.replace(".", "").isalnum()]
    words += ["--runtime-env-json"] if embedded_mapping(job["spec"].get("runtimeEnvYAML", "")) else []
    words += [flag for field, flag in _SUBMIT_FLAGS.items() if job["spec"].get(field)]
    yield from (f"`{word}` in its command" for word in words if word not in script)


def _has_lost_its_cluster(world: World, job: Tree) -> bool:
    """As it is, or as the cache may still hold it or a namesake. The token goes with the cluster."""
    ref = ref_of(job)
    past = (change.before for change in world.undelivered if change.target == ref and change.before)
    return not all(world.get("RayCluster", truth.cluster_name(one), ref.namespace) for one in (job, *past))


def _call_faults(world: World, call: Effect) -> Iterator[str]:
    root, request = world.objects.get(call.target), call.sent
    if root is None or root["kind"] not in ("RayJob", "RayService"):
        return
    if (
        cluster_spec(root).get("authOptions") == {"mode": "token"}
        and "x-ray-authorization" not in request.headers
        and not (request.url.endswith("/stop") and _has_lost_its_cluster(world, root))
    ):
        yield "the cluster's token"
    if request.url.endswith("/api/jobs/"):
        environment = embedded_mapping(root["spec"].get("runtimeEnvYAML", ""))
        wanted = {
            "entrypoint": root["spec"].get("entrypoint"),
            "metadata": root["spec"].get("metadata", EMPTY),
        }
        yield from _lacking(
            {**wanted, "runtime_env": environment.thaw() if environment else {}}, freeze(request.body)
        )
        for unit in ("Cpus", "Gpus"):
            if root["spec"].get(f"entrypointNum{unit}") and not request.body.get(
                f"entrypoint_num_{unit.lower()}"
            ):
                yield f"entrypointNum{unit}"
