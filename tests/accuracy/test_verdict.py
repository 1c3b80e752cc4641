import numpy as np
import pytest

from matrix.analysis.accuracy import Observed, check_metric, judge
from matrix.errors import UsageError
from matrix.model.reference import Expected
from matrix.spec.sweep import Metric, Tolerance
from tests.accuracy.outputs import cast, even_noise, logits, verdict

REF = logits(np.random.default_rng(0))
BOXES = np.float32([[[10, 10, 50, 50, 0.9, 3], [100, 100, 180, 160, 0.6, 1], [0, 0, 9, 9, 0.01, 0]]])


def test_the_sentence_names_the_batch_and_rows():
    def case(got):
        inputs, expected = {"x": np.zeros((len(got), 3))}, Expected({"y": REF[: len(got)]})
        return Observed(label=f"x:{len(got)}x3", inputs=inputs, outputs={"y": got}, expected=expected)

    got = np.concatenate([REF[:1], np.zeros_like(REF[1:])])
    found = judge([case(REF[:1]), case(got)], precision="fp16", quantized=False, tolerances={}, metric=None)
    assert found.message.startswith("y: right at batch 1, wrong in rows 1 to 3 at batch 4: relative L2 1 (limit 0.03)")
    assert [check.wrong_rows for check in found.checks] == [(), (1, 2, 3)]


def test_the_batch_axis_is_found_from_the_inputs():
    ref = REF.reshape(10, 4, 100)
    got = ref.copy()
    got[3, 2, 5] += 100
    check = verdict(ref, got, inputs={"x": np.zeros((4, 7))}).checks[0]
    assert check.wrong_rows == (2,)
    assert "[3, 2, 5]" in check.message


def test_wrong_shapes_and_missing_outputs():
    assert "the shape is [4000], expected [4, 1000]" in verdict(REF, REF.ravel()).message
    assert verdict({"a": REF}, {"b": REF}).checks[0].fault == "missing"
    assert verdict(np.zeros((0, 4)), np.zeros((0, 4))).passed
    assert not verdict(np.zeros((0, 4)), np.zeros((1, 4))).passed


def test_integers_are_exact_at_any_width():
    ref = np.array([[1, 2**31 - 1], [-5, 10**6]])
    assert verdict(ref, ref.astype(np.int32), "int8").passed
    assert "[1, 1] is 1000001, expected 1000000" in verdict(ref, ref + np.array([[0, 0], [0, 1]]), "int8").message
    assert not verdict(np.array([2**62]), np.array([2**62 + 1])).passed
    assert "32 bits" in verdict(np.array([2**40]), np.int32([2**31 - 1])).message


def test_a_class_that_is_stored_as_a_float_is_exact_too():
    ref = BOXES + np.float32([0, 0, 0, 0, 0, 76])
    got = cast(ref, "fp16")
    assert verdict(ref, got).passed
    got[0, 0, 5] = 78
    assert "[0, 0, 5] is 78, expected 79" in verdict(ref, got).message


def test_overflow_is_explained():
    assert "beyond FP16's 65504" in verdict(np.float32([1, 7e4]), np.float32([1, np.inf])).message


def test_an_all_nan_reference_proves_nothing():
    found = verdict(REF * np.nan, REF * np.nan)
    assert not found.compared
    assert [notice.kind for notice in found.notices] == ["nan-reference"]


def test_a_change_between_runs_is_flagged_and_judged():
    found = verdict(REF, REF, repeat={"y": cast(REF, "fp16")})
    assert found.passed
    assert found.checks[0].unstable
    assert [notice.kind for notice in found.notices] == ["unstable"]
    assert "right once, but on a second run" in verdict(REF, REF, repeat={"y": REF * 2}).message


def test_quantization_loss_is_shown_apart_and_bounds_the_drift():
    rng = np.random.default_rng(0)
    quantized = even_noise(REF, "int8", rng)
    expected = Expected({"y": quantized}, {"y": REF})
    check = verdict(expected, even_noise(quantized, "bf16", rng), "int8").checks[0]
    assert check.passed
    assert (check.quantization_loss, check.relative_l2) == pytest.approx((0.03, 0.01), rel=0.05)
    noisy = quantized + rng.normal(0, 0.4, REF.shape)
    assert verdict(quantized, noisy, "int8").passed
    assert not verdict(expected, noisy, "int8").passed


@pytest.mark.parametrize(
    ("tolerances", "wrong"),
    [
        ({}, ["box[0]", "aux"]),
        ({"*": {"relative_l2": 0.11}}, []),
        ({"*": {"relative_l2": 0.11}, "aux": {"relative_l2": 0.09}}, ["aux"]),
        ({"box[0]": {"rtol": 0.11}, "a*": {"ignore": True}}, []),
        ({"*": {"atol": 0.1}}, ["box[0]", "aux"]),
        ({"*": {"atol": 5}, "aux": {}}, ["aux"]),
    ],
)
def test_tolerances_by_output(tolerances, wrong):
    tolerances = {name: Tolerance(**table) for name, table in tolerances.items()}
    found = verdict({"box[0]": REF, "aux": REF}, {"box[0]": REF * 1.1, "aux": REF * 1.1}, tolerances=tolerances)
    assert [check.output for check in found.checks if not check.passed] == wrong
    assert not found.notices


def test_no_tolerance_covers_nan_and_an_unused_one_is_reported():
    found = verdict(REF, REF * np.nan, tolerances={"y": Tolerance(atol=1e9), "typo": Tolerance(atol=1)})
    assert not found.passed
    assert [notice.kind for notice in found.notices] == ["unused-tolerance"]


def test_top_k_agreement():
    ref, got = np.float32([[1, 1.001, 0], [0, 1, 2]]), np.float32([[1.001, 1, 0], [0, 1, 2]])
    found = verdict(ref, got, metric=Metric(kind="topk", min=0.9))
    assert not found.passed
    assert found.message.startswith("top-1 agreement is 0.5 (minimum 0.9)")
    assert verdict(ref, got, metric=Metric(kind="topk", k=2, min=1)).passed
    assert verdict(ref, 0 * got, metric=Metric(kind="topk", min=1)).metric.value == 0
    with pytest.raises(UsageError, match="set output to one of a, b"):
        verdict({"a": ref, "b": ref}, {"a": ref, "b": ref}, metric=Metric(kind="topk", min=1))


def by_class(rows):
    """As YOLO's head gives them: centres and sizes, a score for each class, and the boxes along the last axis."""
    boxes = np.concatenate([(rows[..., :2] + rows[..., 2:4]) / 2, rows[..., 2:4] - rows[..., :2]], axis=-1)
    packed = np.concatenate([boxes, np.eye(5)[rows[..., 5].astype(int)] * rows[..., 4:5]], axis=-1)
    return {"y": np.pad(packed, [(0, 0), (0, 20 - rows.shape[1]), (0, 0)], mode="edge").transpose(0, 2, 1)}


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: {"y": rows},
        lambda rows: {"y": rows[0]},
        lambda rows: {"det_boxes": rows[..., :4], "det_scores": rows[..., 4], "det_classes": rows[..., 5]},
        by_class,
    ],
)
def test_detection_agreement(form):
    def value(got):
        return verdict(form(BOXES), form(got), metric=Metric(kind="detection", min=1)).metric.value

    assert value(BOXES[:, [1, 0, 2]] + [1, 1, 2, 2, 0.02, 0]) == 1
    assert value(BOXES[:, 1:]) == pytest.approx(2 / 3)
    assert value(BOXES + np.float32([40, 0, 40, 0, 0, 0])) == 0
    assert value(BOXES + np.float32([0, 0, 0, 0, 0, 1])) == 0


def test_detection_agreement_needs_detections():
    metric = Metric(kind="detection", min=0.5)
    assert "has no value" in verdict(BOXES[:, 2:], BOXES[:, 2:], metric=metric).message
    assert not verdict(BOXES, BOXES[..., :2], metric=metric).metric.passed
    with pytest.raises(UsageError, match="holds no boxes"):
        verdict(REF, REF, metric=metric)


def test_a_users_function(tmp_path):
    file = tmp_path / "metric.py"
    metric = Metric.model_construct(kind="function", file=file, min=0.5)
    file.write_text("def metric(reference, got):\n    return got['y'].max() / reference['y'].max() / 4")
    check_metric(metric)
    assert verdict(REF, REF, metric=metric).message.startswith("metric is 0.25 (minimum 0.5)")
    for text, problem in [("def", "cannot be loaded"), ("", "has no function"), ("metric = len", "failed with")]:
        file.write_text(text)
        with pytest.raises(UsageError, match=problem):
            verdict(REF, REF, metric=metric)
