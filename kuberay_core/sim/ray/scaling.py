"""The loop of Ray's autoscaler, under a demand for tasks. Loops that would do nothing are skipped."""

from collections import Counter
from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from rpds import HashTrieMap, HashTrieSet

from ...model import FrozenMap, InputError, Ref
from ...model._numbers import INT32_MAX
from ...model.ray import keys
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.values import Effect, Task
from .._user import chosen_root
from ..kubernetes import kubelet
from ..stored import EMPTY, Tree, dig, label, name_of, ref_of, terminating, uid_of
from . import autoscaler, lookups
from .autoscaler import WHO
from .tasks import Load, Shape, node_shape, score, taken_by, task_shape

_LOOP = timedelta(seconds=5)
_MOST_OPEN_REQUESTS = 10
_REQUEST_FAILS = 4 * timedelta(seconds=600)  # it is queued again three times, with no second patch
_NEVER_JOINED = timedelta(seconds=3600)
_HEAD = ""  # in place of a group's name


class Stage(Enum):
    STARTING = 1  # its pod exists, and has not joined
    RUNNING = 2
    STOPPED = 3  # drained or dead, and yet to be named for deletion
    NAMED = 4


class Instance(NamedTuple):
    group: str
    stage: Stage
    since: datetime  # when it was first seen, joined, or last ran a task
    load: Load = ()


class Group(NamedTuple):
    shape: Shape
    least: int = 0  # in pods
    most: int = 0
    idle_timeout: timedelta = timedelta(0)


class Scaler(NamedTuple):
    began: datetime
    demand: FrozenMap[Shape, int] = FrozenMap()
    head: str = ""  # the UID of the pod in whose memory the rest is
    instances: FrozenMap[str, Instance] = FrozenMap()  # by pod
    touched: "HashTrieSet[str]" = HashTrieSet()  # pods that have changed since the last loop
    queued: FrozenMap[str, int] = FrozenMap()  # by group, instances that it has yet to request
    requests: tuple[tuple[str, datetime], ...] = ()  # those that have no pod, oldest first
    waiting: int = 0  # tasks
    failure: str = ""


class ScalingState(NamedTuple):
    scalers: "HashTrieMap[Ref, Scaler]" = HashTrieMap()
    waiting: int = 0  # tasks, in all clusters
    waited: float = 0  # by all of them, in seconds, up to `since`
    since: datetime | None = None

    def seconds_waited(self, now: datetime) -> float:
        return self.waited + self.waiting * (now - (self.since or now)).total_seconds()


def _store(sim: Context, ref: Ref, scaler: Scaler | None) -> None:
    state = sim.state(SCALING)
    more = (scaler.waiting if scaler else 0) - (state.scalers[ref].waiting if ref in state.scalers else 0)
    scalers = state.scalers.insert(ref, scaler) if scaler else state.scalers.discard(ref)
    account = (state.waiting + more, state.seconds_waited(sim.now), sim.now) if more else state[1:]
    sim.set_state(SCALING, ScalingState(scalers, *account))


def _configured(spec: Tree) -> tuple[dict[str, Group], str]:
    """The groups, and why the autoscaler cannot read them, if so. Ray runs tasks on the others even then."""
    failures = [] if spec.get("workerGroupSpecs") else ["the cluster has no worker group"]

    def shape_of(group: Tree) -> Shape:
        try:
            return node_shape(group)
        except InputError as error:
            failures.append(str(error))
            return ()

    usual = dig(spec, "autoscalerOptions", "idleTimeoutSeconds", default=60)
    groups = {_HEAD: Group(shape_of(spec.get("headGroupSpec", EMPTY)))}
    for group in spec.get("workerGroupSpecs", ()):
        hosts, idle = autoscaler.hosts_of(group), timedelta(seconds=group.get("idleTimeoutSeconds", usual))
        bounds = group.get("minReplicas", 0) * hosts, group.get("maxReplicas", INT32_MAX) * hosts
        groups[group["groupName"]] = Group(shape_of(group), *bounds, idle)
    return groups, next(iter(failures), "")


def _take(waiting: Counter[Shape], load: Load, most: int) -> int:
    """Give up to `most` nodes this same load, as would be done one by one. Returns how many got it."""
    count = min(most, *(waiting[shape] // each for shape, each in load))
    waiting -= Counter({shape: each * count for shape, each in load})
    return count


class _Loop:
    """A working copy of one autoscaler's memory."""

    def __init__(self, sim: Context, cluster: Tree, scaler: Scaler) -> None:
        self.sim, self.cluster, self.scaler, self.ref = sim, cluster, scaler, ref_of(cluster)
        (self.groups, self.failure), self.instances = _configured(cluster["spec"]), dict(scaler.instances)
        self.queued, self.requests = Counter(scaler.queued), list(scaler.requests)
        self.waiting = Counter[Shape]()

    def remembered(self) -> Scaler:
        return self.scaler._replace(
            instances=FrozenMap(self.instances),
            queued=FrozenMap(+self.queued),
            requests=tuple(self.requests),
            waiting=self.waiting.total(),
        )

    def in_stage(self, stage: Stage) -> list[tuple[str, Instance]]:
        return [entry for entry in self.instances.items() if entry[1].stage is stage]

    def look(self, name: str) -> None:
        sim, known = self.sim, self.instances.get(name)
        pod = sim.objects.get(Ref("Pod", self.ref.namespace, name))
        if pod is None or terminating(pod) or lookups.cluster_ref(pod) != self.ref:
            self.instances.pop(name, None)
            return
        if known is None:
            known = Instance(
                _HEAD if lookups.is_head(pod) else label(pod, keys.GROUP), Stage.STARTING, sim.now
            )
            if request := next((each for each in self.requests if each[0] == known.group), None):
                self.requests.remove(request)
        running = kubelet.is_running(sim, pod)
        if known.stage is Stage.STARTING and running:
            known = Instance(known.group, Stage.RUNNING, sim.now)
        elif known.stage is Stage.RUNNING and not running:
            known = Instance(known.group, Stage.STOPPED, sim.now)
        self.instances[name] = known

    def run_tasks(self) -> None:
        """Ray's own part: tasks start on the oldest nodes that have room, and end on the newest."""
        nodes, self.waiting = self.in_stage(Stage.RUNNING), Counter(self.scaler.demand)
        for load, count in Counter([node.load for _, node in nodes]).items():
            self.waiting.subtract({shape: tasks * count for shape, tasks in load})
        for name, node in reversed(nodes):
            if not (surplus := -self.waiting):
                break
            if ended := [
                (shape, -min(count, surplus[shape])) for shape, count in node.load if shape in surplus
            ]:
                self._reload(name, tuple(ended))
        self.waiting, full = +self.waiting, set()
        for name, node in self.in_stage(Stage.RUNNING) if self.waiting else ():
            if (node.group, node.load) not in full and node.group in self.groups:
                if taken := taken_by(self.groups[node.group].shape, node.load, self.waiting):
                    self._reload(name, taken)
                else:
                    full.add((node.group, node.load))

    def _reload(self, name: str, change: Load) -> None:
        node, load = self.instances[name], Counter(dict(self.instances[name].load))
        load.update(dict(change))
        self.waiting.subtract(dict(change))
        self.instances[name] = Instance(node.group, node.stage, self.sim.now, tuple(sorted((+load).items())))

    def why_it_fails(self) -> str:
        strangers = {node.group for _, node in self.in_stage(Stage.RUNNING)} - self.groups.keys()
        return self.failure or (f"group {min(strangers)} runs, and is not in the spec" if strangers else "")

    def decide(self) -> list[datetime]:
        """Returns the times after which another loop may do something, if nothing else changes."""
        now = self.sim.now
        self.requests = [r for r in self.requests if now < r[1] + _REQUEST_FAILS and r[0] in self.groups]
        self.queued = Counter({name: count for name, count in self.queued.items() if name in self.groups})
        for name, node in self.in_stage(Stage.STARTING):
            if now >= node.since + _NEVER_JOINED:
                self.instances[name] = node._replace(stage=Stage.STOPPED)
        stopped, starting = self.in_stage(Stage.STOPPED), self.in_stage(Stage.STARTING)
        coming = self.queued + Counter(
            [name for name, _ in self.requests] + [node.group for _, node in starting]
        )
        running = Counter([node.group for _, node in self.in_stage(Stage.RUNNING)])
        sizes = coming + running
        self._grow(coming, sizes)
        wakes = [wake for name in self.groups if name != _HEAD for wake in self._shrink(name, sizes[name])]
        patched = self._name(stopped) | self._request(running)
        wakes += [node.since + _NEVER_JOINED - _LOOP for _, node in starting[:1]]
        wakes += [since + _REQUEST_FAILS - _LOOP for _, since in self.requests[:1]]
        return [now] if patched else wakes

    def _grow(self, coming: Counter[str], sizes: Counter[str]) -> None:
        """Nodes that are on their way count as empty ones. What no group can take causes no patch."""
        waiting = +self.waiting
        for name, group in self.groups.items():
            below = max(group.least - sizes[name], 0)
            self.queued[name] += below
            sizes[name] += below
            empty = coming[name] + below
            while empty and (taken := taken_by(group.shape, (), waiting)):
                empty -= _take(waiting, taken, empty)
        while waiting:
            open_groups = [
                (name, group.shape) for name, group in self.groups.items() if sizes[name] < group.most
            ]
            options = [
                (name, shape, taken) for name, shape in open_groups if (taken := taken_by(shape, (), waiting))
            ]
            if not options:
                return
            name, _, taken = max(options, key=lambda option: score(*option[1:]))
            count = _take(waiting, taken, self.groups[name].most - sizes[name])
            self.queued[name] += count
            sizes[name] += count

    def _shrink(self, name: str, size: int) -> list[datetime]:
        """It stops those that have not joined first, then the longest idle, then the least used."""
        group, now = self.groups[name], self.sim.now
        cancelled = min(max(size - group.most, 0), self.queued[name])
        self.queued[name] -= cancelled
        over, spare = size - cancelled - group.most, size - cancelled - group.least
        live = (Stage.STARTING, Stage.RUNNING)
        candidates = [
            (node.stage is Stage.RUNNING, sum(dict(node.load).values()), node.since, pod)
            for pod, node in self.instances.items()
            if (over > 0 or not node.load) and node.group == name and node.stage in live
        ]
        wakes = []
        for joined, busy, since, pod in sorted(candidates):
            idle = joined and not busy and spare > 0
            if over > 0 or (idle and now - since > group.idle_timeout):
                self.instances[pod] = Instance(name, Stage.STOPPED, now)
                over, spare = over - 1, spare - 1
                wakes.append(now)
            elif idle:
                return [*wakes, since + group.idle_timeout]
        return wakes

    def _name(self, stopped: list[tuple[str, Instance]]) -> bool:
        named: dict[str, list[str]] = {}
        for name, node in stopped:
            named.setdefault(node.group, []).append(name)
        if not (named.keys() & self.groups.keys() - {_HEAD} and self._patch({}, named)):
            return False
        self.instances |= {name: node._replace(stage=Stage.NAMED) for name, node in stopped}
        return True

    def _request(self, running: Counter[str]) -> bool:
        speed = (
            1 if dig(self.cluster, "spec", "autoscalerOptions", "upscalingMode") == "Conservative" else 1000
        )
        room, launched = _MOST_OPEN_REQUESTS - len(self.requests), {}
        for name in self.groups:
            if count := min(self.queued[name], speed * max(running[name], 1), room):
                launched[name], room = count, room - count
        if not launched:
            return False
        self.queued.subtract(launched)  # a launch that is refused is planned again
        if patched := self._patch(launched, {}):
            self.requests += [(name, self.sim.now) for name, count in launched.items() for _ in range(count)]
        return patched

    def _patch(self, launched: dict[str, int], named: dict[str, list[str]]) -> bool:
        cluster = self.sim.objects.get(self.ref)
        if cluster is None or autoscaler.is_blocked(self.sim, cluster):
            return False
        if autoscaler.is_version_1(cluster):
            self.requests = []
        live = Counter([node.group for node in self.instances.values()])
        autoscaler.change_sizes(self.sim, cluster, live, launched, named)
        return True


class RunAutoscaler(Task):
    def run(self, sim: Context) -> None:
        cluster, scaler = sim.objects.get(self.target), sim.state(SCALING).scalers.get(self.target)
        if cluster is None or scaler is None:
            return
        head = next(
            (h for h in lookups.heads(sim.objects, *self.target[1:]) if kubelet.is_running(sim, h)), None
        )
        if head is None:
            _store(sim, self.target, Scaler(scaler.began, scaler.demand, waiting=sum(scaler.demand.values())))
            return
        if uid_of(head) != scaler.head:
            pods = HashTrieSet(map(name_of, lookups.pods(sim.objects, *self.target[1:])))
            scaler = Scaler(scaler.began, scaler.demand, uid_of(head), touched=pods)
        loop = _Loop(sim, cluster, scaler._replace(touched=HashTrieSet()))
        for name in sorted(scaler.touched):
            loop.look(name)
        loop.run_tasks()
        scales = cluster["spec"].get("enableInTreeAutoscaling")
        failure = loop.why_it_fails() if scales else ""
        if failure not in ("", scaler.failure):
            sim.note(WHO, f"fails in every loop: {failure}", self.target)
        wakes = loop.decide() if scales and not failure and autoscaler.begin_loop(sim, cluster) else []
        _store(sim, self.target, loop.remembered()._replace(failure=failure))
        if wakes:
            _loop_after(sim, self.target, scaler, max(min(wakes), sim.now))


def _loop_after(sim: Context, ref: Ref, scaler: Scaler, time: datetime) -> None:
    sim.later(RunAutoscaler(ref), scaler.began + _LOOP * ((time - scaler.began) // _LOOP + 1) - sim.now)


def _demand(sim: Context, event: events.Demand) -> bool:
    root = chosen_root(sim, event)
    for cluster in lookups.clusters_of(sim.objects, root)[:1] if root else ():
        ref = ref_of(cluster)
        scaler = sim.state(SCALING).scalers.get(ref) or Scaler(sim.now)
        shape = task_shape(event.resources)
        loop = _Loop(sim, cluster, scaler._replace(demand=FrozenMap({**scaler.demand, shape: event.tasks})))
        loop.run_tasks()  # they start and end at once, so a node is idle from this instant
        if event.tasks and not any(taken_by(group.shape, (), {shape: 1}) for group in loop.groups.values()):
            needs = " and ".join(f"{amount} {name}" for name, amount in event.resources.items())
            sim.note(WHO, f"finds no group that says it has room for a task of {needs}", ref)
        _store(sim, ref, loop.remembered())
        _loop_after(sim, ref, scaler, sim.now)
        return True
    return False


def _notice_pod(sim: Context, change: Effect) -> None:
    scalers = sim.state(SCALING).scalers
    if not scalers or label(change.latest, keys.NODE_TYPE) not in ("head", "worker"):
        return
    if scaler := scalers.get(ref := lookups.cluster_ref(change.latest)):
        _store(sim, ref, scaler._replace(touched=scaler.touched.insert(change.target.name)))
        _loop_after(sim, ref, scaler, sim.now)


def _notice_cluster(sim: Context, change: Effect) -> None:
    if scaler := sim.state(SCALING).scalers.get(change.target):
        if change.after is None:
            _store(sim, change.target, None)
        elif dig(change.before, "spec") is not change.after["spec"]:
            _loop_after(sim, change.target, scaler, sim.now)


SCALING = Actor(
    "the loop of Ray's autoscaler",
    ScalingState(),
    wakes_on={"Pod": _notice_pod, "RayCluster": _notice_cluster},
    handles={events.Demand: _demand},
)
