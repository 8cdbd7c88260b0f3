"""Who waits, in order. Those who ask for the same share a lane, so one refusal answers them all."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import NamedTuple

from rpds import HashTrieMap

from ...model import Ref


class Turn(NamedTuple):
    lateness: int  # its priority, negated
    created: datetime  # in whole seconds
    seen: datetime
    order: int  # of those seen at one instant
    who: Ref


class Line(NamedTuple):
    places: "HashTrieMap[Ref, tuple[Hashable, Turn]]" = HashTrieMap()
    lanes: "HashTrieMap[Hashable, tuple[Turn, ...]]" = HashTrieMap()

    def without(self, who: Ref) -> "Line":
        if who not in self.places:
            return self
        lane, turn = self.places[who]
        turns = self.lanes[lane]
        at = bisect_left(turns, turn)
        rest = turns[:at] + turns[at + 1 :]
        return Line(
            self.places.remove(who), self.lanes.insert(lane, rest) if rest else self.lanes.remove(lane)
        )

    def joined(self, lane: Hashable, turn: Turn) -> "Line":
        """One who already waits keeps the time when it was first seen."""
        if known := self.places.get(turn.who):
            turn = turn._replace(seen=known[1].seen)
        if known == (lane, turn):
            return self
        places, lanes = self.without(turn.who)
        turns = lanes.get(lane, ())
        at = bisect_left(turns, turn)
        return Line(
            places.insert(turn.who, (lane, turn)), lanes.insert(lane, (*turns[:at], turn, *turns[at:]))
        )

    def serve(self, attend: Callable[[Ref], bool]) -> None:
        """Attend to each in turn. If that returns false, the rest of its lane is passed over."""
        fronts = [(turns[0], 1, turns) for turns in self.lanes.values()]
        heapq.heapify(fronts)
        while fronts:
            turn, following, turns = heapq.heappop(fronts)
            if attend(turn.who) and following < len(turns):
                heapq.heappush(fronts, (turns[following], following + 1, turns))
