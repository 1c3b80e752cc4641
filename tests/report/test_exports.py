"""JUnit, Markdown, CSV and the terminal."""

import csv
import io
from pathlib import Path
from xml.etree import ElementTree

import pytest

from matrix.analysis.comparison.gate import compare_runs
from matrix.analysis.comparison.measures import Margins
from matrix.report import junit, markdown, sheet
from matrix.report.terminal import print_matrix
from matrix.results.store import StoredRun
from tests.report.synthetic import cell, run, target, timed

AWKWARD = 'a|b `c` <img src=x> @team "q" \x1b[2J\x00\nnext'


def lines_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_junit_of_a_run(lab):
    root = ElementTree.fromstring(junit.of_run(lab.run))
    assert root.attrib == {"name": "trtmatrix", "tests": "24", "failures": "2", "errors": "1", "skipped": "2"}
    failure = root.find("testsuite[@name='orin-jp60']/testcase[@name='detector int8']/failure")
    assert failure.get("message").startswith("failed at build: no-implementation")
    assert "Could not find any implementation" in failure.text
    reasons = [skipped.get("message") for skipped in root.iter("skipped")]
    assert reasons[0].startswith("expected failure (Fixed in JetPack 6)")
    assert reasons[1] == "built, but accuracy was not checked"


def test_junit_is_not_green_when_everything_was_skipped():
    assert ElementTree.fromstring(junit.of_run(run(cell("skipped")))).get("errors") == "1"


def test_junit_stays_well_formed():
    root = ElementTree.fromstring(
        junit.of_run(run(cell("failed", model=AWKWARD, message=AWKWARD, evidence=(AWKWARD,))))
    )
    assert "<img src=x>" in root.find(".//testcase").get("name")


def test_markdown_of_a_run(lab):
    text = markdown.of_run(lab.run)
    assert text.startswith("### trtmatrix: 2 of 24 cells failed")
    assert "- Pattern: `Only on TensorRT 8.6.2 with int8." in text
    assert "built, unchecked" in text


def test_markdown_keeps_names_in_code_spans_and_in_their_column():
    row = markdown.of_run(run(cell(model=AWKWARD))).splitlines()[-1]
    assert row == '| `` a\\|b `c` <img src=x> @team "q" \\x00 next fp32 `` | pass |'


def test_markdown_fits_one_comment_and_keeps_the_trouble():
    cells = [cell(model=f"model-{n}") for n in range(3000)]
    text = markdown.of_run(run(*cells, cell("failed", model="last")))
    assert len(text) < 65_536
    assert "| `last fp32` | **failed** |" in text
    assert "more in the full report" in text


def test_a_diff_as_markdown_and_csv():
    diff = compare_runs(run(timed(10)), run(timed(12), targets=[target(version="10.4")]), Margins())
    text = markdown.of_diff(diff)
    assert "| **regressed** | `net fp32 on gpu` | `latency 10.0 ms -> 12.0 ms (+20%)` |" in text
    assert "| `gpu` | `version` | `10.3.0` | `10.4` |" in text
    (line,) = lines_of(sheet.of_diff(diff))
    assert (line["verdict"], line["latency_old"], line["latency_new"]) == ("regressed", "10", "12")


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " =1", "10.10", "1e5", "1-2", "007", "TRUE"])
def test_csv_text_stays_text(name):
    (line,) = lines_of(sheet.of_runs([StoredRun(Path("run"), run(timed(1.5, model=name)))]))
    assert (line["model"], line["latency_ms"]) == (f"'{name.strip()}", "1.5")


def test_the_terminal_tells_each_problem_once(lab, capsys):
    print_matrix(lab.run)
    text = capsys.readouterr().out
    assert "[1] failed at build: no-implementation (1 cell)" in text
    assert "Lint     Only one input of this Add is quantized." in text
    for told in (
        "JetPack 6.0, MAXN",
        "(throttled)",
        "* cached (1 cell, measured 2026-12-30",
        "built: accuracy not checked",
    ):
        assert told in text
    assert max(map(len, text.split("* cached")[0].splitlines())) <= 120


def test_names_cannot_steer_the_terminal(capsys):
    print_matrix(run(cell("failed", model=AWKWARD, target=AWKWARD, message=AWKWARD), cell(expected_failure="old bug")))
    text = capsys.readouterr().out
    assert all(line.isprintable() for line in text.split("\n"))
    assert "Expected to fail, but did not:\n    net fp32 on gpu: pass (expected: old bug)" in text
