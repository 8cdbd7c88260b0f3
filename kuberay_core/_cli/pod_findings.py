"""What a pod's own fields say about why it will not start, or will not go."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import attrs

from ..engine.termination import is_stuck
from ..engine.wording import counted, duration, listed
from ..model import CreatePod, Pod, Snapshot
from ..model._frozen import timestamp
from ..model._pod import ContainerState
from .terminal import kubectl

KUBERAY = "KubeRay v1.7.0"
_MOST_PODS = 10  # described one by one; the waits name the rest


@attrs.frozen
class Finding:
    level: str  # info, warning, invalid or unsupported
    code: str
    message: str
    details: tuple[str, ...] = ()


def _state(container: ContainerState, noun: str = "container") -> str:
    if container.state == "terminated":
        what = f"exited with code {container.exit_code}"
    else:
        what = "is waiting" if container.state == "waiting" else "is still running"
    text = ": ".join(filter(None, (f"{noun} {container.name} {what}", container.reason, container.message)))
    if last := container.previous:
        text += f"; it last exited with code {last.exit_code}" + (f" ({last.reason})" if last.reason else "")
    return text


def cause(pod: Pod) -> str:
    """Kubernetes' own account of a pod that is not ready, most specific first."""
    trouble = pod.trouble
    if pod.gates:
        return f"held by scheduling gate {', '.join(pod.gates)}"
    if trouble is None:
        return ""
    if trouble.reason or trouble.message:
        return ": ".join(filter(None, (trouble.reason, trouble.message)))
    if trouble.init_container and pod.phase != "Running":
        return _state(trouble.init_container, "init container")
    if trouble.container:
        return _state(trouble.container)
    return ": ".join(filter(None, (trouble.unready_reason, trouble.unready_message)))


def unready(pods: Sequence[Pod], snapshot: Snapshot) -> Iterator[Finding]:
    """One finding for each cause, so that a thousand pods with one bad image make one."""
    by_cause: dict[tuple[str, str, str], list[Pod]] = {}
    for pod in pods:
        if not pod.ready:
            why = cause(pod).replace(pod.name, "<pod>") or "Kubernetes gives no reason"
            by_cause.setdefault((pod.node_type, pod.phase, why), []).append(pod)
    for (node_type, phase, why), alike in list(by_cause.items())[:_MOST_PODS]:
        first = alike[0]
        noun = f"{node_type} pod".lstrip()
        who = f"{noun} {first.name} is"
        if len(alike) > 1:
            who = f"{counted(len(alike), noun)} ({listed([pod.name for pod in alike])}) are"
        age = f", created {duration(snapshot.now - first.created)} ago" if first.created else ""
        state = "running but not ready" if phase == "Running" else phase
        look = kubectl(first.namespace, "describe", "pod", first.name)
        yield Finding("warning", "PodNotReady", f"{who} {state}{age}: {why}", (f"see: {look}",))
    if len(by_cause) > _MOST_PODS:
        yield Finding(
            "warning", "PodNotReady", f"pods are unready for {len(by_cause) - _MOST_PODS} more reasons"
        )


def terminating(pods: Sequence[Pod], creates: Sequence[CreatePod], snapshot: Snapshot) -> Iterator[Finding]:
    oldest_first = sorted(pods, key=lambda pod: (pod.deletion_timestamp, pod.name))
    claimed: set[str] = set()
    for pod in oldest_first[:_MOST_PODS]:
        heir = next((c for c in creates if c.group == pod.group and c.name not in claimed), None)
        claimed |= {heir.name} if heir else set()
        yield _terminating(pod, heir, snapshot)
    if rest := oldest_first[_MOST_PODS:]:
        yield Finding("info", "PodTerminating", f"and {counted(len(rest), 'more terminating pod')}")


def _terminating(pod: Pod, heir: CreatePod | None, snapshot: Snapshot) -> Finding:
    assert pod.deletion_timestamp is not None
    now, grace = snapshot.now, timedelta(seconds=pod.grace_seconds)
    past, deleted = now - pod.deletion_timestamp, pod.deletion_timestamp - grace
    stuck = is_stuck(pod, now, snapshot.settings.stuck_threshold)
    timing = (
        f"deleted at {timestamp(deleted)} ({duration(now - deleted)} {'ago' if deleted <= now else 'ahead'})"
    )
    if past < timedelta(0):
        timing += f", {duration(past)} of its {duration(grace)} grace period left"
    else:
        timing += f", {duration(past)} past its {duration(grace)} grace period"
    details = [
        f"node: {pod.node or 'none'}; finalizers: {', '.join(pod.finalizers) or 'none'}; phase: {pod.phase}"
    ]
    if why := cause(pod):
        details.append(f"{'why it failed' if pod.phase == 'Failed' else 'last state'}: {why}")
    if pod.index is not None:
        follows = f", so its replacement gets index {heir.index}" if heir else ""
        details.append(f"it keeps replica index {pod.index} until it is gone{follows}")
    if heir:
        details.append(
            f"{KUBERAY} does not replace a terminating pod: it stays one short until this one goes"
        )
    if pod.node_type == "head" and not pod.finished:
        details.append("it may still be running, so no new head is created until it stops or goes")
    if stuck and pod.finalizers:
        details.append("it stays until its finalizers are removed, by whatever added them or by hand")
    # A kubelet that has finished with a pod sets its grace period to 0.
    if stuck and pod.node and (pod.grace_seconds or not pod.finalizers):
        details.append(
            f"only its node's kubelet can finish the deletion; see: {kubectl('', 'get', 'node', pod.node)}"
        )
    state = "is stuck terminating" if stuck else "is terminating"
    return Finding(
        "warning" if stuck else "info",
        "PodStuck" if stuck else "PodTerminating",
        f"{pod.node_type} pod {pod.name} {state}: {timing}",
        tuple(details),
    )
