import csv
from datetime import timedelta

import pytest

from kuberay_core import InputError
from kuberay_core._cli.plot_summary import drawn_summaries
from kuberay_core._cli.summary import jobs_as_csv
from kuberay_core.sim import events as e
from kuberay_core.sim import jobs_from_csv

from .support import gpu_nodes, run, submit

CLEAN = "name,arrival,length,workers,gpus,outcome\na,0,1800,2,8,\nb,90,5400,1,4,failed\n"


def test_each_row_is_a_submission():
    assert jobs_from_csv(CLEAN) == [
        (timedelta(0), e.Submit(name="a", length=timedelta(minutes=30), workers=2, gpus=8)),
        (
            timedelta(seconds=90),
            e.Submit(name="b", length=timedelta(minutes=90), workers=1, gpus=4, fails=True),
        ),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        ",,,\n" + CLEAN.replace("\n", ",,\n") + ",,,,,\n\n",
        CLEAN.replace(",", ", ").replace("gpus", '"GPUs"').replace("failed", "FAILED"),
        CLEAN.replace("1800", "0:30:00").replace("5400", "1h30m").replace(",8,", ",8.0,"),
        CLEAN.replace(",0,", ",2030-05-01 23:59:00,").replace(",90,", ",2030-05-02 00:00:30,"),
    ],
)
def test_a_spreadsheets_way_of_saving_changes_nothing(text):
    assert jobs_from_csv(text) == jobs_from_csv(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace(",", ";"), "line 1: its columns are separated by semicolons"),
        (CLEAN.replace(",", "\t"), "line 1: its columns are separated by tabs"),
        ("Jobs of May\n\n" + CLEAN, "line 1: is a title above the header on line 3"),
        (CLEAN.replace("gpus", "gpu"), '"gpu" is not a column; did you mean gpus?'),
        (CLEAN.replace("length", "memory"), "the column length is required"),
        (CLEAN.replace("1800", '"1,800"'), "line 2: length: expected seconds"),
        (CLEAN.replace("1800", "1,800"), "line 2: outcome: expected"),
        (CLEAN.replace("1800", "30:00"), "line 2: length: expected"),
        (CLEAN.replace(",90,", ",01/02/2030,"), "line 3: arrival: expected"),
        (
            CLEAN.replace(",90,", ",2030-01-02,"),
            "line 3: arrival: is a time with no zone, and on line 2 a length",
        ),
        (CLEAN.replace("\nb", "\na"), "line 3: name: a is on line 2 too"),
        (CLEAN.replace("\nb", "\n=b"), "line 3: name: expected"),
        (CLEAN[:-12], "line 3: has 3 values"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message.replace("?", r"\?")):
        jobs_from_csv(text)


def test_names_stay_text_in_a_csv_and_a_picture():
    trace = run(submit(0, "a"), submit(0, "b"), pools=gpu_nodes(1))
    traces = {"=1+1": trace, r"$\bad{<b>$": trace}
    assert [row[0] for row in csv.reader(jobs_as_csv(traces).decode().splitlines())][1::2] == [
        "'=1+1",
        r"$\bad{<b>$",
    ]
    assert rb"$\bad{&lt;b&gt;$" in drawn_summaries(traces, "title", "svg")
