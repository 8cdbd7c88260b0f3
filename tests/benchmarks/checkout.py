"""Measures these rows on the library of any checkout, in a process of its own, a round at a time."""

import contextlib
import importlib
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parents[2]


class Checkout(contextlib.AbstractContextManager):
    def __init__(self, path):
        command = [sys.executable, "-m", __name__, str(path)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=HERE
        )

    def __exit__(self, *_):
        self._process.communicate()

    def samples(self, subject, row):
        """A round runs only when it is asked for. There are none if that library cannot run the row."""
        request = [subject, row.what]
        while True:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            if not (sample := json.loads(self._process.stdout.readline())):
                return
            yield sample
            request = None


def serve(path):
    sys.path.insert(0, path)
    importlib.import_module("kuberay_core")
    del sys.path[0]  # so that `tests` stays this checkout's
    from .rows import SUBJECTS, rows_of

    rows = {}
    for subject in SUBJECTS:
        with contextlib.suppress(ImportError):  # it measures something that the checkout lacks
            rows |= {(subject, row.what): row for row in rows_of(subject)}
    for line in sys.stdin:
        try:
            if request := json.loads(line):
                samples = iter(rows[tuple(request)].samples())
            sample = next(samples, None)
        except Exception as error:
            print(f"{path} cannot run a row: {error!r}", file=sys.stderr)
            sample = None
        print(json.dumps(sample), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
