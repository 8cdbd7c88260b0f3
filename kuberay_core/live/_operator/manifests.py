"""The objects that run the operator in a cluster, with the least RBAC that its options need."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from ..._codec.kinds import Kind
from ...model._frozen import Json
from .options import Options

CONFIG_PATH = "/etc/kuberay/config.yaml"
_RBAC = "rbac.authorization.k8s.io"
_READS = ("get", "list", "watch")
_LOCKED_DOWN = {
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def webhook_path(kind: Kind[Any]) -> str:
    version = kind.api_version.rpartition("/")[2]
    return f"/validate-{kind.group.replace('.', '-')}-{version}-{kind.name.lower()}"


@attrs.frozen(kw_only=True)
class Installation:
    options: Options
    image: str
    name: str
    namespace: str
    replicas: int
    arguments: Sequence[str]  # of `run`
    environ: Mapping[str, str]
    has_config: bool  # in a ConfigMap of this name

    def objects(self) -> Iterator[Json]:
        """No Namespace is among them: deleting these must not take everything else in it."""
        yield self._object("v1", "ServiceAccount")
        yield from self._access()
        yield self._deployment()
        if self.options.webhook:
            yield from self._webhook()

    @property
    def _labels(self) -> Json:
        return {"app.kubernetes.io/name": "kuberay-core", "app.kubernetes.io/instance": self.name}

    @property
    def _cluster_wide_name(self) -> str:
        return f"{self.name}-{self.namespace}"

    def _object(self, api: str, kind: str, name: str = "", where: str | None = None, **body: Any) -> Json:
        place = {} if where == "" else {"namespace": where or self.namespace}
        metadata = {"name": name or self.name, **place, "labels": self._labels}
        return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}

    def _access(self) -> Iterator[Json]:
        options, configuration = self.options, self.options.configuration
        routes = bool(options.openshift) and not configuration.ingress_on_openshift
        rules = options.operator.rules(attrs.evolve(configuration.settings, openshift=routes))
        if options.dry_run:
            rules = [{**rule, "verbs": [verb for verb in rule["verbs"] if verb in _READS]} for rule in rules]
        if configuration.namespaces:
            unscoped = {(k.group, k.plural) for k in options.operator.kinds.values() if not k.namespaced}
            for namespace in configuration.namespaces:
                yield from self._role(self._cluster_wide_name, namespace, _part(rules, unscoped, False))
            rules = _part(rules, unscoped, True)
        yield from self._role(self._cluster_wide_name, "", rules)
        if election := options.election(self.namespace, "any"):
            leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
            own = {**leases, "resourceNames": [election.name], "verbs": ["get", "watch", "update"]}
            name = f"{self._cluster_wide_name}-leader-election"
            yield from self._role(name, election.namespace, [{**leases, "verbs": ["create"]}, own])

    def _role(self, name: str, namespace: str, rules: list[Json]) -> Iterator[Json]:
        kind = "Role" if namespace else "ClusterRole"
        if rules := [rule for rule in rules if rule["resources"] and rule["verbs"]]:
            yield self._object(f"{_RBAC}/v1", kind, name, namespace, rules=rules)
            yield self._object(
                f"{_RBAC}/v1",
                f"{kind}Binding",
                name,
                namespace,
                roleRef={"apiGroup": _RBAC, "kind": kind, "name": name},
                subjects=[{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
            )

    def _deployment(self) -> Json:
        options, volumes = self.options, list(self._volumes())
        ports = {"http": options.metrics, "probes": options.probes, "webhook": options.webhook}
        container: Json = {
            "name": "operator",
            "image": self.image,
            "command": ["kuberay-core", "run"],
            "args": [argument.replace("$(", "$$(") for argument in self.arguments],
            "env": [{"name": name, "value": value} for name, value in self.environ.items()],
            "ports": [{"name": name, "containerPort": at.port} for name, at in ports.items() if at],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
            "securityContext": _LOCKED_DOWN,
            "volumeMounts": [{"name": name, "mountPath": path} for name, path, _ in volumes],
        }
        for probe, path in (("liveness", "/healthz"), ("readiness", "/readyz")) if options.probes else ():
            timings = {
                "periodSeconds": 5,
                "timeoutSeconds": 5,
                "failureThreshold": 12 if probe == "liveness" else 3,
            }
            container[f"{probe}Probe"] = {"httpGet": {"path": path, "port": "probes"}, **timings}
        pod = {
            "serviceAccountName": self.name,
            "terminationGracePeriodSeconds": 40,
            "containers": [{key: value for key, value in container.items() if value}],
            **({"volumes": [{"name": name, **source} for name, _, source in volumes]} if volumes else {}),
        }
        spec = {
            "replicas": self.replicas,
            "strategy": {"type": "RollingUpdate" if options.elects else "Recreate"},
            "selector": {"matchLabels": self._labels},
            "template": {"metadata": {"labels": self._labels}, "spec": pod},
        }
        return self._object("apps/v1", "Deployment", spec=spec)

    def _volumes(self) -> Iterator[tuple[str, str, Json]]:
        if self.has_config:
            yield "config", posixpath.dirname(CONFIG_PATH), {"configMap": {"name": self.name}}
        if log_file := self.options.configuration.fields.log_file:
            yield "logs", posixpath.dirname(log_file), {"emptyDir": {}}
        if self.options.webhook:
            yield "tls", self.options.webhook_cert_dir, {"secret": {"secretName": f"{self.name}-webhook"}}

    def _webhook(self) -> Iterator[Json]:
        """cert-manager makes the certificate, and tells the API server to trust it."""
        name, configuration = f"{self.name}-webhook", self.options.configuration
        ports = [{"port": 443, "targetPort": "webhook"}]
        yield self._object("v1", "Service", name, spec={"selector": self._labels, "ports": ports})
        yield self._object("cert-manager.io/v1", "Issuer", name, spec={"selfSigned": {}})
        spec = {"secretName": name, "dnsNames": [f"{name}.{self.namespace}.svc"], "issuerRef": {"name": name}}
        yield self._object("cert-manager.io/v1", "Certificate", name, spec=spec)
        among = {
            "key": "kubernetes.io/metadata.name",
            "operator": "In",
            "values": [*configuration.namespaces],
        }
        hooks = [
            {
                "name": f"v{kind.name.lower()}.kb.io",
                "clientConfig": {
                    "service": {"name": name, "namespace": self.namespace, "path": webhook_path(kind)}
                },
                "rules": [
                    {
                        "apiGroups": [kind.group],
                        "apiVersions": [kind.api_version.rpartition("/")[2]],
                        "resources": [kind.plural],
                        "operations": ["CREATE", "UPDATE"],
                    }
                ],
                "namespaceSelector": {"matchExpressions": [among]} if configuration.namespaces else {},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "failurePolicy": "Fail",
            }
            for kind in (
                c.kind for c in self.options.operator.controllers if c.enabled(configuration.settings)
            )
        ]
        api, kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        found = self._object(api, kind, self._cluster_wide_name, "", webhooks=hooks)
        found["metadata"]["annotations"] = {"cert-manager.io/inject-ca-from": f"{self.namespace}/{name}"}
        yield found


def _part(rules: list[Json], kinds: set[tuple[str, str]], inside: bool) -> list[Json]:
    """The rules, with only the resources that are, or are not, of these groups and plurals."""

    def belongs(rule: Json, resource: str) -> bool:
        return ((rule["apiGroups"][0], resource.partition("/")[0]) in kinds) == inside

    return [{**rule, "resources": [r for r in rule["resources"] if belongs(rule, r)]} for rule in rules]
