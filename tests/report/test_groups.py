"""Equal failures are told once, with what separates them from the cells that pass."""

from itertools import product

import pytest

from matrix.analysis.comparison.groups import explaining, group_problems
from matrix.results.records import Finding
from tests.report.synthetic import cell, jetson, run, target

X86 = [target("8.5", "8.5.3"), target("8.6", "8.6.1"), target("10", "10.3.0")]
BOARDS = [jetson("jp5", "8.5.3", "5.1"), jetson("jp6", "8.6.1", "6.0")]
CONTROL = target("control", "1.32", None, runtime="onnxruntime")


def failed(**fields):
    return cell("failed", **{"stage": "build", "cause": "myelin"} | fields)


def separation(targets, fails):
    cells = []
    for each, precision, variant in product(targets, ("fp16", "int8"), ("obey", "prefer")):
        fields = {"target": each.name, "precision": precision, "variant": variant, "options": {"constraints": variant}}
        cells.append((failed if fails(each, precision, variant) else cell)(**fields))
    (group,) = group_problems(run(*cells, targets=targets))
    return group.separation


@pytest.mark.parametrize(
    ("fails", "summary"),
    [
        (lambda t, p, v: t.jetson, "Only on Jetson."),
        (lambda t, p, v: t.name in ("8.6", "10", "jp6"), "Only from TensorRT 8.6."),
        (lambda t, p, v: t.name in ("8.5", "8.6", "jp5", "jp6"), "Only up to TensorRT 8.6."),
        (lambda t, p, v: t.version == "8.6.1", "Only on TensorRT 8.6."),
        (lambda t, p, v: v == "obey" and t is not CONTROL, "Only with constraints = obey."),
        (lambda t, p, v: t.jetson and p == "int8", "Only on Jetson with int8."),
        (lambda t, p, v: t.name == "jp6", "Only with JetPack 6.0."),
        (lambda t, p, v: t is not CONTROL, "Only ONNX Runtime gets past this."),
        (lambda t, p, v: True, "No cell of this model gets past this."),
        (
            lambda t, p, v: t is not CONTROL and (p == "int8") == (v == "obey"),
            "No setting or target alone separates these cells from those that pass.",
        ),
    ],
)
def test_what_separates(fails, summary):
    assert separation([*X86, *BOARDS, CONTROL], fails).summary == summary


def test_factors_that_the_matrix_cannot_tell_apart():
    found = separation([X86[0], BOARDS[1]], lambda t, p, v: t.jetson)
    assert str(found).startswith(
        'Only on Jetson. The matrix cannot tell that from "only on TensorRT 8.6" or "only on Orin"'
    )


def test_a_built_cell_is_no_evidence_against_a_mismatch():
    cells = cell("mismatch", target="8.5"), cell("built", target="8.6"), cell("error", target="10")
    assert group_problems(run(*cells, targets=X86))[0].separation is None


def test_a_later_failure_got_past_an_earlier_one():
    cells = failed(target="8.5", stage="parse", cause="unsupported-op"), failed(target="8.6")
    assert group_problems(run(*cells, targets=X86))[0].separation.summary == "Only on TensorRT 8.5."


def test_one_fault_in_other_words_is_one_group_and_other_nodes_are_another():
    cells = [
        failed(target="a", nodes=("conv1",), evidence=("no tactic for conv1",)),
        failed(target="b", nodes=("conv1", "relu"), evidence=("could not implement conv1 + relu",)),
        failed(target="c", nodes=("gemm",)),
    ]
    assert [[each.target for each in group.cells] for group in group_problems(run(*cells))] == [["a", "b"], ["c"]]


def test_unknown_causes_go_by_their_words_less_their_figures():
    lines = {"a": "bad pointer 0x12 at 3", "b": "bad pointer 0xff at 70", "c": "disk on fire"}
    cells = [failed(target=name, cause="unknown", evidence=(line,)) for name, line in lines.items()]
    assert [len(group.cells) for group in group_problems(run(*cells))] == [2, 1]


def test_the_most_pressing_come_first():
    cells = [
        cell("skipped", model="a"),
        failed(model="b", expected_failure="known"),
        cell("error", model="c"),
        failed(model="d"),
    ]
    assert [group.example.model for group in group_problems(run(*cells))] == list("dcba")


def test_lint_findings_explain_the_failures_that_name_their_nodes():
    near, far = (Finding(rule="rule", nodes=(node,), message="") for node in ("add", "conv"))
    assert explaining([near, far], failed(nodes=("add",))) == [near]
    assert explaining([near, far], cell("mismatch")) == [near, far]
    assert explaining([near, far], cell()) == []


@pytest.mark.parametrize(
    ("second", "patterns"),
    [
        ([failed(model="b", target="8.5")], ["Only on TensorRT 8.5."]),
        (
            [cell(model="b", target="8.5"), failed(model="b", target="10")],
            ["Only on TensorRT 8.5.", "Only on TensorRT 10.3."],
        ),
    ],
)
def test_models_share_a_group_where_one_pattern_fits_both(second, patterns):
    first = failed(model="a", target="8.5"), cell(model="a", target="10")
    assert [group.separation.summary for group in group_problems(run(*first, *second, targets=X86))] == patterns


def test_thousands_of_faults_in_one_model_are_all_told_and_the_first_explained():
    cells = [failed(variant=f"v{n}", target="8.5", nodes=(f"node{n}",), cause=f"cause{n}") for n in range(2000)]
    groups = group_problems(run(*cells, cell(target="10"), targets=X86))
    assert len(groups) == 2000
    assert groups[0].separation.summary == "Only on TensorRT 8.5."


def test_a_scattered_fault_is_one_group_without_a_pattern():
    targets = [*X86, *BOARDS]
    cells = [(failed if a is b else cell)(model=a.name, target=b.name) for a, b in product(targets, targets)]
    (group,) = group_problems(run(*cells, targets=targets))
    assert group.separation.summary.startswith("No setting or target alone")
