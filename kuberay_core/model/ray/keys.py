"""The labels, annotations, finalizers and fixed names that objects carry."""

CLUSTER = "ray.io/cluster"
NODE_TYPE = "ray.io/node-type"
GROUP = "ray.io/group"
IDENTIFIER = "ray.io/identifier"
REPLICA_INDEX = "ray.io/worker-group-replica-index"
REPLICA_NAME = "ray.io/worker-group-replica-name"
HOST_INDEX = "ray.io/replica-host-index"
SERVE = "ray.io/serve"
HEADLESS_FOR = "ray.io/headless-worker-svc"
ORIGIN_KIND = "ray.io/originated-from-crd"
ORIGIN_NAME = "ray.io/originated-from-cr-name"
SLICE_OF = "kubernetes.io/service-name"

FT_ENABLED = "ray.io/ft-enabled"
STORAGE_NAMESPACE = "ray.io/external-storage-namespace"
NO_HEAD_RESTART = "ray.io/disable-provisioned-head-restart"
KUBERAY_VERSION = "ray.io/kuberay-version"
IDLE_FINALIZER = "ray.io/idle-termination-cleanup-finalizer"
GROUP_COUNT = "ray.io/num-worker-groups"

# Ours. Users' objects store these, so their meaning is fixed: see docs/formats.md.
OWN_PREFIX = "kuberay-core/"
SPEC_HASH = OWN_PREFIX + "spec-hash"
HASH_VERSION = OWN_PREFIX + "hash-version"
CURRENT_HASH_VERSION = "2"
HASH_VERSIONS = ("1", CURRENT_HASH_VERSION)
SUBMITTER_POD = OWN_PREFIX + "submitter-pod-uid"
JOB_END = OWN_PREFIX + "end"
SERVE_CONFIG = OWN_PREFIX + "serve-config"
SERVE_CONFIG_IN_DOUBT = OWN_PREFIX + "serve-config-in-doubt"
DELETE_AFTER = OWN_PREFIX + "delete-after"

KUEUE_ELASTIC = "kueue.x-k8s.io/elastic-job"  # both an annotation and a scheduling gate
KUEUE_POD_SET = "kueue.x-k8s.io/podset"
KUEUE_SLICE = "kueue.x-k8s.io/workload-slice-name"
KUEUE_WORKLOAD = "kueue.x-k8s.io/workload"

HEAD_GROUP = "headgroup"
SUBMITTER = "ray-job-submitter"
OPERATOR = "ray.io/kuberay-operator"
