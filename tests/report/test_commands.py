"""`report` and `diff`, as a user runs them."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.report.synthetic import built, cell, engine, run, store


@pytest.fixture
def runs(tmp_path):
    for name, status in (("good", "pass"), ("bad", "failed"), ("blind", "built"), ("lost", "error")):
        store(tmp_path / name, run(cell(status), cell(model="other")))
    return tmp_path


@pytest.mark.parametrize(("name", "status"), [("good", 0), ("bad", 1), ("lost", 3)])
def test_report_exits_as_the_run_did(cli, runs, name, status):
    assert f"Report: {name}/report.html" in cli("report", name, expect=status).stdout
    assert (runs / name / "report.html").is_file()


def test_report_of_several_runs_goes_by_their_dates(cli, lab, healthy_lab, tmp_path):
    exports = "--junit", "out/j.xml", "--markdown", "out/m.md", "--csv", "out/c.csv"
    told = json.loads(cli("report", lab.folder, healthy_lab.folder / "run.json", *exports, "--json", expect=1).stdout)
    assert told["counts"]["pass"] == 19
    assert told["problems"][0]["cause"] == "no-implementation"
    assert 'title="last-night: pass"' in (tmp_path / "report.html").read_text()
    assert len((tmp_path / "out/c.csv").read_text().splitlines()) == 1 + 2 * 24
    assert 'failures="2"' in (tmp_path / "out/j.xml").read_text()


def test_report_of_one_model(cli, runs):
    assert "1 cell passed" in cli("report", "bad", "--model", "oth*", "-o", "part.html").stdout
    assert not (runs / "bad/report.html").exists()


@pytest.mark.parametrize(
    ("old", "new", "status", "told"),
    [("good", "bad", 1, "pass -> failed"), ("bad", "blind", 0, "1 fixed"), ("good", "blind", 3, "no longer checked")],
)
def test_diff_exits(cli, runs, old, new, status, told):
    assert told in cli("diff", old, new, expect=status).stdout


def test_diff_within_a_run(cli, lab, tmp_path):
    arguments = "--base", "orin-jp51", "--new", "orin-jp60", "-o", "diff.html", "--markdown", "diff.md", "--json"
    told = json.loads(cli("diff", lab.folder, *arguments, expect=1).stdout)
    assert [told["pairs"][0][field] for field in ("model", "precision", "verdict")] == ["detector", "int8", "regressed"]
    assert {"base": "orin-jp51", "target": "orin-jp60", "fact": "jetpack", "old": "5.1.3", "new": "6.0"} in told[
        "environment"
    ]
    page = (tmp_path / "diff.html").read_text()
    assert "The check failed</h1>" in page
    assert '<select id="baseline"><option value="2">orin-jp51' in page


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("report nowhere", "nowhere: No such file"),
        ("report good -o good/run.json", "the name of a run's results"),
        ("report good --junit x --csv x", "named for two outputs"),
        ("report good --model net", "Name another file with -o"),
        ("report good --model nett -o x.html", "Choose from: net, other"),
        ("diff good", "Name a second run"),
        ("diff good --base gpu", "--base and --new go together"),
        ("diff good --base gpu --new tpu", "no target 'tpu'"),
        ("diff good bad --latency-margin nan", "Invalid value for '--latency-margin'"),
    ],
)
def test_bad_usage(cli, runs, arguments, told):
    assert told in cli(*arguments.split(), expect=2).stderr


def test_diff_says_what_changed_in_a_slower_engine(cli, tmp_path):
    engines = {"old": engine(3, "int8"), "new": engine(3, "int8", floating=(1,))}
    cells = {name: built(layers, model="net", precision="int8", target=name) for name, layers in engines.items()}
    store(tmp_path / "run", run(*cells.values()), {cells[name].key: engines[name] for name in engines})
    told = cli("diff", "run", "--base", "old", "--new", "new", expect=1).stdout
    assert "layers differ in 2 of 6 rows: fusion in 1, precision in 1" in told
    assert "ms: /block1/conv2/Conv, /block1/Add" in told


@pytest.mark.parametrize(("candidate", "status"), [("pass", 0), ("failed", 1), ("error", 3)])
def test_the_guides_ci_job_gates_and_publishes(tmp_path, candidate, status):
    guide = (Path(__file__).parents[2] / "docs/upgrade-check.md").read_text()
    command = " ".join(re.search(r"uv run trtmatrix (diff .*\n.*)", guide)[1].split())
    store(tmp_path / "upgrade", run(cell(target="shipped"), cell(candidate, target="candidate")))
    script = f"GITHUB_STEP_SUMMARY=summary; {shlex.quote(sys.executable)} -m matrix {command}"
    assert subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True).returncode == status
    assert all((tmp_path / name).stat().st_size for name in ("summary", "upgrade/diff.html", "upgrade/junit.xml"))
