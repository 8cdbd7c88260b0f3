"""KubeRay as an operator value."""

from ..engine.operator import Operator
from .cluster.controller import CLUSTERS
from .cron.controller import CRON_JOBS
from .job.controller import JOBS
from .service.controller import SERVICES

KUBERAY = Operator((CLUSTERS, JOBS, SERVICES, CRON_JOBS))
