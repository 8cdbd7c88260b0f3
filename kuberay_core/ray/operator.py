"""KubeRay as an operator value."""

from ..engine.operator import Operator
from .cluster.controller import CLUSTERS
from .cron.controller import CRON_JOBS
from .cron.evidence import TICK_EVIDENCE
from .features.auth import TOKEN_AUTH
from .features.autoscaler import AUTOSCALER
from .features.collector import HISTORY_COLLECTOR
from .features.network_policy import NETWORK_POLICIES
from .features.redis import FAULT_TOLERANCE
from .features.route import ROUTES
from .features.storage import EMBEDDED_STORAGE
from .features.submitter_restart import SUBMITTER_RESTARTS
from .features.tls import MUTUAL_TLS
from .gangs import BATCH_SCHEDULING
from .job.controller import JOBS
from .kubernetes_proxy import PROXY_FEATURES
from .service.controller import SERVICES
from .service.incremental import INCREMENTAL_UPGRADES

# The features' order is that of their `env` entries in KubeRay's pods.
KUBERAY = Operator(
    (CLUSTERS, JOBS, SERVICES, CRON_JOBS),
    (
        AUTOSCALER,
        FAULT_TOLERANCE,
        EMBEDDED_STORAGE,
        TOKEN_AUTH,
        MUTUAL_TLS,
        HISTORY_COLLECTOR,
        NETWORK_POLICIES,
        ROUTES,
        SUBMITTER_RESTARTS,
        TICK_EVIDENCE,
        INCREMENTAL_UPGRADES,
        *PROXY_FEATURES,
        *BATCH_SCHEDULING,
    ),
)
