"""Why a pod will not start, or will not go: from its own fields, its Events and its node."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import attrs

from ..engine.termination import is_stuck
from ..engine.wording import counted, duration, listed
from ..model import ContainerState, CreatePod, Pod, Report, Resource
from ..model._frozen import timestamp
from . import _causes
from ._causes import MOST_ALIKE, account
from ._dump import Dump, kubectl, note, see, warning
from ._loose import at, condition, entry, items, text

KUBERAY = "KubeRay v1.7.0"
# A pod keeps the Events of the stages that it has got past.
_SCHEDULING = ("FailedScheduling", "FailedScaleUp")
_CREATING = (
    "FailedMount",
    "FailedAttachVolume",
    "FailedMapVolume",
    "FailedCreatePodSandBox",
    "NetworkNotReady",
)
_NOT_CREATED = ("", "ContainerCreating", "PodInitializing")


def diagnose_pods(
    dump: Dump, root: Resource, pods: Sequence[Pod], creates: Sequence[CreatePod] = ()
) -> list[Report]:
    """`creates` are the pods that the plan adds, which may take the place of some that are going."""
    return [
        *_causes.nodes(dump, root, pods),
        *_disruptions(dump, root, pods),
        *_terminating(dump, root, [pod for pod in pods if pod.terminating], creates),
        *_unready(dump, root, [pod for pod in pods if not (pod.ready or pod.terminating)]),
    ]


def _who(pods: Sequence[Pod]) -> str:
    noun = f"{pods[0].node_type} pod".lstrip()
    if len(pods) == 1:
        return f"{noun} {pods[0].name} is"
    return f"{counted(len(pods), noun)} ({listed([pod.name for pod in pods])}) are"


def _state(container: ContainerState, noun: str = "container") -> str:
    if container.state == "terminated":
        what = f"exited with code {container.exit_code}"
    else:
        what = "is waiting" if container.state == "waiting" else "is still running"
    words = ": ".join(filter(None, (f"{noun} {container.name} {what}", container.reason, container.message)))
    if last := container.previous:
        words += f"; it last exited with code {last.exit_code}" + (f" ({last.reason})" if last.reason else "")
    return words


def _own_account(pod: Pod) -> str:
    """Kubernetes' account of a pod that is not ready, most specific first."""
    trouble = pod.trouble
    if pod.gates:
        return f"held by scheduling gate {', '.join(pod.gates)}"
    if trouble is None:
        return ""
    if trouble.reason or trouble.message:
        return ": ".join(filter(None, (trouble.reason, trouble.message)))
    if trouble.init_container:
        return _state(trouble.init_container, "init container")
    if trouble.container:
        return _state(trouble.container)
    return ": ".join(filter(None, (trouble.unready_reason, trouble.unready_message)))


def _from_events(dump: Dump, pod: Pod, own: str) -> tuple[str, ...]:
    """What the Events of its present stage add to a pod's own account."""
    if not dump.about("Event", pod):
        return ()
    waiting = pod.trouble and (pod.trouble.init_container or pod.trouble.container)
    created = pod.phase != "Pending" or (waiting and (waiting.started or waiting.reason not in _NOT_CREATED))
    past = ["BackOff", *(_SCHEDULING if pod.node else ()), *(_CREATING if created else ())]
    past += ["FailedScheduling"] if pod.trouble and pod.trouble.message else []
    past += ["Failed"] if pod.phase == "Running" and not waiting else []
    events = _causes.latest_events(dump, pod, but=past)
    # The kubelet repeats a container's reason as "Error: ImagePullBackOff".
    words = [(account(e), (text(e, "message") or text(e, "note")).removeprefix("Error: ")) for e in events]
    return tuple(whole for whole, message in words if message not in own)


def _unready(dump: Dump, root: Resource, pods: Sequence[Pod]) -> Iterator[Report]:
    """One finding for each cause, so that a thousand pods with one bad image make one."""
    by_cause: dict[tuple[str, ...], list[Pod]] = {}
    accounts: dict[tuple[str, ...], str] = {}
    for pod in sorted(pods, key=lambda pod: (pod.node_type, pod.name)):
        own = _own_account(pod)
        why = "; Event ".join([own or "its status gives no reason", *_from_events(dump, pod, own)])
        key: tuple[str, ...] = (
            pod.node_type,
            pod.phase,
            why.replace(pod.name, "<pod>").replace(pod.uid, "<uid>").replace(pod.ip or "<ip>", "<ip>"),
        )
        by_cause.setdefault(key, []).append(pod)
        accounts.setdefault(key, why)
    for key, alike in list(by_cause.items())[:MOST_ALIKE]:
        first = alike[0]
        age = f", created {duration(dump.now - first.created)} ago" if first.created else ""
        state = "running but not ready" if first.phase == "Running" else first.phase
        why = dump.quote(root, accounts[key] if len(alike) == 1 else key[-1], first)
        found = warning(root, "PodNotReady", f"{_who(alike)} {state}{age}: {why}", remedy=_next_step(first))
        yield attrs.evolve(found, code="PodFailsReadiness") if _only_fails_its_probe(dump, first) else found
    if len(by_cause) > MOST_ALIKE:
        yield warning(root, "PodNotReady", f"pods are unready for {len(by_cause) - MOST_ALIKE} more reasons")


def _only_fails_its_probe(dump: Dump, pod: Pod) -> bool:
    trouble, fields = pod.trouble, dump.fields(pod.ref)
    lost = text(condition(dump.nodes.get(pod.node), "Ready"), "status") not in ("", "True")
    if lost or pod.phase != "Running" or not trouble or trouble.container or trouble.init_container:
        return False
    first = text(next(iter(items(fields, "spec", "containers")), None), "name")
    return at(entry(items(fields, "status", "containerStatuses"), "name", first), "ready") is not True


def _next_step(pod: Pod) -> str:
    culprit = pod.trouble and (pod.trouble.init_container or pod.trouble.container)
    if culprit and culprit.started:
        earlier = ["--previous"] if culprit.state == "waiting" else []
        return f"see: {kubectl(pod.namespace, 'logs', pod.name, '-c', culprit.name, *earlier)}"
    return see(pod.namespace, "pod", pod.name)


def _disruptions(dump: Dump, root: Resource, pods: Sequence[Pod]) -> Iterator[Report]:
    by_cause: dict[tuple[str, str], list[Pod]] = {}
    for pod in pods:
        if pod.terminating or not pod.ready:
            disruption = condition(dump.fields(pod.ref), "DisruptionTarget")
            message = text(disruption, "message")
            if disruption.get("status") == "True" and not (message and message in _own_account(pod)):
                by_cause.setdefault((pod.node_type, account(disruption)), []).append(pod)
    for (_, why), alike in list(by_cause.items())[:MOST_ALIKE]:
        message = f"{_who(alike)} being taken away: {dump.quote(root, why)}"
        yield warning(root, "PodDisrupted", message, remedy=see(root.meta.namespace, "pod", alike[0].name))


def _terminating(
    dump: Dump, root: Resource, pods: Sequence[Pod], creates: Sequence[CreatePod]
) -> Iterator[Report]:
    oldest_first = sorted(pods, key=lambda pod: (pod.deletion_timestamp, pod.name))
    unclaimed = list(creates)
    for pod in oldest_first[:MOST_ALIKE]:
        if heir := next((create for create in unclaimed if create.group == pod.group), None):
            unclaimed.remove(heir)
        yield _going(dump, root, pod, heir)
    if rest := oldest_first[MOST_ALIKE:]:
        yield note(root, "PodTerminating", f"and {counted(len(rest), 'more terminating pod')}")


def _going(dump: Dump, root: Resource, pod: Pod, heir: CreatePod | None) -> Report:
    assert pod.deletion_timestamp is not None
    now, grace = dump.now, timedelta(seconds=pod.grace_seconds)
    past, deleted = now - pod.deletion_timestamp, pod.deletion_timestamp - grace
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
    if why := dump.quote(root, _own_account(pod), pod):
        details.append(f"{'why it failed' if pod.phase == 'Failed' else 'last state'}: {why}")
    if pod.index is not None:
        follows = f", so its replacement gets index {heir.index}" if heir else ""
        details.append(f"it keeps replica index {pod.index} until it is gone{follows}")
    if heir and pod.node_type:
        details.append(
            f"{KUBERAY} does not replace a terminating pod: it stays one short until this one goes"
        )
    if pod.node_type == "head" and not pod.finished:
        details.append("it may still be running, so no new head is created until it stops or goes")
    if not is_stuck(pod, now, dump.snapshot.settings.stuck_threshold):
        return note(root, "PodTerminating", f"{_who([pod])} terminating: {timing}", *details)
    killing = [e for e in _causes.latest_events(dump, pod) if text(e, "reason") == "FailedKillPod"]
    details += [f"Event {dump.quote(root, account(event), pod)}" for event in killing[:1]]
    remedies = ["it stays until its finalizers are removed, by whatever added them or by hand"] * bool(
        pod.finalizers
    )
    # A kubelet that has finished with a pod sets its grace period to 0.
    if pod.node and (pod.grace_seconds or not pod.finalizers):
        remedies.append(
            f"only its node's kubelet can finish the deletion; see: {kubectl('', 'get', 'node', pod.node)}"
        )
    return warning(
        root, "PodStuck", f"{_who([pod])} stuck terminating: {timing}", *details, remedy="; ".join(remedies)
    )
