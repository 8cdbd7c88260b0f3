"""The suites of Ray's kinds. They share no decision code with the planners."""

import attrs

from ...model._frozen import Json
from ...ray.kinds import RAY_CLUSTER, RAY_CRON_JOB, RAY_JOB, RAY_SERVICE
from .._suite import Aspect, Choose, Suite
from . import (
    capacity,
    cron,
    features,
    gangs,
    incremental,
    invariants,
    manifests,
    moves,
    openings,
    settled,
    surroundings,
    worlds,
)


def _clusters(choose: Choose) -> list[Json]:
    return [manifests.ray_cluster(choose), *choose([[], [], [manifests.bystander()]])]


def _jobs(choose: Choose) -> list[Json]:
    return [manifests.ray_job(choose)]


def _services(choose: Choose) -> list[Json]:
    return [manifests.ray_service(choose)]


ASPECTS: tuple[Aspect, ...] = (
    # One line for each.
    features.ASPECT,
    capacity.ASPECT,
    gangs.ASPECT,
    incremental.ASPECT,
)

_PLAIN = (
    Suite(
        kind=RAY_CLUSTER,
        manifests=_clusters,
        share=9,
        edits=moves.edit,
        faults=moves.fault,
        complete=moves.with_kueue,
        openings=openings.of_clusters,
        shortfalls=settled.cluster_shortfalls,
        exemptions=invariants.CLUSTER_EXEMPTIONS,
        invariants=invariants.OF_CLUSTERS,
        worlds=[worlds.CLUSTER],
    ),
    Suite(
        kind=RAY_JOB,
        manifests=_jobs,
        share=6,
        edits=moves.edit,
        faults=moves.fault,
        openings=openings.of_jobs,
        shortfalls=settled.job_shortfalls,
        exemptions=invariants.JOB_EXEMPTIONS,
        invariants=invariants.OF_JOBS,
        worlds=[worlds.JOB],
    ),
    Suite(
        kind=RAY_SERVICE,
        manifests=_services,
        share=3,
        edits=moves.edit,
        faults=moves.fault,
        openings=openings.of_services,
        shortfalls=settled.service_shortfalls,
        exemptions=invariants.SERVICE_EXEMPTIONS,
        invariants=invariants.OF_SERVICES,
        worlds=[worlds.SERVICE],
    ),
    Suite(
        kind=RAY_CRON_JOB,
        manifests=cron.manifests,
        edits=cron.edit,
        faults=cron.fault,
        complete=cron.complete,
        openings=cron.openings,
        invariants=cron.INVARIANTS,
    ),
)
SUITES = tuple(
    attrs.evolve(
        suite, dress=surroundings.dress, settings=surroundings.settings, optional=surroundings.OPTIONAL
    ).joined_by(*ASPECTS)
    for suite in _PLAIN
)
