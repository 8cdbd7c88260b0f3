"""Memory follows what exists. Sizes are counted, never timed."""

import gc
import sys
import tracemalloc
import types
from contextlib import contextmanager

import pytest

from kuberay_core import load, plan, pod_sets
from kuberay_core.sim import World
from kuberay_core.wire import apply_event, apply_outcome, reconcile
from tests import builders as b
from tests.support import snapshot


@contextmanager
def traced():
    gc.collect()
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


def aliased(levels, width, salt):
    lines = [f"a0: &a0 [{', '.join([f'x{salt}'] * width)}]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * width)}]" for n in range(1, levels)]
    return "\n".join(lines).ljust(2500)


@pytest.mark.parametrize(("levels", "width", "refused"), [(3, 95, True), (6, 9, True), (2, 120, False)])
def test_aliases_in_sixty_jobs_cost_no_more_than_a_multiple_of_their_text(levels, width, refused):
    """Just under the million values that a file may have, and just under the bound of a field."""
    jobs = [b.ray_job(name=f"j{n}", runtimeEnvYAML=aliased(levels, width, n)) for n in range(60)]
    with traced():
        reports = plan(snapshot(jobs)).reports
        peak = tracemalloc.get_traced_memory()[1]
    complaints = [r for r in reports if r.path == "spec.runtimeEnvYAML" and "aliases" in r.message]
    assert len(complaints) == (60 if refused else 0)
    assert peak < 30 * 2**20


def edited(number, value):
    template = b.template(env=[{"name": "PASSWORD", "value": f"{value}-{number}"}])
    meta = {"generation": number + 1, "resourceVersion": str(number + 1)}
    return b.ray_cluster(meta=meta, headGroupSpec={"template": template})


def edit_and_delete(edits):
    """As a controller would. Every sixteenth edit gets a whole pass, whose writes are refused."""
    cache = load([], now=b.NOW)
    for number in edits:
        cache, _ = apply_event(cache, "MODIFIED", cluster := edited(number, "x" * 5000))
        if number % 16 == 0:
            outcome = reconcile(cache, send=lambda _: (403, {"message": "no"}))
            cache = apply_outcome(cache, outcome, planned=cache, now=b.NOW)
    return apply_event(cache, "DELETED", cluster)[0]


def blocks_in_use():
    gc.collect()
    # Python's own cache of attribute lookups keeps up to 4,096 of their names.
    (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
    return sys.getallocatedblocks()


def test_thousands_of_edits_keep_nothing_once_their_cluster_is_deleted():
    edit_and_delete(range(-16, 0))  # what is built once for each class is not counted
    before = blocks_in_use()
    cache = edit_and_delete(range(4096))
    assert blocks_in_use() - before < 200  # an edit that is kept takes dozens
    assert cache == load([], now=b.NOW)


def held_by_modules(text):
    """Each string with this text in it that the library's modules can reach."""
    queue = [vars(module) for name, module in sys.modules.items() if name.startswith("kuberay_core")]
    seen, found = {id(vars(module)) for module in list(sys.modules.values()) if module}, []
    while queue:
        holder = queue.pop()
        # A dict whose keys are all strings does not list them among its referents.
        for part in [*gc.get_referents(holder), *(holder if isinstance(holder, dict) else ())]:
            if isinstance(part, str | bytes):
                found += [part[:80]] if text in str(part) else []
            elif id(part) not in seen and not isinstance(part, types.ModuleType | types.FrameType):
                seen.add(id(part))
                queue.append(part)
    return found


def use_everything(marker):
    objects = b.objects_with_secrets(marker)
    for pod in (obj for obj in objects if obj["kind"] == "Pod"):
        pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": marker}]
    loaded = snapshot(objects)
    reconcile(loaded, send=lambda request: (422, {"message": f"cannot take {request.body}"}))
    pod_sets(loaded)
    World.start([{**edited(0, marker), "status": {}}]).step().step().step()


def test_no_cache_of_the_process_holds_a_spec_or_an_env_value(monkeypatch):
    marker = "-".join(["kept", "for", "ever"])  # so that it is no constant of this module
    use_everything(marker)
    gc.collect()
    assert held_by_modules(marker) == []

    monkeypatch.setattr("kuberay_core.planted", {(1, 2): {marker: None}}, raising=False)
    assert held_by_modules(marker) == [marker]
