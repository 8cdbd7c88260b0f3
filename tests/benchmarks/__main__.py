"""Measures the speed and memory figures of docs/figures.md, which gives the method."""

import argparse
import sys
from itertools import zip_longest
from pathlib import Path

from .checkout import HERE, Checkout
from .rows import SUBJECTS, rows_of
from .workloads import SOURCE

TOLERANCE = 1.1


def checkout_path(text):
    if not Path(text, "kuberay_core").is_dir():
        raise argparse.ArgumentTypeError(f"{text} has no folder kuberay_core")
    return Path(text).resolve()


def print_cells(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def least(samples):
    return [min(values) for values in zip(*filter(None, samples), strict=True)]


def cost_of(row, cost):
    return f"{cost:,} B" if row.in_bytes else f"{cost:.3g} s"


def cells(row, cost, unit):
    figure, target = row.figure(cost, unit), row.at_most or row.at_least
    verdict = ("MISSED" if row.misses(figure) else "met") if target else ""
    return row.what, number(figure), cost_of(row, cost), f"{target:,}" if target else "", verdict


def measure(chosen):
    print("| What | Measured | Cost | Target | |\n|---|---|---|---|---|")
    for _, row in chosen:
        print_cells(*cells(row, *least(row.samples())))


def compare(chosen, path):
    print(f"| What | Measured | Cost | Target | | At {path} | Its cost | Ours over its | |\n{'|---' * 9}|")
    with Checkout(HERE) as this, Checkout(path) as other:
        for subject, row in chosen:
            rounds = list(zip_longest(this.samples(subject, row), other.samples(subject, row)))
            ours, theirs = (least(pair[side] for pair in rounds) for side in (0, 1))
            if not ours:
                sys.exit(f"{row.what}: failed")
            against = "", "", "", "cannot run"
            if theirs:
                share = ours[0] / theirs[0]
                verdict = "WORSE" if share > TOLERANCE else ""
                against = number(row.figure(*theirs)), cost_of(row, theirs[0]), f"{share:.2f}", verdict
            print_cells(*cells(row, *ours), *against)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument(
        "-k", action="append", metavar="TEXT", help="only rows whose subject or name has this"
    )
    parser.add_argument("--quick", action="store_true", help="leave out the slow rows")
    parser.add_argument("--against", type=checkout_path, metavar="PATH", help="take turns with this checkout")
    options = parser.parse_args()
    chosen = [
        (subject, row)
        for subject in SUBJECTS
        for row in rows_of(subject)
        if any(text.lower() in f"{subject} {row.what}".lower() for text in options.k or [""])
        and not (options.quick and row.slow)
    ]
    if not chosen:
        parser.error(f"no row matches; the subjects are {', '.join(SUBJECTS)}")
    print(f"Python {sys.version.split()[0]}, on {SOURCE}\n")
    if options.against:
        compare(chosen, options.against)
    else:
        measure(chosen)


main()
