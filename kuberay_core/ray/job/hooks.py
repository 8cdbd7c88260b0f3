"""What a RayJob's features may edit, in place."""

import attrs

from ...engine.snapshots import operator_of
from ...model import RayCluster, RayJob, Snapshot
from ...model._frozen import Json


@attrs.frozen(kw_only=True, eq=False, repr=False)
class JobHook:
    snapshot: Snapshot
    job: RayJob

    def offer(self) -> None:
        """Let each feature that applies to the job edit this."""
        operator_of(self.snapshot).features_of(self.job.kind).edit(self, self.job, self.snapshot.settings)


@attrs.frozen(kw_only=True, eq=False, repr=False)
class JobCluster(JobHook):
    """The cluster that the job is about to create."""

    manifest: Json


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Submitter(JobHook):
    """The pod template of the submitter Job."""

    cluster: RayCluster
    manifest: Json


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Attempt(JobHook):
    """An attempt that is under way. The first cause that is added, with its reason, fails it."""

    failures: list[tuple[str, str]] = attrs.Factory(list)
