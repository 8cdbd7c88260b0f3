"""Which tests a mutant meets, and what comes of it. Each run of pytest is a fork of a warm process."""

import contextlib
import io
import json
import os
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from functools import partial
from itertools import accumulate
from pathlib import Path

import pytest
from coverage import Coverage

from tests.mutation.mutants import LAYERS

PYTEST = ["-qx", "--tb=no", "--assert=plain", "-p", "no:cacheprovider", "--disable-plugin-autoload"]
ON_IMPORT = ""  # coverage's name for what runs outside any test
STALLED = 600  # seconds on the clock, for a process that waits and uses no CPU


class Measuring:
    """A pytest plugin that notes each test's CPU time, and names coverage's contexts after the tests."""

    def __init__(self):
        self.costs, self.coverage = {}, Coverage(data_file=None, source=LAYERS, config_file=False)
        self.coverage.set_option("run:core", "ctrace")  # the others know no contexts

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.coverage.switch_context(item.nodeid)
        began = _cpu()
        result = yield
        self.costs[item.nodeid] = _cpu() - began
        return result


class Trying:
    """A pytest plugin that runs these tests in this order. One that hangs ends the process."""

    def __init__(self, costs, log):
        self.costs, self.log = costs, log

    def pytest_collection_modifyitems(self, items):
        found = {item.nodeid: item for item in items}
        items[:] = [found[test] for test in self.costs if test in found]

    def pytest_runtest_logstart(self, nodeid):
        print(nodeid, file=self.log, flush=True)
        # In CPU time, so that a busy machine kills no mutant.
        signal.setitimer(signal.ITIMER_PROF, 3 + 3 * self.costs[nodeid])


def measure(tests, output):
    """Write what each test costs, and which tests run each line."""

    def run():
        plugin = Measuring()
        with plugin.coverage.collect():
            failed = pytest.main([*PYTEST, *tests], [plugin])
        data = plugin.coverage.get_data()
        lines = {os.path.relpath(path): data.contexts_by_lineno(path) for path in data.measured_files()}
        if not failed:
            output.write_text(json.dumps({"costs": plugin.costs, "lines": lines}))
        return failed

    if _forked(run):
        raise SystemExit("The tests fail with no mutant.")


def warm_up(tests):
    with contextlib.redirect_stdout(io.StringIO()):
        pytest.main([*PYTEST, "--collect-only", *tests])


def choose(mutant, measured, allowance):
    """The tests to try, with their costs; how many run the line in all; and whether it runs on import.

    A line that runs on import, as a constant's does, gets all the tests that run its file.
    """
    costs, lines, path = measured["costs"], measured["lines"][mutant.path], Path(mutant.path)
    direct = set(lines.get(str(mutant.line)) or lines.get(str(mutant.statement), ()))
    tests = direct
    if ON_IMPORT in direct:
        tests = {test for some in lines.values() for test in some} - {ON_IMPORT} or set(costs)
    cases, price = Counter(), {}
    for test in sorted(tests, key=lambda test: (costs[test], test)):
        cases[function := test.partition("[")[0]] += 1  # another case of one test is less likely to tell
        nearness = (path.stem.strip("_") in test) + (path.parent.name in test) + (test in direct)
        price[test] = (costs[test] + 0.01) * cases[function] / 4**nearness
    order = sorted(price, key=price.get)
    spent = accumulate((costs[test] for test in order), initial=0)
    chosen = {test: costs[test] for test, before in zip(order, spent, strict=False) if before < allowance}
    return chosen, len(tests), ON_IMPORT in direct


def survives(mutant, tests, on_import):
    def mutate():
        if on_import or not mutant.graft():
            mutant.await_import()

    if not tests:
        return True
    status, begun = _try(tests, mutate)
    if status in (pytest.ExitCode.OK, -signal.SIGALRM):
        return True
    suspect = begun[-1] if begun else next(iter(tests))
    if _try({suspect: tests[suspect]}, lambda: None)[0]:
        raise RuntimeError(f"{suspect} fails with no mutant")
    return False


def _try(tests, prepare):
    """How pytest ended, and the tests that it began."""

    def run(log):
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        signal.alarm(STALLED)
        signal.setitimer(signal.ITIMER_PROF, 30)  # an import can hang too
        prepare()
        print("prepared", file=log, flush=True)
        return pytest.main([*PYTEST, *{test.partition("::")[0] for test in tests}], [Trying(tests, log)])

    with tempfile.TemporaryFile("w+") as log:
        status = _forked(partial(run, log))
        log.seek(0)
        if not log.readline():
            raise RuntimeError("A mutant could not be made")
        return status, log.read().splitlines()


def _forked(run):
    sys.stdout.flush()
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        status = int(run())
        sys.stdout.flush()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _cpu():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
