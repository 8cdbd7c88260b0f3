"""The pages of the manual that follow from the code. Running this module rewrites them."""

from pathlib import Path

from kuberay_core.explain._codes import Code
from kuberay_core.testing import INVARIANTS, SUITES

INTRODUCTION = """# The invariants

They judge effects on the world's true state, never a plan's own account, and share no decision code with
the planners. One is judged at every step, at each pause of an unhindered history, or once the faults have
stopped and the world has had 10 minutes to settle.
Unless it says otherwise, it assumes a cache lag under 30 s, and is not judged in a history with more.

A planner that raises fails as `planner-does-not-raise`, and a check in which nothing was planned as
`something-is-planned`. This page is generated from the code.
"""


def entry(invariant):
    when = {"always": "At every step", "settled": "Once settled", "resting": "At each pause"}[invariant.when]
    when += ", under any lag" if invariant.lag_under is None else ""
    notes = [
        *(f"Assumes: {text}" for text in invariant.assumes),
        *(f"Exempt: {text}" for text in invariant.exemptions),
    ]
    return "".join(
        [f"- `{invariant.name}`. {when}. {invariant.statement}\n", *(f"  - {n}.\n" for n in notes)]
    )


def invariants():
    own = {invariant for suite in SUITES for invariant in suite.invariants}
    page = INTRODUCTION + "\n## Any kind\n\n" + "".join(entry(i) for i in INVARIANTS if i not in own)
    for suite in SUITES:
        page += f"\n## {suite.kind.name}\n\n" + "".join(map(entry, suite.invariants))
        if suite.exemptions:
            page += "\nExempt from reaching its spec:\n\n"
            page += "".join(f"- {text[0].upper()}{text[1:]}.\n" for text in suite.exemptions)
    return page


def checking():
    """Its prose is written, and the table at its end generated."""
    page = (Path(__file__).parents[1] / "docs" / "checking.md").read_text(encoding="utf-8")
    heading = "| Code | Level | When it shows | What it is |\n|---|---|---|---|\n"
    page = page.partition(heading)[0] + heading
    level = {"invalid": "error", "warning": "warning"}
    return page + "".join(f"| `{c}` | {level[c.level]} | {c.stage} | {c.meaning} |\n" for c in Code)


PAGES_FROM_CODE = {"invariants.md": invariants, "checking.md": checking}

if __name__ == "__main__":
    for name, page in PAGES_FROM_CODE.items():
        (Path(__file__).parents[1] / "docs" / name).write_text(page(), encoding="utf-8")
