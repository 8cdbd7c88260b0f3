"""The codes of `validate`. The manual's table is generated from them."""

from enum import StrEnum
from typing import Self

from ..model import Problem
from ..model._errors import Level


class Stage(StrEnum):
    """When a mistake shows."""

    FILE = "The file"
    KUBECTL = "kubectl refuses it"
    SERVER = "The API server refuses it"
    POD = "The API server refuses its pods"
    SERVICE = "The API server refuses its Service"
    NEEDED = "The API server refuses an object that its pods need"
    OPERATOR = "The operator refuses it"
    RUNNING = "It starts, and may not work"


class Code(StrEnum):
    stage: Stage
    meaning: str

    def __new__(cls, code: str, stage: Stage, meaning: str) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.stage, member.meaning = code, stage, meaning
        return member

    @property
    def level(self) -> Level:
        return "warning" if self.stage is Stage.RUNNING else "invalid"

    def at(self, path: str, message: str, remedy: str = "") -> Problem:
        return Problem(path, message, code=self.value, level=self.level, remedy=remedy)

    UNREADABLE_FILE = "UnreadableFile", Stage.FILE, "It is not YAML or JSON, or is past a limit"

    UNKNOWN_KIND = "UnknownKind", Stage.KUBECTL, "`kind` or `apiVersion` is misspelt or missing"
    UNKNOWN_FIELD = "UnknownField", Stage.KUBECTL, "A field is misspelt or misplaced. A lax client drops it"

    WRONG_TYPE = "WrongType", Stage.SERVER, "Such as a number for text, or `cpu: 0.5` without quotes"
    MISSING_FIELD = "MissingField", Stage.SERVER, "A required field is absent"
    BAD_VALUE = "BadValue", Stage.SERVER, "A value is not among the choices, or is out of range"
    REPEATED_ENTRY = "RepeatedEntry", Stage.SERVER, "Two entries of a list have one name, port or mount path"
    BAD_METADATA = "BadMetadata", Stage.SERVER, "The resource's name, namespace, labels or annotations"
    IMMUTABLE = "ImmutableField", Stage.SERVER, "The field cannot be changed. Only `diff` can know"

    NO_IMAGE = "NoImage", Stage.POD, "A container has no image"
    NO_VOLUME = "MountWithoutVolume", Stage.POD, "A mount names no volume of the pod"
    BAD_RESOURCES = "BadResources", Stage.POD, "A request above its limit, a GPU with no limit, a bad name"
    BAD_NAME = "BadName", Stage.POD, "A name, label or key has characters that it may not, or too many"
    BAD_POD = "BadPodField", Stage.POD, "Any other rule of a pod: probes, ports, tolerations, affinity"
    BAD_SERVICE = "BadService", Stage.SERVICE, "The type, name or annotations of a head or serve Service"
    BAD_CLAIM = "BadClaim", Stage.NEEDED, "The size, class or access modes of embedded GCS storage"
    BAD_POLICY = "BadNetworkRule", Stage.NEEDED, "A port, protocol, peer or CIDR in `networkPolicy`"

    UNREADABLE = "Unreadable", Stage.OPERATOR, "The resource does not fit its kind's class"
    GATE_OFF = "FeatureGateOff", Stage.OPERATOR, "It needs a gate that `--feature-gates` leaves off"
    CLUSTER_NAME = "InvalidRayClusterMetadata", Stage.OPERATOR, "A RayCluster's name"
    CLUSTER = "InvalidRayClusterSpec", Stage.OPERATOR, "A rule of a RayCluster's spec"
    JOB_NAME = "InvalidRayJobMetadata", Stage.OPERATOR, "A RayJob's name"
    JOB = "InvalidRayJobSpec", Stage.OPERATOR, "A rule of a RayJob's spec"
    SERVICE_NAME = "InvalidRayServiceMetadata", Stage.OPERATOR, "A RayService's name or annotations"
    SERVICE = "InvalidRayServiceSpec", Stage.OPERATOR, "A rule of a RayService's spec"
    CRON_JOB = "InvalidRayCronJobSpec", Stage.OPERATOR, "A RayCronJob's name, schedule or template"

    REPEATED_KEY = "RepeatedKey", Stage.RUNNING, "A mapping has a key twice, and the first is lost"
    OLD_VERSION = "DeprecatedVersion", Stage.RUNNING, "`ray.io/v1alpha1`"
    MISSPELT = "MisspeltField", Stage.RUNNING, "In a kind of your own, a field resembles one of its class"
    NOT_PLANNED = "NotPlanned", Stage.RUNNING, "The operator does not plan it, so its rules were not checked"
    NO_EFFECT = "NoEffect", Stage.RUNNING, "A field is accepted and does nothing"
    DOUBTFUL = "DoubtfulSetting", Stage.RUNNING, "Any other doubt, such as a feature's own"
    BAD_IMAGE = "BadImage", Stage.RUNNING, "No registry can have that image, as with an unfilled placeholder"
    BAD_REFERENCE = "BadReference", Stage.RUNNING, "No claim, Secret, ConfigMap or GPU has such a name"
    ODD_UNIT = "OddUnit", Stage.RUNNING, "Such as `memory: 4m`, or `cpu: 500M`"
    REPLICAS = "ReplicasOutOfBounds", Stage.RUNNING, "`replicas` is outside `minReplicas` to `maxReplicas`"
    VERSIONS = "VersionsDiffer", Stage.RUNNING, "The head, workers and `rayVersion` differ in Ray or Python"
    RAY_NOT_FIRST = "RayContainerNotFirst", Stage.RUNNING, "`ray start` is run in another container"
    NEVER_STARTS = "RayNeverStarts", Stage.RUNNING, "`ray start` comes after a command that does not end"
    START_PARAM = "BadStartParam", Stage.RUNNING, "`ray start` exits on one of `rayStartParams`"
    AUTOSCALER = "AutoscalerFails", Stage.RUNNING, "Ray's autoscaler finds no CPU count, or no worker group"
    NO_DASHBOARD = "DashboardOutOfReach", Stage.RUNNING, "The operator cannot reach a job's or service's Ray"
    NO_ENTRYPOINT = "NoEntrypoint", Stage.RUNNING, "A job has nothing to run"
    RUNTIME_ENV = "BadRuntimeEnv", Stage.RUNNING, "Ray refuses or ignores a part of `runtimeEnvYAML`"
    SERVE_CONFIG = "BadServeConfig", Stage.RUNNING, "`serveConfigV2` is absent, not YAML, or refused by Serve"
    NO_SERVE_PORT = "NoServePort", Stage.RUNNING, "The head lists ports, and none is named `serve`"
    NO_PROXY = "ProxyOutOfReach", Stage.RUNNING, "Serve's proxy is not where the Service and probes look"
    LABEL_IGNORED = "SchedulerLabelIgnored", Stage.RUNNING, "A batch scheduler's label has no effect"
    SCHEDULER_LABEL = "BadSchedulerLabel", Stage.RUNNING, "Volcano would refuse a topology label's value"
    OVERRIDDEN = "SchedulerOverridden", Stage.RUNNING, "The operator replaces a template's `schedulerName`"
    NO_QUEUE = "NoQueue", Stage.RUNNING, "KAI Scheduler is given no queue"
    NO_POD_GROUP = "NoPodGroup", Stage.RUNNING, "Its pods wait for the PodGroup of a job that does not own it"


STAGES = {code.value: code.stage for code in Code}
