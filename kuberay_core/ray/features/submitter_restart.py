"""A sidecar submitter that the kubelet restarts. Its pod says how it is judged, not the gate."""

from ...engine.feature import Feature
from ...model import Settings
from ..job.script import restartable_sidecar_script
from ..job.submitter_manifest import Sidecar
from ..kinds import RAY_JOB
from . import gates


def _restart_on_failure(sidecar: Sidecar) -> None:
    script = restartable_sidecar_script(sidecar.job, sidecar.cluster.spec)
    sidecar.container.update(restartPolicy="OnFailure", args=[script])


def _gate_is_on(settings: Settings) -> bool:
    return settings.feature_gates[gates.SUBMITTER_RESTART]


SUBMITTER_RESTARTS = Feature(
    name="submitter restarts", of=RAY_JOB, enabled=_gate_is_on, edits={Sidecar: _restart_on_failure}
)
