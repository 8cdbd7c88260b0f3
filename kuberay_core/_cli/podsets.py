"""`kuberay-core podsets`."""

import click

from ..explain._workloads import workloads_in
from ..model import Settings
from ..model._frozen import Json
from ..ray.kueue.values import PodSet, Workload
from .inputs import Found, read_objects, with_file
from .options import clock, output_option, paths_argument, settings_options
from .terminal import say, say_json, say_table


@click.command(short_help="Show the pod sets that Kueue derives for each Ray resource.")
@paths_argument
@settings_options
@output_option
def podsets(paths: tuple[str, ...], settings: Settings | None, output: str) -> None:
    """Show the pod sets that Kueue derives, and where they fall short of the real pods.

    PATH is a file or directory of manifests or of `kubectl get -o yaml|json`; - is standard input.
    Exits 0, 1 if a resource is invalid or unsupported, 2 if the input cannot be read.
    """
    found = read_objects(paths)
    workloads, notes = workloads_in([one.fields for one in found], clock(None), settings)
    reports = [(report, found[position]) for position, workload in workloads for report in workload.reports]
    if output == "json":
        say_json([_as_json(workload, found[position]) for position, workload in workloads])
    else:
        if rows := [_row(workload, pod_set) for _, workload in workloads for pod_set in workload.pod_sets]:
            say_table([("RESOURCE", "POD SET", "COUNT", "TOTAL REQUESTS"), *rows])
        for report, source in reports:
            say(f"{report.level}: {report.root}: {with_file(report, source)}")
    for note in notes:
        say(note, err=output == "json")
    if any(report.level in ("invalid", "unsupported") for report, _ in reports):
        raise SystemExit(1)


def _row(workload: Workload, pod_set: PodSet) -> tuple[str, ...]:
    requests = " ".join(f"{name}={amount}" for name, amount in pod_set.requests.items())
    return str(workload.root), pod_set.name, str(pod_set.count), requests or "none"


def _as_json(workload: Workload, source: Found) -> Json:
    return {
        **workload.root._asdict(),
        "podSets": [
            {"name": s.name, "count": s.count, "requests": {name: str(q) for name, q in s.requests.items()}}
            for s in workload.pod_sets
        ],
        "reports": [
            {"level": report.level, "code": report.code, "message": with_file(report, source)}
            for report in workload.reports
        ],
    }
