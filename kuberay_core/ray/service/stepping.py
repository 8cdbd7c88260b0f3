"""The next step of an incremental upgrade, from the numbers alone.

One cluster gives traffic and the other receives it: the new one in an upgrade, the old one in a rollback.
The receiver grows by the surge, takes traffic step by step until it is full, and then the giver shrinks.

- Traffic goes only to a cluster that serves, and never beyond the capacity that Ray has accepted.
- Capacity is cut only once the Gateway has applied the weights, and never below a cluster's weight.
- The receiver grows only while the two add up to 100 at most, so they stay within 100 plus the surge.
- Serving outranks the surge and the interval: a cluster that stops serving loses its traffic at once.
"""

from typing import NamedTuple, TypeAlias

import attrs

ALL = 100  # percent


@attrs.frozen(kw_only=True)
class Share:
    """One cluster's part in the upgrade."""

    name: str
    old: bool
    capacity: int
    traffic: int
    serving: bool = True  # it has a pod to take requests
    lost: bool = False  # it has none, and this is more than one missed health check
    accepted: bool = True  # Ray has just answered, and has this capacity
    in_doubt: bool = False  # Ray may still have an earlier capacity
    out_of_reach: bool = False  # Ray cannot be given a capacity
    obstacle: str = ""  # why it is not ready for more traffic


class Resize(NamedTuple):
    share: Share
    capacity: int
    reason: str


class Shift(NamedTuple):
    share: Share
    traffic: int
    urgent: bool = False


class Hold(NamedTuple):
    share: Share | None  # None: the Gateway
    reason: str = ""


class Finish(NamedTuple):
    share: Share


Step: TypeAlias = Resize | Shift | Hold | Finish


def next_step(giver: Share, receiver: Share, *, surge: int, step: int, applied: bool) -> Step:
    """`applied` says that the Gateway routes by the shares' `traffic`."""
    if rescue := _rescue(giver, receiver, receiver.old) or _rescue(receiver, giver, receiver.old):
        return rescue
    for share in (receiver, giver):
        if share.capacity < share.traffic:
            return Resize(share, share.traffic, f"it gets {share.traffic}% of the traffic")
    shrunk = not giver.in_doubt or giver.out_of_reach
    if receiver.traffic == ALL and ((giver.capacity == 0 and shrunk) or (receiver.old and giver.lost)):
        return Finish(receiver)
    total = giver.capacity + receiver.capacity
    if applied and (excess := total - ALL - surge) > 0:
        spare = giver if giver.capacity > giver.traffic else receiver
        reason = f"the two add up to {total}%, and the surge allows {ALL + surge}%"
        return Resize(spare, max(spare.traffic, spare.capacity - excess), reason)
    if receiver.traffic < receiver.capacity:
        if receiver.obstacle:
            return Hold(receiver, receiver.obstacle)
        return Shift(receiver, min(receiver.traffic + step, receiver.capacity))
    if not applied:
        return Hold(None)
    if total > ALL:
        reason = f"it is left with {giver.traffic}% of the traffic"
        return Resize(giver, max(giver.traffic, giver.capacity - surge), reason)
    if not shrunk:
        return Hold(giver, f"Ray has yet to accept its capacity of {giver.capacity}%")
    if not receiver.accepted:
        return Hold(receiver, receiver.obstacle)
    return Resize(
        receiver, min(ALL, receiver.capacity + surge), f"it is to take more than {receiver.traffic}%"
    )


def _rescue(failed: Share, other: Share, rolling_back: bool) -> Step | None:
    if not (failed.lost and failed.traffic):
        return None
    proven = other.old or other.traffic > 0
    # If neither serves, the weights do not matter, and must not keep a rollback from ending.
    hopeless = rolling_back and other.old and other.lost and other.out_of_reach
    if not (hopeless or (other.serving and (proven or not rolling_back))):
        return None
    if other.capacity < ALL:
        return Resize(other, ALL, f"cluster {failed.name} has stopped serving")
    if hopeless or (other.accepted if proven else not other.obstacle):
        return Shift(other, ALL, urgent=True)
    return Hold(other, other.obstacle)
