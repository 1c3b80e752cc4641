"""What goes into the page, and what stays out."""

import re
from dataclasses import replace

import pytest

from matrix.report import history, html
from matrix.report.html import write_report
from matrix.report.page.grid import Grid
from matrix.results.records import Finding, Model
from tests.report.synthetic import built, cell, engine, run, store, target


@pytest.fixture
def text_of(tmp_path):
    def write(*runs, **options):
        write_report(runs, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text()

    return write


def test_a_huge_log_keeps_its_start_and_end(text_of, tmp_path):
    made = cell("crashed")
    log = "first line\n" + "the middle\n" * 500_000 + "last line\n"
    text = text_of(store(tmp_path / "run", run(made), logs={made.key: log}))
    assert all(part in text for part in ("first line", "5.2 MiB left out of this page", "last line"))
    assert len(text) < 150_000


def test_a_linked_log_is_not_published(text_of, tmp_path):
    stored = store(tmp_path / "run", run(cell()))
    (tmp_path / "private").write_text("not for the page")
    stored.log_file(cell()).symlink_to(tmp_path / "private")
    assert "not for the page" not in text_of(stored)


def test_a_targets_definition_is_not_published(text_of, tmp_path):
    defined = target(definition={"ssh": "someone@inner-host", "env": {"TOKEN": "hunter2"}})
    text = text_of(store(tmp_path / "run", run(cell(), targets=[defined])))
    assert "hunter2" not in text
    assert "inner-host" not in text


def test_engines_in_trouble_get_the_room_and_the_rest_get_a_command(text_of, tmp_path, monkeypatch):
    engines = {"calm": engine(2, "fp16"), "wrong": engine(2, "int8")}
    cells = [built(engines[name], model=name, precision="fp16", target="gpu") for name in engines]
    cells[1] = replace(cells[1], status="mismatch")
    stored = store(tmp_path / "run", run(*cells), {each.key: engines[each.model] for each in cells})
    monkeypatch.setattr(html, "LAYER_BYTES", 3000)
    text = text_of(stored)
    assert ("gemm_int8" in text, "gemm_fp16" in text) == (True, False)
    assert "trtmatrix report ./run --model=calm -o calm-" in text
    assert "gemm_fp16" in text_of(stored, all_layers=True)


def test_a_run_without_cells_or_files(text_of, tmp_path):
    assert "No cell ran</h1>" in text_of(store(tmp_path / "run", run()))


def test_the_page_depends_only_on_the_runs(text_of, lab):
    first = text_of(lab)
    assert first == text_of(lab)
    assert not re.search(r"""(src|href)=["']?(https?:)?//|@import|url\(""", first)


def test_older_runs_give_up_their_columns_but_not_their_history(tmp_path):
    runs = [store(tmp_path / f"night-{n}", run(*(cell(target=name) for name in "abcde"))) for n in range(5)]
    grid = Grid(runs)
    assert [column.label for column in grid.columns[:3]] == ["a (night-3)", "a (night-4)", "b (night-3)"]
    assert [grid.earlier(place) for place in range(3)] == [None, 0, None]
    assert len(grid.histories[cell(target="a").key]) == 5


def test_a_sweep_split_into_runs_keeps_every_cell(tmp_path):
    runs = [store(tmp_path / f"part-{n}", run(cell("pass" if n else "failed", model=f"m{n}"))) for n in range(10)]
    assert history.latest(runs).exit_status == 1
    assert len(Grid(runs).entries) == 10


def test_a_finding_lasts_until_its_target_runs_again(tmp_path):
    linted = Model(name="net", findings=(Finding(rule="too-new", nodes=(), message="", targets=("old",)),))
    steps = [("old", linted), ("new", Model(name="net")), ("old", Model(name="net"))]
    runs = [store(tmp_path / str(n), run(cell("failed", target=t), models=(m,))) for n, (t, m) in enumerate(steps)]
    assert [len(history.latest(runs[:end]).models[0].findings) for end in (2, 3)] == [1, 0]
