"""The engine here is ONNX Runtime on slightly disturbed inputs, so that real operators break the near-ties."""

import numpy as np
import onnxruntime
import pytest

from matrix.model.builder import Builder
from matrix.model.reference import read_reference, write_reference
from tests.accuracy.outputs import verdict


@pytest.fixture
def disturbed(tmp_path):
    """Gives the reference, and the outputs for inputs with FP16's noise, with integers as TensorRT 8 has them."""

    def run(builder, feed, seed=0, noise=1.5e-3):
        path, rng = builder.save(tmp_path / "model.onnx"), np.random.default_rng(1000 + seed)
        feed = {name: np.float32(value) for name, value in feed.items()}
        folder = tmp_path / f"reference{len(list(tmp_path.iterdir()))}"
        write_reference(path, [feed], folder)
        session = onnxruntime.InferenceSession(path)
        noisy = {name: np.float32(x * (1 + noise * rng.standard_normal(x.shape))) for name, x in feed.items()}
        values = [np.int32(x) if x.dtype == np.int64 else x for x in session.run(None, noisy)]
        return read_reference(folder, 0), dict(zip([o.name for o in session.get_outputs()], values, strict=True))

    return run


def top_k(b, scores, k, **attributes):
    b.node("TopK", scores, b.constant([k], "int64"), output="values", **attributes)
    b.graph.node[-1].output.append("indices")


def tied(expected, got):
    found = verdict(expected, got)
    assert found.passed, found.message
    return sum(check.ties for check in found.checks)


def wrong(expected, got, **changed):
    return [check.output for check in verdict(expected, got | changed).checks if not check.passed]


@pytest.mark.parametrize(("op", "worst"), [("ArgMax", np.argmin), ("ArgMin", np.argmax)])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_segmentation_may_differ_only_at_near_ties(disturbed, op, worst, keepdims):
    b = Builder()
    b.output(b.node(op, b.input("x", None), axis=1, keepdims=keepdims, output="labels"), dtype="int64")
    b.output(b.node("Gather", b.weights(5, 3), "labels", output="colours"))
    x = np.random.default_rng(0).standard_normal((2, 5, 60, 60))
    expected, got = disturbed(b, {"x": x})
    assert tied(expected, got)
    assert [notice.kind for notice in verdict(expected, got).notices] == ["near-ties"]
    for value in (worst(x[0, :, 0, 0]), 5, -1):
        labels = got["labels"].copy()
        labels.flat[0] = value
        assert wrong(expected, got, labels=labels) == ["labels"]
    assert wrong(expected, got, colours=got["colours"][::-1]) == ["colours"]


def test_ties_do_not_explain_a_constant_answer(disturbed):
    b = Builder()
    b.output(b.node("ArgMax", b.input("x", None), axis=1, output="labels"), dtype="int64")
    expected, got = disturbed(b, {"x": np.random.default_rng(0).normal(5, 0.005, (100, 10))}, noise=0)
    assert wrong(expected, got, labels=0 * got["labels"]) == ["labels"]


def test_repeated_token_ids_are_no_excuse_for_what_they_select(disturbed):
    b = Builder()
    b.output(b.node("Gather", b.weights(4, 32), b.node("ArgMax", b.input("ids", None), axis=1), output="pooled"))
    expected, got = disturbed(b, {"ids": np.array([[49406, 320, 49407, 49407]])}, noise=0)
    assert wrong(expected, got, pooled=-got["pooled"]) == ["pooled"]


def test_a_mask_may_differ_only_at_its_threshold(disturbed):
    b = Builder()
    b.output(b.node("Greater", b.input("x", None), b.constant(0.5), output="mask"), dtype="bool")
    x = np.random.default_rng(0).random((2, 100, 100))
    expected, got = disturbed(b, {"x": x})
    assert tied(expected, got)
    assert wrong(expected, got, mask=x > 0.53) == ["mask"]


@pytest.mark.parametrize(("axis", "largest"), [(1, 1), (1, 0), (0, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_top_k_and_what_it_gathers(disturbed, axis, largest, seed):
    b, rng = Builder(), np.random.default_rng(seed)
    top_k(b, b.input("scores", None), 50, axis=axis, largest=largest)
    b.output("values")
    b.output("indices", dtype="int64")
    b.output(b.node("Gather", b.input("all", None), "indices", output="boxes"))
    b.output(b.node("Mod", "indices", b.constant(7, "int64"), output="labels"), dtype="int64")
    scores = rng.uniform(0.3, 1, (2, 400))
    expected, got = disturbed(b, {"scores": scores if axis else scores.T, "all": rng.uniform(0, 640, (400, 4))}, seed)
    assert tied(expected, got)
    repeated = got["indices"].copy()
    np.moveaxis(repeated, axis, 0)[1] = np.moveaxis(repeated, axis, 0)[0]
    assert "indices" in wrong(expected, got, indices=repeated)
    assert "indices" in wrong(expected, got, indices=np.flip(got["indices"], axis))
    assert "boxes" in wrong(expected, got, boxes=np.flip(got["boxes"], axis))
    assert "boxes" in wrong(expected, got, boxes=got["boxes"] * 1.05)
    assert "labels" in wrong(expected, got, labels=np.roll(got["labels"], 1, axis))
    moved = got["boxes"].copy()
    moved[0, 0, 0] += 200
    assert "boxes" in wrong(expected, got, boxes=moved)


def detector(*, indices):
    b = Builder()
    best = b.node("ReduceMax", b.input("scores", None), axes=[1])
    options = b.constant([60], "int64"), b.constant([0.45]), b.constant([0.5])
    b.node("NonMaxSuppression", b.input("all", None), best, *options, center_point_box=1, output="selected")
    chosen = b.node("Gather", "selected", b.constant(2, "int64"), axis=1)
    labels = b.node("ArgMax", "scores", axis=1)
    b.output(b.node("Gather", "all", chosen, axis=1, output="boxes"))
    b.output(b.node("Gather", b.reshape(labels, -1), chosen, output="labels"), dtype="int64")
    b.output(b.node("Shape", chosen, output="count"), dtype="int64")
    if indices:
        b.output("selected", dtype="int64")
    return b


def scene(seed):
    """Clusters of boxes around 40 objects, with scores near each other and the threshold."""
    rng = np.random.default_rng(seed)
    objects = np.concatenate([rng.uniform(50, 600, (40, 2)), rng.uniform(30, 60, (40, 2))], axis=1)
    scores = rng.uniform(0.3, 0.55, (1, 3, 160)) * np.repeat(rng.uniform(0.9, 1.3, 40), 4)
    return {"all": (np.repeat(objects, 4, axis=0) + rng.normal(0, 3, (160, 4)))[None], "scores": scores}


@pytest.mark.parametrize("indices", [False, True])
def test_nms_and_what_it_gathers(disturbed, indices):
    ties = resized = 0
    for seed in range(12):
        expected, got = disturbed(detector(indices=indices), scene(seed), seed)
        ties += tied(expected, got)
        resized += got["boxes"].shape != expected.outputs["boxes"].shape
        assert "boxes" in wrong(expected, got, boxes=got["boxes"] * 1.05)
        assert "labels" in wrong(expected, got, labels=(got["labels"] + 1) % 3)
        assert "count" in wrong(expected, got, count=got["count"] + 9)
        half = {"boxes": got["boxes"][:, ::2], "labels": got["labels"][::2], "selected": got.get("selected", [])[::2]}
        assert "boxes" in wrong(expected, got, **half)
    assert ties
    assert resized


def test_nms_indices_may_come_in_any_order_but_must_be_a_right_selection(disturbed):
    expected, got = disturbed(detector(indices=True), scene(0), noise=0)
    selected = got["selected"]
    assert not wrong(expected, got, selected=selected[::-1])
    weakest = [[0, 0, scene(0)["scores"].max(axis=1).argmin()]]
    for other in (selected[1:], selected[:0], np.vstack([selected, selected[:1]]), np.vstack([selected, weakest])):
        assert "selected" in wrong(expected, got, selected=other)
    assert "selected" in wrong(expected, got, selected=selected + 1000)


def test_a_first_detection_may_appear_only_at_the_threshold(disturbed):
    def found(score):
        feed = {"all": np.full((1, 2, 4), 50), "scores": np.array([[[score, 0.1]]])}
        return disturbed(detector(indices=True), feed, noise=0)

    assert tied(found(0.499)[0], found(0.501)[1])
    assert tied(found(0.501)[0], found(0.499)[1])
    assert len(wrong(found(0.4)[0], found(0.501)[1])) == 4
    assert len(wrong(found(0.6)[0], found(0.499)[1])) == 4


@pytest.mark.parametrize("k", [0, 1, 20])
def test_any_garbage_after_a_decision_gets_a_verdict(disturbed, k):
    b = detector(indices=True)
    top_k(b, "scores", k)
    b.output("indices", dtype="int64")
    b.output(b.node("Gather", "all", "indices", axis=1, output="gathered"))
    expected, got = disturbed(b, scene(0), noise=0)
    for name, value in got.items():
        for garbage in (value[:0], value[..., :0], value.ravel()[:-1], np.array(-3), value * np.nan, value - 10**6):
            if garbage.shape != value.shape or value.size:
                assert name in wrong(expected, got, **{name: garbage})


def test_without_a_graph_ties_are_read_from_the_scores_beside_the_labels():
    ref, got = np.float32([[2, 2.001, -1], [0, 1, 3]]), np.float32([[2.001, 2, -1], [0, 1, 3]])
    reference = {"logits": ref, "labels": ref.argmax(axis=1)}
    assert tied(reference, {"logits": got, "labels": got.argmax(axis=1)}) == 1
    assert wrong(reference, {"logits": ref, "labels": got.argmax(axis=1)}) == ["labels"]
    assert wrong(reference, {"logits": got, "labels": np.array([0, 1])}) == ["labels"]
