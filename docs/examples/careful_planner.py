"""A planner with a plausible mistake: it waits for terminating pods to go before it adds any."""

import attrs

from kuberay_core import CreatePod, Plan, Snapshot, plan


def careful(snapshot: Snapshot) -> Plan:
    result = plan(snapshot)
    if not any(wait.awaiting == "termination" for wait in result.waits):
        return result
    return attrs.evolve(result, actions=[a for a in result.actions if not isinstance(a, CreatePod)])
