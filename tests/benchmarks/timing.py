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


def in_turns(*jobs, rounds=21):
    """Each round's times. The jobs take turns, so that a slow spell of the machine hits them alike."""
    for _ in range(rounds):
        yield [once() for once in jobs]


def kept_bytes(build):
    gc.collect()
    tracemalloc.start()
    kept = build()
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size
