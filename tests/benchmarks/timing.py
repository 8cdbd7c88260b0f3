"""How the benchmarks time things: by `timeit`, in CPU time, with nothing left over from an earlier run."""

import functools
import gc
import time
import timeit
import tracemalloc


@functools.cache
def _content_caches():
    caches = [obj for obj in gc.get_objects() if isinstance(obj, functools._lru_cache_wrapper)]
    return [c for c in caches if c.__module__.startswith("kuberay_core") and c.cache_info().maxsize]


def job(run, prepare=lambda: None):
    """A function that times one `run` of what `prepare` gives. Freeing its result counts."""

    def once():
        given = prepare()
        for cache in _content_caches():
            cache.cache_clear()
        return timeit.timeit(lambda: run(given), number=1, timer=time.process_time)

    return once


def best(*jobs, rounds=21):
    """The best time of each job. They take turns, so that a slow spell of the machine hits them alike."""
    return [min(times) for times in zip(*([once() for once in jobs] for _ in range(rounds)), strict=True)]


def ratio(measured, unit, rounds=21):
    top, bottom = best(measured, unit, rounds=rounds)
    return top / bottom


def kept_bytes(build):
    gc.collect()
    tracemalloc.start()
    kept = build()
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size
