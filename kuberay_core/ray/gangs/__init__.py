"""Batch schedulers, which start all of a cluster's pods or none."""

from . import kai, labels, plugins, volcano, workloads, yunikorn

BATCH_SCHEDULING = (
    *labels.FEATURES,
    *volcano.FEATURES,
    *yunikorn.FEATURES,
    *kai.FEATURES,
    *plugins.FEATURES,
    *workloads.FEATURES,
)
