"""The writes that a wrapper has added to a plan back off after a failure, as the engine's own do."""

import attrs

from ..model import Action, Plan, RecordEvent, Requeue, Snapshot, Wait
from ..model._actions import target_of
from .results import delay_after


def governed(plan: Plan, snapshot: Snapshot) -> Plan:
    """Each added write gets a step if it has none, and waits while that step is backing off."""
    if not isinstance(plan, Plan) or plan.actions is plan.drafted:
        return plan
    drafted = {(action.root, action.step) for action in plan.drafted if action.step}
    actions: list[Action] = []
    waits, memory, held = list(plan.waits), plan.memory, set[object]()
    for action in plan.actions:
        root, meta = action.root, getattr(snapshot.objects.peek(action.root), "meta", None)
        if held and not held.isdisjoint((root, step) for step in action.needs):
            held.add((root, action.step))
            continue
        if meta is None or isinstance(action, Requeue | RecordEvent) or (root, action.step) in drafted:
            actions.append(action)
            continue
        step = action.step or f"{type(action).__name__} {target_of(action)}"
        failure = next((one for one in snapshot.memory.of(meta.uid).backoffs if one.step == step), None)
        if failure:  # the engine has dropped the record, since it did not try this step
            failure = attrs.evolve(
                failure, until=min(failure.until, snapshot.now + delay_after(failure.failures))
            )
            entry = memory.of(meta.uid)
            others = [one for one in entry.backoffs if one.step != step]
            memory = memory.updated(meta.uid, attrs.evolve(entry, backoffs=(*others, failure)))
        if failure and snapshot.now < failure.until and failure.generation == meta.generation:
            held.add((root, step))
            reason = f"'{step}' has failed: {failure.message}"
            actions.append(Requeue(root=root, after=failure.until - snapshot.now, reason=reason))
            waits.append(Wait(root=root, target=root, awaiting="retry", reason=reason, until=failure.until))
        else:
            actions.append(attrs.evolve(action, step=step))
    return attrs.evolve(plan, actions=actions, waits=tuple(waits), memory=memory)
