"""A user's kind against one of Ray's."""

import functools
import json
import runpy
from datetime import timedelta
from pathlib import Path

from kuberay_core import load, plan
from kuberay_core.sim import World

from ..rows import Row
from ..timing import in_turns, job
from ..workloads import SMALL

POOL_EXAMPLE = Path(__file__).resolve().parents[3] / "docs" / "examples" / "pool.py"


def pool_against_cluster():
    operator = runpy.run_path(str(POOL_EXAMPLE))["operator"]
    spec = {"image": "inference:1", "replicas": 1000}
    pool = {"apiVersion": "example.com/v1", "kind": "Pool", "metadata": {"name": "pool"}, "spec": spec}
    world = World.start([pool], operator=operator)
    world = world.advance(world.now + timedelta(hours=1))
    objects = json.loads(json.dumps([*world.list("Pool"), *world.list("Pod")]))
    settled = functools.partial(load, objects, now=world.now, operator=operator)
    assert len(objects) == 1001
    assert not plan(settled()).actions
    return in_turns(job(plan, settled), job(plan, SMALL.snapshot), rounds=41)


ROWS = [Row("`plan`, a settled Pool of 1,000 pods over `settled-1000`", pool_against_cluster, 1)]
