"""A sidecar submitter that the kubelet restarts. Its pod says how it is judged, not the gate."""

from ...engine.feature import Feature
from .. import gates
from ..job.script import restartable_sidecar_script
from ..job.submitter_manifest import Sidecar
from ..kinds import RAY_JOB


def _restart_on_failure(sidecar: Sidecar) -> None:
    script = restartable_sidecar_script(sidecar.job, sidecar.cluster.spec)
    sidecar.container.update(restartPolicy="OnFailure", args=[script])


SUBMITTER_RESTARTS = Feature(
    name="submitter restarts",
    of=RAY_JOB,
    enabled=gates.SUBMITTER_RESTART,
    edits={Sidecar: _restart_on_failure},
)
