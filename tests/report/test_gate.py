"""Every rule of `diff`."""

from dataclasses import replace
from itertools import product

import pytest

from matrix.analysis.comparison.gate import compare_runs
from matrix.analysis.comparison.measures import Margins
from matrix.errors import UsageError
from matrix.report import junit
from matrix.results.records import Model, Telemetry
from tests.report.synthetic import cell, check, jetson, run, target, timed

STEADY = cell(model="steady")
FAILURES = ["mismatch", "failed", "crashed", "timeout"]
STATUSES = ["pass", "built", *FAILURES, "skipped", "error", None]
MIB = 1 << 20


def gate(old, new, targets=(None, None), margins=None):
    """The pair and the whole diff, beside a cell that does not change."""
    runs = [
        run(STEADY, *filter(None, [each]), targets=own and [own]) for each, own in zip((old, new), targets, strict=True)
    ]
    diff = compare_runs(*runs, margins or Margins())
    return next(pair for pair in diff.pairs if pair.model == "net"), diff


def outcome(*args, **options):
    pair, diff = gate(*args, **options)
    return pair.verdict, diff.exit_status


@pytest.mark.parametrize(
    ("old", "new", "verdict", "exit_status"),
    [
        *((old, new, "regressed", 1) for old in ("pass", "built") for new in FAILURES),
        *((old, "pass", "fixed", 0) for old in FAILURES),
        ("failed", "built", "fixed", 0),
        ("pass", "pass", "unchanged", 0),
        ("built", "built", "unchanged", 0),
        ("built", "pass", "unchanged", 0),
        ("failed", "failed", "unchanged", 0),
        ("failed", "crashed", "unchanged", 0),
        ("skipped", "skipped", "unchanged", 0),
        *(("pass", new, "not comparable", 3) for new in ("built", "skipped", "error", None)),
        *(("built", new, "not comparable", 3) for new in ("skipped", "error", None)),
        ("failed", "error", "not comparable", 3),
        ("error", "pass", "not comparable", 3),
        ("error", "error", "not comparable", 3),
        ("mismatch", "built", "not comparable", 0),
        ("failed", "skipped", "not comparable", 0),
        ("failed", None, "not comparable", 0),
        (None, "pass", "not comparable", 0),
        *((old, "failed", "not comparable", 1) for old in (None, "skipped", "error")),
    ],
)
def test_status(old, new, verdict, exit_status):
    assert outcome(old and cell(old), new and cell(new)) == (verdict, exit_status)


def test_junit_is_green_exactly_when_the_gate_passes():
    for old, new in product(STATUSES, STATUSES[:-1]):
        _, diff = gate(old and cell(old), cell(new))
        document = junit.of_diff(diff)
        assert ("<failure" in document, "<error" in document) == (diff.exit_status == 1, diff.exit_status == 3)


def test_a_regression_outranks_a_missing_answer_and_comes_first():
    old = run(cell(model="a"), cell(model="b"))
    diff = compare_runs(old, run(cell("error", model="a"), cell("failed", model="b")), Margins())
    assert diff.exit_status == 1
    assert [pair.model for pair in diff.pairs] == ["b", "a"]


@pytest.mark.parametrize(
    "runs",
    [
        (run(cell("skipped")), run(cell("skipped"))),
        (run(cell("failed", model="a")), run(cell(model="b"))),
        (run(), run()),
    ],
)
def test_nothing_to_compare_is_no_success(runs):
    diff = compare_runs(*runs, Margins())
    assert diff.exit_status == 3
    assert "No cell has an answer on both sides" in diff.problem


def test_an_interrupted_run_is_no_success():
    old = run(STEADY, cell("failed"))
    assert compare_runs(old, run(STEADY, interrupted=True), Margins()).exit_status == 3


def test_expected_failures():
    assert outcome(cell(), cell("failed", expected_failure="known")) == ("regressed", 0)
    assert outcome(cell(), cell("error", expected_failure="known")) == ("not comparable", 3)
    pair, diff = gate(cell("failed", expected_failure="known"), cell(expected_failure="known"))
    assert (pair.verdict, pair.flags, diff.exit_status) == ("fixed", ("unexpected pass",), 0)


def test_another_cause_is_told():
    pair, _ = gate(cell("failed", cause="myelin"), cell("failed", cause="workspace"))
    assert pair.notable
    assert "myelin, then workspace" in pair.changes["status"].note


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (timed(10), timed(11), "regressed"),
        (timed(10), timed(9), "fixed"),
        (timed(10), timed(10.4), "unchanged"),
        (timed(10, spread=0.2), timed(12, spread=0.2), "unchanged"),
        (timed(0.01), timed(0.015), "unchanged"),
        (cell(latency_ms=10), cell(latency_ms=10.8), "unchanged"),
        (cell(latency_ms=10), cell(latency_ms=12), "regressed"),
        (timed(10), timed(20, telemetry=Telemetry(throttled=True)), "not comparable"),
        (timed(20, telemetry=Telemetry(throttled=True)), timed(10), "not comparable"),
        (timed(10), timed(20, telemetry=Telemetry(other_load="a trainer")), "not comparable"),
        (timed(10), replace(timed(20), timing=replace(timed(20).timing, case="x:8")), "not comparable"),
        (timed(10), cell(), "not comparable"),
        (timed(10, status="mismatch"), timed(20), "not comparable"),
    ],
)
def test_latency(old, new, verdict):
    pair, diff = gate(old, new)
    assert pair.changes["latency"].verdict == verdict
    assert diff.exit_status == (verdict == "regressed")


def slow_mode(board):
    return replace(board, environment=board.environment | {"power_mode": "15W"})


@pytest.mark.parametrize(
    ("targets", "note"),
    [
        ((target(), target(device="Tesla T4")), "the device differs"),
        ((target(device=None), target(device=None)), "the device is unknown"),
        ((jetson("gpu", "8.5", "5"), jetson("gpu", "8.5", "5", module="Orin Nano")), "the device differs"),
        ((jetson("gpu", "8.5", "5"), slow_mode(jetson("gpu", "8.5", "5"))), "the power mode differs"),
        ((target(), target(runtime="trtexec")), "the timing method differs"),
    ],
)
def test_latency_counts_only_on_the_same_kind_of_device(targets, note):
    pair, diff = gate(timed(10), timed(30), targets)
    assert note in pair.changes["latency"].note
    assert (pair.verdict, diff.exit_status) == ("unchanged", 0)


def test_a_margin_widens_the_gate():
    assert outcome(timed(10), timed(11), margins=Margins(latency=15)) == ("unchanged", 0)


@pytest.mark.parametrize("field", ["engine_bytes", "memory_bytes"])
@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(100, 120, "regressed"), (100, 105, "unchanged"), (100, 80, "fixed"), (0.1, 0.5, "unchanged")],
)
def test_sizes(field, old, new, verdict):
    cells = (cell(**{field: int(size * MIB)}) for size in (old, new))
    assert outcome(*cells) == (verdict, verdict == "regressed")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(0.001, 0.006, "regressed"), (0.006, 0.001, "fixed"), (0.004, 0.006, "unchanged"), (1e-7, 1e-4, "unchanged")],
)
def test_accuracy_within_the_limit(old, new, verdict):
    assert outcome(cell(checks=(check(old),)), cell(checks=(check(new),))) == (verdict, verdict == "regressed")


def test_a_large_steady_error_hides_no_small_one_that_grows():
    old, new = (cell(checks=(check(0.009), check(error, output="boxes"))) for error in (0.001, 0.005))
    pair, _ = gate(old, new)
    assert pair.verdict == "regressed"
    assert "boxes" in pair.changes["accuracy"].note


def test_a_changed_input_is_flagged_and_errors_are_not_compared():
    pair, diff = gate(cell(inputs_sha256="a", checks=(check(0.001),)), cell(inputs_sha256="b", checks=(check(0.009),)))
    assert (pair.flags, pair.changes["accuracy"].verdict, diff.exit_status) == (("input changed",), "not comparable", 0)


@pytest.mark.parametrize(("new", "exit_status"), [(timed(30), 0), (cell("failed"), 1)])
def test_a_changed_model_is_flagged_and_only_its_status_counts(new, exit_status):
    runs = (run(each, models=(Model(name="net", sha256=sha),)) for each, sha in ((timed(10), "a"), (new, "b")))
    diff = compare_runs(*runs, Margins())
    assert (diff.pairs[0].flags, diff.exit_status) == (("model changed",), exit_status)


def test_two_targets_of_one_run_with_their_environments():
    both = run(cell(target="a"), cell("failed", target="b"), targets=[target("a", "8.6"), target("b", "10.3")])
    diff = compare_runs(both, both, Margins(), ("a", "b"))
    assert [(pair.base, pair.target, pair.verdict) for pair in diff.pairs] == [("a", "b", "regressed")]
    assert [(drift.fact, drift.old, drift.new) for drift in diff.environment] == [("version", "8.6", "10.3")]
    with pytest.raises(UsageError, match=r"no target 'c'\. Choose from: a, b"):
        compare_runs(both, both, Margins(), ("a", "c"))


def test_single_columns_pair_whatever_their_names():
    diff = compare_runs(run(cell(target="8.6")), run(cell("failed", target="10.3")), Margins())
    assert [pair.verdict for pair in diff.pairs] == ["regressed"]
