"""An upgrade that moves the traffic in steps, over the Gateway API. `stepping` decides, and this acts.

The route is the truth about traffic, and each cluster about its capacity. A pass changes one of them, and
the status follows what it then sees. So no lost write, and no restart, can skip or repeat a step.
"""

from datetime import datetime, timedelta

from attrs import evolve

from ..._codec.kubernetes import ENDPOINT_SLICE, SERVICE
from ..._codec.scalars import moment
from ...engine.controller import Reads
from ...engine.draft import Draft
from ...engine.feature import Feature
from ...model import Object, Problem, RayCluster, RayService, Ref
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.cluster import ClusterCondition
from ...model.ray.service import SideStatus, UpgradeOptions
from .. import gates
from ..kinds import RAY_SERVICE
from ..network.stable_services import keep_stable_head_service
from . import gateway
from .capacity import capacity_of, in_doubt, resize
from .gateway import GATEWAY, HTTP_ROUTE, Split
from .goal import matches_goal
from .retirement import retire_clusters
from .rollout import choose_pending, is_outgoing, locked_out, point_former_services, tend
from .serve import Reading, has_serving_pod, running_config
from .serve_config import ProxyLocation, last_config, proxy_location, record_configs
from .sides import Sides, read_sides
from .status import Routing, plan_status, side_status
from .stepping import ALL, Finish, Hold, Resize, Share, Shift, next_step

_BLIP = timedelta(seconds=10)  # without a serving pod, while the head is ready
_SILENCE = timedelta(seconds=60)  # from the dashboard of a ready head
_TIMER = "since/"


def plan_incremental(draft: Draft[RayService], options: UpgradeOptions) -> None:
    route = gateway.own(draft.objects, draft.root, HTTP_ROUTE)
    if route and gateway.is_overtaken(route, draft.root):
        _forget(draft, route)
    else:
        _Pass(draft, options).run()


def _forget(draft: Draft[RayService], route: Object) -> None:
    """After a time under KubeRay, our records would put weights and capacities back as we left them."""
    reason = "another operator has moved the traffic since this was recorded"
    steps = [
        draft.annotate(cluster, {keys.CAPACITY: None}, reason, "forget")
        for cluster in draft.objects.owned(RayCluster, draft.root)
        if keys.CAPACITY in cluster.meta.annotations
    ]
    draft.annotate(route, {keys.TRAFFIC: None}, reason, "forget", *steps)


class _Pass:
    def __init__(self, draft: Draft[RayService], options: UpgradeOptions) -> None:
        self.draft, self.options, self.service = draft, options, draft.root
        self.sides = read_sides(draft.objects, self.service)
        self.live = list(filter(None, (self.sides.active, self.sides.pending)))
        self.route = gateway.own(draft.objects, self.service, HTTP_ROUTE)
        self.routed = gateway.split_of(self.route, (cluster.name for cluster in self.live))
        self.split = self.routed if self.routed.weights else _stored_split(self.service, self.sides)
        if self.split.since is None:  # KubeRay keeps it only in the status
            moved = (self.service.status.side(name).last_traffic_migrated_time for name in self.split.shares)
            self.split = evolve(self.split, since=max(filter(None, moved), default=None))
        self.read_back: dict[str, str] = {}  # the configs of outgoing clusters that were taken over
        self.timers = {key: draft.notes.pop(key) for key in list(draft.notes) if key.startswith(_TIMER)}
        self.readings: dict[str, Reading] = {}
        self.note = ""  # what the upgrade waits for
        self.rolling_back = self.rolled_back = False
        self.gateway = gateway.keep_gateway(draft, options.gateway_class_name)
        draft.require(HTTP_ROUTE)

    def run(self) -> None:
        draft, active, pending = self.draft, self.sides.active, self.sides.pending
        for cluster in self.live:
            if (text := running_config(draft, cluster)) and not matches_goal(self.service, cluster):
                self.read_back[cluster.name] = text
        record_configs(draft, self.live, self.read_back)
        if active and pending:
            self._with_two(active, pending)
        else:
            # A cluster that has gone comes back only once the route has let go of it.
            if not (active and self.split.shares.get(self.sides.pending_name)):
                self.sides = choose_pending(draft, self.sides)
            if active or self.sides.pending:
                self._with_one(active or self.live[0])
        if self.sides.active:
            keep_stable_head_service(draft, self.sides.active)
            point_former_services(draft, self.sides.active)
        retire_clusters(draft, (self.sides.active_name, self.sides.pending_name))
        self._report()

    def _with_one(self, cluster: RayCluster) -> None:
        old = cluster is self.sides.active
        share = self._share(cluster, old=old, outgoing=is_outgoing(self.service, self.sides, cluster))
        if share.capacity < ALL:
            resize(self.draft, cluster, ALL, "it is the only cluster")
            return
        if not old:
            if self.readings[cluster.name].obstacle or cluster.terminating:
                self._hold(cluster.ref, share.obstacle)
                return
            self.sides = Sides(active_name=cluster.name, active=cluster, pending_name="", pending=None)
        if share.obstacle:
            self._hold(cluster.ref, share.obstacle)
        if share.traffic == ALL or not self.routed.weights or share.accepted or share.out_of_reach:
            self._route({cluster.name: ALL})

    def _with_two(self, active: RayCluster, pending: RayCluster) -> None:
        draft, options = self.draft, self.options
        reverted = matches_goal(self.service, active) and not active.terminating
        wanted = not reverted and matches_goal(self.service, pending)
        refusal = locked_out(self.service, active) if wanted else None
        wanted = wanted and not refusal
        old = self._share(active, old=True, outgoing=not reverted)
        new = self._share(pending, old=False, outgoing=not wanted)
        # There is no going back to a cluster that neither serves nor is asked for.
        self.rolling_back = not (wanted or (not reverted and old.lost and new.traffic == ALL))
        giver, receiver = (new, old) if self.rolling_back else (old, new)
        shares = {old.name: old.traffic, new.name: new.traffic}
        applied = bool(self.gateway and self.route) and self._awaited() is None and self._is_routed(shares)
        step = next_step(
            giver, receiver, surge=options.max_surge_percent, step=options.step_size_percent, applied=applied
        )
        match step:
            case Resize(share, capacity, reason):
                resize(draft, active if share.old else pending, capacity, reason)
            case Shift(share, traffic, urgent) if urgent or self._interval_is_over(share, traffic):
                shares = {name: traffic if name == share.name else ALL - traffic for name in shares}
            case Hold(Share() as share, reason):
                self._hold((active if share.old else pending).ref, reason)
            case Finish(share):
                shares = {share.name: ALL}
                if share.old:
                    self.rolling_back, self.rolled_back = False, True
                    self.sides = choose_pending(draft, evolve(self.sides, pending_name="", pending=None))
        if refusal and self.rolling_back:  # at its end, `choose_pending` says so
            draft.report_problem(refusal)
        self._route(shares)
        if giver.in_doubt and self._lacks_config(active if giver.old else pending):
            message = f"cluster {giver.name} keeps its capacity, since its Serve config is not on record"
            draft.report("warning", "SurgeExceeded", message)

    def _share(self, cluster: RayCluster, *, old: bool, outgoing: bool) -> Share:
        draft, name = self.draft, cluster.name
        reading = self.readings[name] = tend(draft, cluster, outgoing=outgoing)
        reachable = gateway.keep_backend(draft, cluster)
        proxied = proxy_location(self.service.spec) is not ProxyLocation.DISABLED
        emptied = reading.answered and not reading.applications
        serving = not cluster.terminating and not emptied and (not proxied or has_serving_pod(draft, cluster))
        down = not holds(cluster.status.conditions, ClusterCondition.HEAD_READY) or cluster.terminating
        capacity, traffic = capacity_of(self.service, cluster), self.split.shares.get(name, 0)
        lacks = "" if reachable else f"it has no Service {gateway.backend_of(name)}"
        lacks = lacks or ("" if serving else f"none of its pods is ready and labelled {keys.SERVE}=true")
        # Without answers nothing is known, and so no timer starts.
        failing = reading.asked and not serving
        silent = reading.asked and not reading.answered and in_doubt(cluster)
        return Share(
            name=name,
            old=old,
            capacity=ALL if capacity is None else capacity,
            traffic=traffic,
            serving=serving and reachable,
            lost=failing and (down or (traffic > 0 and self._lasts(f"failing/{name}", _BLIP))),
            accepted=reading.current,
            in_doubt=in_doubt(cluster),
            out_of_reach=down
            or (outgoing and self._lacks_config(cluster))
            or (silent and self._lasts(f"silent/{name}", _SILENCE)),
            obstacle=reading.obstacle or lacks or ("" if reading.current else "its capacity is in doubt"),
        )

    def _lacks_config(self, cluster: RayCluster) -> bool:
        return cluster.name not in self.read_back and last_config(self.service, cluster) is None

    def _lasts(self, trouble: str, length: timedelta) -> bool:
        """Whether every pass for this long has called this."""
        draft, key = self.draft, _TIMER + trouble
        since = min(moment(self.timers[key]), draft.now) if key in self.timers else draft.now
        draft.notes[key] = since.isoformat()
        if draft.now < since + length:
            draft.wake_at(since + length, "see whether a cluster's trouble has lasted")
        return draft.now >= since + length

    def _interval_is_over(self, receiver: Share, traffic: int) -> bool:
        interval = timedelta(seconds=self.options.interval_seconds)
        consequence = f"cluster {receiver.name} goes from {receiver.traffic}% to {traffic}% of the traffic"
        since = self.split.since if receiver.name in self.split.shares else self.draft.now
        return since is None or self.draft.due(since, interval, consequence)

    def _is_routed(self, shares: dict[str, int]) -> bool:
        assert self.route is not None
        return self.routed.shares == shares and gateway.routes_by(self.route, shares)

    def _route(self, shares: dict[str, int]) -> None:
        since = self.split.since if shares == self.split.shares else None
        split = Split.of(shares, since or self.draft.now.replace(microsecond=0))
        if self.gateway or self.route:
            gateway.route_to_clusters(self.draft, split, self.live)

    def _hold(self, target: Ref, reason: str) -> None:
        self.note = self.note or f"{target.kind.partition('.')[0]} {target.name}: {reason}"
        if all(wait.target != target for wait in self.draft.waits):
            self.draft.wait(target, "readiness", reason)

    def _awaited(self) -> tuple[Ref, str] | None:
        found = self.gateway and gateway.awaited(self.gateway, self.route)
        return (found[0].ref, found[1]) if found else None

    def _report(self) -> None:
        sides = self.sides
        if awaited := self._awaited():
            self.draft.wait(awaited[0], "readiness", awaited[1])
            if not gateway.lags(self.route):  # which passes, and is not worth a write at every step
                self.note = ""
                self._hold(*awaited)
        active = self._side(sides.active_name, sides.active, ALL)
        pending = self._side(sides.pending_name, sides.pending, 0 if sides.active else ALL)
        if sides.active and active.target_capacity is None and pending.target_capacity:
            active = evolve(active, target_capacity=ALL)
        obstacle: Problem | None = next(iter(self.draft.obstacles), None)
        routing = Routing(
            fronts=[gateway.backend_of(name) for name, percent in self.split.shares.items() if percent],
            blocked=None if self.gateway and self.route else obstacle,
            note=self.note,
            rolling_back=self.rolling_back,
            rolled_back=self.rolled_back,
        )
        asked = all(reading.asked for reading in self.readings.values())
        plan_status(self.draft, active, pending, routing, may_time_out=sides.active is None and asked)

    def _side(self, name: str, cluster: RayCluster | None, first_capacity: int) -> SideStatus:
        stored = self.service.status.side(name)
        side = side_status(name, cluster, self.readings.get(name), stored)
        if not name:
            return side
        traffic = self.split.shares.get(name, None if cluster is None else stored.traffic_routed_percent)
        moved: datetime | None = stored.last_traffic_migrated_time
        if traffic != stored.traffic_routed_percent:
            moved = None if traffic is None else self.split.since or self.draft.now.replace(microsecond=0)
        return evolve(
            side,
            target_capacity=capacity_of(self.service, cluster) if cluster else first_capacity,
            traffic_routed_percent=traffic,
            last_traffic_migrated_time=moved,
        )


def _stored_split(service: RayService, sides: Sides) -> Split:
    """For a route that has been deleted, or that is yet to be made."""
    if not sides.active:
        return Split()
    stored = service.status.side(sides.pending_name)
    if (moved := stored.traffic_routed_percent) is None or not 0 <= moved <= ALL:
        return Split.of({sides.active_name: ALL})
    shares = {sides.active_name: ALL - moved, sides.pending_name: moved}
    return Split.of(shares, stored.last_traffic_migrated_time)


def _is_incremental(service: RayService) -> bool:
    return service.spec.incremental


def _gateway_name(service: RayService) -> list[str]:
    return [gateway.name_of(GATEWAY, service)] if service.spec.incremental else []


def _route_name(service: RayService) -> list[str]:
    return [gateway.name_of(HTTP_ROUTE, service)] if service.spec.incremental else []


def _backends(service: RayService) -> list[str]:
    sides = service.status.active_service_status, service.status.pending_service_status
    return [gateway.backend_of(side.ray_cluster_name) for side in sides if service.spec.incremental]


INCREMENTAL_UPGRADES = Feature(
    name="incremental upgrades",
    of=RAY_SERVICE,
    enabled=gates.INCREMENTAL,
    applies=_is_incremental,
    owns=gateway.KINDS,
    reads=[
        Reads(GATEWAY, _gateway_name),
        Reads(HTTP_ROUTE, _route_name),
        Reads(SERVICE, _backends),
        Reads(ENDPOINT_SLICE, _backends, label=keys.SLICE_OF),
    ],
)
