"""What the API server refuses in a pod whose fields all have the right types.

A rule is keyed by a field's name and that of the field which holds it, with lists passed through. Where
versions of Kubernetes differ, the most lenient is followed.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from ipaddress import ip_address
from typing import Any

from .._codec.fields import Fields
from ..engine import syntax
from ..model import Problem
from ._codes import Code
from ._envelope import DNS_LABEL, LABEL_KEY, LABEL_VALUE, SUBDOMAIN, labels, tags, unfilled
from ._loose import amounts, at, items, mapping, text

Rule = Callable[[Any], Iterable[Problem]]

_ALIKE = {
    "initContainers": "containers",
    **dict.fromkeys(("livenessProbe", "startupProbe", "readinessProbe"), "probe"),
    **dict.fromkeys(("postStart", "preStop"), "hook"),
    **dict.fromkeys(("configMapKeyRef", "secretKeyRef"), "keyRef"),
    **dict.fromkeys(("configMapRef", "secretRef"), "ref"),
    "requiredDuringSchedulingIgnoredDuringExecution": "required",
    "preferredDuringSchedulingIgnoredDuringExecution": "preferred",
    "podAntiAffinity": "podAffinity",
}
_PORT_NAME = re.compile(r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_FIELD_PATH = re.compile(
    r"metadata\.(name|namespace|uid|(labels|annotations)\['.+'\])"
    r"|spec\.(nodeName|serviceAccountName|host)|status\.(hostIP|podIP)s?"
)
_OWN_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.*")
_OWN_AMOUNT = re.compile(rf"(limits|requests)\.({_OWN_RESOURCE.pattern})")
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "sleep")


def _such_that(test: Callable[[Any], object], message: str, code: Code = Code.BAD_POD) -> Rule:
    """Go cannot tell empty text from none."""
    return lambda value: () if value == "" or test(value) else [code.at("", message, unfilled(str(value)))]


def _one_of(*choices: str) -> Rule:
    return _such_that(choices.__contains__, f"must be one of {', '.join(choices)}")


def _optional_one_of(*choices: str) -> Rule:
    """For a field that Go keeps behind a pointer, where empty text is a value like any other."""
    rule = _one_of(*choices)
    return lambda value: rule(value or " ")


def _within(least: int, most: int = 2**31 - 1) -> Rule:
    message = f"must be at least {least}" if most == 2**31 - 1 else f"must be from {least} to {most}"
    return _such_that(lambda number: least <= number <= most, message)


def _needs(*keys: str) -> Rule:
    return lambda value: (
        Code.BAD_POD.at(key, "is required", f"add {key}") for key in keys if not value.get(key)
    )


def _exactly_one(*keys: str) -> Rule:
    message = f"needs exactly one of {', '.join(keys)}"
    return _such_that(lambda value: sum(key in value for key in keys) == 1, message)


def _all(*rules: Rule) -> Rule:
    return lambda value: (problem for rule in rules for problem in rule(value))


_subdomain = _such_that(syntax.is_subdomain, SUBDOMAIN, Code.BAD_NAME)
_dns_label = _such_that(syntax.is_dns_label, DNS_LABEL, Code.BAD_NAME)
_label_key = _such_that(syntax.is_label_key, LABEL_KEY, Code.BAD_NAME)
_port_name = _such_that(
    _PORT_NAME.fullmatch, "must be at most 15 lower-case letters, digits and '-'", Code.BAD_NAME
)
_relative = _such_that(
    lambda path: not path.startswith("/") and ".." not in path.split("/"), "must be relative, with no .."
)
_mode = _such_that(lambda mode: 0 <= mode <= 0o777, "must be at most 0777, which is octal, or 511")


def port_problems(port: int | str) -> Iterable[Problem]:
    return _port_name(port or "-") if isinstance(port, str) else _within(1, 65535)(port)


def _is_address(given: str) -> bool:
    try:
        return bool(ip_address(given))
    except ValueError:
        return False


def _repeats(entries: Iterable[tuple[str, object]], noun: str) -> Iterator[Problem]:
    seen: dict[object, str] = {}
    for path, key in entries:
        if key and seen.setdefault(key, path) != path:
            yield Code.BAD_POD.at(path, f"is also the {noun} of another entry", "keep one, or change one")


def _numbered(value: Fields, *keys: str) -> Iterator[tuple[str, Fields]]:
    return ((f"{key}[{n}]", one) for key in keys for n, one in enumerate(items(value, key)))


def _spec(spec: Fields) -> Iterator[Problem]:
    containers = list(_numbered(spec, "containers", "initContainers"))
    yield from _repeats(((f"{path}.name", one.get("name")) for path, one in containers), "name")
    volumes = {text(volume, "name") for volume in items(spec, "volumes")}
    claims = {text(claim, "name") for claim in items(spec, "resourceClaims")}
    for path, container in containers:
        for place, mount in _numbered(container, "volumeMounts", "volumeDevices"):
            if (name := text(mount, "name")) not in volumes:
                remedy = "add it to volumes, or correct the name"
                yield Code.NO_VOLUME.at(f"{path}.{place}.name", f"no volume is named {name}", remedy)
        for place, claim in _numbered(mapping(container, "resources"), "claims"):
            if text(claim, "name") not in claims:
                yield Code.BAD_RESOURCES.at(f"{path}.resources.{place}", "is not among resourceClaims")
        if path.startswith("init") and container.get("restartPolicy") != "Always":
            for key in container.keys() & {"lifecycle", "livenessProbe", "readinessProbe", "startupProbe"}:
                yield Code.BAD_POD.at(f"{path}.{key}", "needs restartPolicy: Always in an init container")
    yield from _host_ports(spec)
    if spec.get("dnsPolicy") == "None" and not at(spec, "dnsConfig", "nameservers"):
        yield Code.BAD_POD.at("dnsPolicy", "is None, which needs dnsConfig.nameservers")
    if spec.get("shareProcessNamespace") and spec.get("hostPID"):
        yield Code.BAD_POD.at("shareProcessNamespace", "cannot be combined with hostPID")
    if spec.get("ephemeralContainers"):
        yield Code.BAD_POD.at("ephemeralContainers", "cannot be set on a new pod", "remove it")
    if spec.get("nodeName") and spec.get("schedulingGates"):
        yield Code.BAD_POD.at("nodeName", "cannot be combined with schedulingGates")


def _host_ports(spec: Fields) -> Iterator[Problem]:
    taken = []
    for path, container in _numbered(spec, "containers"):
        for place, port in _numbered(container, "ports"):
            own = port.get("containerPort")
            number = port.get("hostPort") or (spec.get("hostNetwork") and own)
            if spec.get("hostNetwork") and number != own:
                yield Code.BAD_POD.at(f"{path}.{place}.hostPort", "must equal containerPort on hostNetwork")
            address = number and (number, port.get("protocol") or "TCP", text(port, "hostIP"))
            taken.append((f"{path}.{place}", address))
    yield from _repeats(taken, "host's port")


def _container(container: Fields) -> Iterator[Problem]:
    yield from _needs("name")(container)
    if not (image := text(container, "image")):
        yield Code.NO_IMAGE.at("image", "is required", "add image")
    elif image != image.strip():
        yield Code.BAD_POD.at("image", "must not start or end with white space")
    for field, key in (("ports", "name"), ("volumeMounts", "mountPath")):
        yield from _repeats(((f"{p}.{key}", one.get(key)) for p, one in _numbered(container, field)), key)
    for probe in ("livenessProbe", "startupProbe"):
        if (at(container, probe, "successThreshold") or 1) != 1:
            yield Code.BAD_POD.at(f"{probe}.successThreshold", "must be 1")
    security = mapping(container, "securityContext")
    if security.get("privileged") and security.get("allowPrivilegeEscalation") is False:
        yield Code.BAD_POD.at("securityContext", "cannot be privileged without allowPrivilegeEscalation")
    for path, mount in _numbered(container, "volumeMounts"):
        if mount.get("mountPropagation") == "Bidirectional" and not security.get("privileged"):
            yield Code.BAD_POD.at(f"{path}.mountPropagation", "is Bidirectional, which needs privileged")


def _resources(resources: Fields) -> Iterator[Problem]:
    limits, requests, code = amounts(resources, "limits"), amounts(resources, "requests"), Code.BAD_RESOURCES
    for field, given in (("limits", limits), ("requests", requests)):
        for name, amount in given.items():
            path, extended = f"{field}.{name}", "/" in name and "kubernetes.io/" not in name
            if not (syntax.is_label_key(name) and ("/" in name or _OWN_RESOURCE.fullmatch(name))):
                remedy = "use cpu, memory, ephemeral-storage, or a name such as nvidia.com/gpu"
                yield code.at(path, "is not a resource of a container", remedy)
            elif amount.nanos < 0:
                yield code.at(path, "must not be negative")
            elif extended and amount.millis % 1000:
                yield code.at(path, "must be a whole number")
            elif name.startswith("hugepages-") and {"cpu", "memory"}.isdisjoint({*limits, *requests}):
                yield code.at(path, "needs cpu or memory beside it")
            elif given is requests and (extended or name.startswith("hugepages-")):
                if name not in mapping(resources, "limits") or limits.get(name, amount) != amount:
                    yield code.at(path, "needs an equal limit", f"set limits.{name} to {amount}")
            elif given is requests and amount.millis > limits.get(name, amount).millis:
                yield code.at(path, f"is {amount}, above its limit {limits[name]}", "raise the limit")


def _env(entry: Fields) -> Iterator[Problem]:
    if not re.fullmatch("[ -<>-~]+", text(entry, "name")):
        yield Code.BAD_NAME.at("name", "must be printable ASCII, with no =", "give the value under value")
    if entry.get("value") and "valueFrom" in entry:
        yield Code.BAD_POD.at("valueFrom", "cannot be combined with value", "keep one of them")


def _source(source: Fields) -> Iterator[Problem]:
    yield from _exactly_one("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef")(
        source
    )
    if "fieldRef" in source and not _FIELD_PATH.fullmatch(text(source, "fieldRef", "fieldPath")):
        yield Code.BAD_POD.at("fieldRef.fieldPath", "is not a field that a variable can take")


def _toleration(toleration: Fields) -> Iterator[Problem]:
    exists, value = toleration.get("operator") == "Exists", text(toleration, "value")
    if not toleration.get("key") and not exists:
        yield Code.BAD_POD.at("operator", "must be Exists when there is no key")
    if exists and value:
        yield Code.BAD_POD.at("value", "must be empty when operator is Exists", "use operator: Equal")
    elif not syntax.is_label_value(value):
        yield Code.BAD_NAME.at("value", LABEL_VALUE, unfilled(value))
    if "tolerationSeconds" in toleration and toleration.get("effect") != "NoExecute":
        yield Code.BAD_POD.at("effect", "must be NoExecute when tolerationSeconds is set")


def _expression(expression: Fields) -> Iterator[Problem]:
    yield from _needs("key", "operator")(expression)
    operator, count = text(expression, "operator"), len(items(expression, "values"))
    if operator in ("In", "NotIn") and not count:
        yield Code.BAD_POD.at("values", f"is required for {operator}")
    elif operator in ("Exists", "DoesNotExist") and count:
        yield Code.BAD_POD.at("values", f"must be empty for {operator}")
    elif operator in ("Gt", "Lt") and count != 1:
        yield Code.BAD_POD.at("values", f"must have one entry for {operator}")


_RULES: dict[str, Rule] = {
    ".metadata": lambda metadata: tags(metadata, Code.BAD_NAME),
    ".spec": _spec,
    "spec.containers": _container,
    "spec.volumes": _all(_needs("name"), _such_that(lambda one: len(one) <= 2, "has more than one source")),
    "spec.hostAliases": _such_that(lambda alias: _is_address(text(alias, "ip")), "needs an IP address as ip"),
    "spec.schedulingGates": _needs("name"),
    "spec.topologySpreadConstraints": _needs("topologyKey", "whenUnsatisfiable"),
    "hostAliases.hostnames": lambda name: _subdomain(name or "-"),
    "matchExpressions.values": _such_that(syntax.is_label_value, LABEL_VALUE, Code.BAD_NAME),
    "resourceFieldRef.resource": _such_that(_OWN_AMOUNT.fullmatch, "must be such as limits.cpu"),
    "valueFrom.resourceFieldRef": _needs("resource"),
    "volumes.nfs": _needs("server", "path"),
    "hostPath.path": _such_that(lambda path: ".." not in path.split("/"), "must have no .."),
    "securityContext.seccompProfile": _needs("type"),
    "spec.nodeSelector": labels,
    "spec.tolerations": _toleration,
    "spec.restartPolicy": _one_of("Always", "OnFailure", "Never"),
    "spec.dnsPolicy": _one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    "spec.preemptionPolicy": _optional_one_of("PreemptLowerPriority", "Never"),
    "spec.activeDeadlineSeconds": _within(1),
    "containers.resources": _resources,
    "containers.env": _env,
    "containers.envFrom": _exactly_one("configMapRef", "secretRef"),
    "containers.probe": _exactly_one(*_HANDLERS[:4]),
    "containers.imagePullPolicy": _one_of("Always", "IfNotPresent", "Never"),
    "containers.restartPolicy": _optional_one_of("Always", "OnFailure", "Never"),
    "containers.terminationMessagePolicy": _one_of("File", "FallbackToLogsOnError"),
    "containers.volumeMounts": _needs("mountPath"),
    "lifecycle.hook": _exactly_one(*_HANDLERS),
    "env.valueFrom": _source,
    "envFrom.ref": _all(
        _needs("name"), lambda ref: _under("name", _subdomain(text(ref, "name").rstrip("-")))
    ),
    "valueFrom.keyRef": _needs("name", "key"),
    "keyRef.key": _such_that(
        re.compile(r"[-\w.]{1,253}", re.ASCII).fullmatch,
        "must be letters, digits, '-', '_' and '.'",
        Code.BAD_NAME,
    ),
    "ports.name": _port_name,
    "ports.containerPort": port_problems,
    "ports.hostPort": _within(0, 65535),
    "ports.protocol": _one_of("TCP", "UDP", "SCTP"),
    "httpGet.scheme": _one_of("HTTP", "HTTPS"),
    "volumeMounts.mountPropagation": _optional_one_of("None", "HostToContainer", "Bidirectional"),
    "volumes.configMap": _needs("name"),
    "volumes.secret": _needs("secretName"),
    "volumes.persistentVolumeClaim": _needs("claimName"),
    "volumes.hostPath": _needs("path"),
    "hostPath.type": _one_of(
        "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"
    ),
    "nfs.path": _such_that(lambda path: path.startswith("/"), "must start with /"),
    "seccompProfile.type": _one_of("RuntimeDefault", "Localhost", "Unconfined"),
    "tolerations.operator": _one_of("Equal", "Exists", "Gt", "Lt"),
    "tolerations.effect": _one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
    "nodeAffinity.required": _needs("nodeSelectorTerms"),
    "podAffinity.required": _needs("topologyKey"),
    "preferred.podAffinityTerm": _needs("topologyKey"),
    "preferred.weight": _within(1, 100),
    "labelSelector.matchLabels": labels,
    "matchExpressions.operator": _one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"),
    "topologySpreadConstraints.maxSkew": _within(1),
    "topologySpreadConstraints.whenUnsatisfiable": _one_of("DoNotSchedule", "ScheduleAnyway"),
    **{
        f"{holder}.{field}": rule
        for holders, fields, rule in (
            ("spec", "serviceAccountName serviceAccount", _subdomain),
            ("spec", "nodeName priorityClassName runtimeClassName", _subdomain),
            ("spec", "hostname subdomain", _dns_label),
            ("containers volumes", "name", _dns_label),
            ("keyRef", "name", _subdomain),
            ("tolerations matchExpressions", "key", _label_key),
            ("schedulingGates", "name", _label_key),
            ("nodeSelectorTerms preference labelSelector", "matchExpressions", _expression),
            ("httpGet tcpSocket grpc", "port", port_problems),
            ("probe hook", "exec", _needs("command")),
            ("probe", "initialDelaySeconds timeoutSeconds periodSeconds failureThreshold", _within(0)),
            ("securityContext", "runAsUser runAsGroup fsGroup", _within(0)),
            ("volumeMounts", "subPath subPathExpr", _relative),
            ("items", "path", _relative),
            ("configMap secret", "items", _needs("key", "path")),
            ("podAffinityTerm required", "topologyKey", _label_key),
            ("configMap secret projected downwardAPI items", "defaultMode mode", _mode),
        )
        for holder in holders.split()
        for field in fields.split()
    },
}


def _under(path: str, problems: Iterable[Problem]) -> Iterator[Problem]:
    return (problem.under(path) for problem in problems)


def pod_problems(pod: Fields) -> list[Problem]:
    """Of a pod or a template, as plain JSON."""
    found: list[Problem] = []
    _walk(pod, "", "", found)
    return found


def _walk(fields: Fields, holder: str, path: str, found: list[Problem]) -> None:
    for key, value in fields.items():
        name = _ALIKE.get(key, key)
        rule = _RULES.get(f"{holder}.{name}")
        if rule or isinstance(value, dict | list):
            for position, one in enumerate(value) if isinstance(value, list) else [(None, value)]:
                place = path + key if position is None else f"{path}{key}[{position}]"
                for problem in rule(one) if rule else ():
                    found.append(problem.under(place))
                if isinstance(one, dict):
                    _walk(one, name, f"{place}.", found)
