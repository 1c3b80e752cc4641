import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.accuracy.outputs import (
    NOISE,
    cast,
    detections,
    even_noise,
    features,
    logits,
    probabilities,
    relative_noise,
    rms,
    softmax,
    tokens,
    verdict,
)

SEEDS = range(2)
precisions = pytest.mark.parametrize("precision", NOISE)
coarse = pytest.mark.parametrize("precision", ["fp16", "int8"])
LAYOUTS = {
    "channels first": lambda x: x,
    "channels last": lambda x: x.transpose(0, 2, 1),
    "no batch": lambda x: x[0],
    "no batch, channels last": lambda x: x[0].T,
    "flat rows": lambda x: x.transpose(0, 2, 1).reshape(len(x), -1),
    "flat": lambda x: x.ravel(),
    "three anchors a cell": lambda x: x[:, :, :192].reshape(2, -1, 3, 8, 8).swapaxes(1, 2).reshape(2, -1, 8, 8),
    "grid": lambda x: x.transpose(0, 2, 1).reshape(2, 2, 10, 10, -1),
}


def passes(ref, got, precision):
    found = verdict(ref, got, precision)
    assert found.passed, found.message


def fails(ref, got, precision):
    found = verdict(ref, got, precision)
    assert not found.passed, found.message
    return found.checks[0]


@precisions
@pytest.mark.parametrize("rounding", [relative_noise, even_noise, cast])
@pytest.mark.parametrize("make", [logits, features, tokens, probabilities])
def test_honest_rounding_passes(make, rounding, precision):
    for rng in map(np.random.default_rng, SEEDS):
        ref = make(rng)
        passes(ref, rounding(ref, precision, rng), precision)


@precisions
@pytest.mark.parametrize("shape", [(1, 2), (1, 10), (4, 10), (64, 10), (64, 1), (300, 4), (3,), (16, 1000)])
def test_small_outputs_and_their_softmax_pass(shape, precision):
    for rng in map(np.random.default_rng, range(10)):
        ref = rng.normal(0, 2, shape).astype(np.float32)
        got = even_noise(ref, precision, rng)
        passes(ref, got, precision)
        passes(softmax(ref), cast(softmax(got), precision), precision)


@pytest.mark.parametrize(
    ("precision", "error"), [("fp32", 4e-7), ("fp32", 9e-4), ("tf32", 9e-4), ("fp16", 1.2e-3), ("int8", 1.1e-2)]
)
def test_errors_seen_on_a_real_gpu_pass(precision, error):
    rng = np.random.default_rng(0)
    for ref in (logits(rng), features(rng), tokens(rng)):
        found = verdict(ref, ref + error * rms(ref) * rng.standard_normal(ref.shape), precision)
        assert found.passed, found.message
        assert [notice.kind for notice in found.notices] == ["coarser-than-fp32"] * (
            precision == "fp32" and error > 1e-4
        )


def wild_value(x):
    x.reshape(-1)[x.size // 3] += 2 * np.abs(x).max()


def one_value_off(x):
    x.reshape(-1)[np.abs(np.abs(x) - rms(x)).argmin()] += 3 * rms(x)


def scaled(x):
    x *= 1.15


def one_row_scaled(x):
    x[-1] *= 0.8


def shifted(x):
    x += 0.2 * rms(x)


def row_zero(x):
    x[-1] = 0


def row_repeated(x):
    x[1] = x[0]


@precisions
@pytest.mark.parametrize("fault", [wild_value, one_value_off, scaled, one_row_scaled, shifted, row_zero, row_repeated])
@pytest.mark.parametrize("make", [logits, features, tokens, probabilities])
def test_faults_fail(make, fault, precision):
    for rng in map(np.random.default_rng, SEEDS):
        ref = make(rng)
        got = relative_noise(ref, precision, rng)
        fault(got)
        fails(ref, got, precision)


@pytest.mark.parametrize(("precision", "factor"), [("fp32", 1.002), ("fp16", 1.01), ("fp16", 0.99), ("int8", 1.05)])
@pytest.mark.parametrize("make", [logits, features, tokens, probabilities, detections])
def test_a_slight_scale_error_is_named(make, precision, factor):
    ref = make(np.random.default_rng(0))
    check = fails(ref, cast(ref * np.float32(factor), "fp32" if precision == "fp32" else "fp16"), precision)
    assert check.fault == "scale"
    assert check.error == pytest.approx(abs(factor - 1), rel=0.1)


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_a_factor_within_the_scatter_is_rounding_until_it_is_large(precision):
    """MobileNetV2's logits come out 0.8% too large from rounding alone, with as much scatter."""
    rng = np.random.default_rng(0)
    ref = logits(rng)
    noise = 0.007 * rms(ref) * rng.standard_normal(ref.shape)
    passes(ref, 1.009 * ref + noise, precision)
    assert fails(ref, 1.015 * ref + noise, precision).fault == "scale"


@coarse
@pytest.mark.parametrize("classes", [1, 8])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_do_not_hide_behind_boxes(layout, classes, precision):
    arrange = LAYOUTS[layout]
    for rng in map(np.random.default_rng, SEEDS):
        ref = detections(rng, classes)
        honest = relative_noise(ref, precision, rng)
        passes(arrange(ref), arrange(honest), precision)
        scores = honest[:, 4:]
        noisy = scores + rng.normal(0, 0.05, scores.shape)
        for wrong in (0 * scores, 2 * scores, scores / 2, -scores, scores + 0.01, scores[:, :, ::-1], noisy):
            fails(arrange(ref), arrange(np.concatenate([honest[:, :4], wrong], axis=1)), precision)


@coarse
@pytest.mark.parametrize("layout", ["channels first", "channels last", "no batch", "three anchors a cell", "flat rows"])
@pytest.mark.parametrize("factor", [0, 0.5, 1.5])
def test_one_wrong_class_among_eighty(layout, factor, precision):
    rng = np.random.default_rng(0)
    ref = detections(rng, 80)
    got = relative_noise(ref, precision, rng)
    got[:, 41] *= factor
    fails(LAYOUTS[layout](ref), LAYOUTS[layout](got), precision)


@pytest.mark.parametrize("layout", ["channels first", "channels last", "flat rows", "flat"])
def test_one_wrong_score(layout):
    ref = detections(np.random.default_rng(0), 80, 2000)
    got = cast(ref, "fp16")
    got[1, 50, 1234] = 0.05
    check = fails(LAYOUTS[layout](ref), LAYOUTS[layout](got), "fp16")
    assert "is 0.05, expected" in check.message


@pytest.mark.parametrize("padding", [0, 95])
@pytest.mark.parametrize("score", [0.003, 0.7])
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_scores_of_a_few_boxes(factor, count, score, padding):
    rng = np.random.default_rng(0)
    ref = np.pad(rng.uniform(0.6, 1, (1, count, 5)) * [600, 600, 600, 600, score], [(0, 0), (0, padding), (0, 0)])
    got = relative_noise(ref, "fp16", rng)
    passes(ref, got, "fp16")
    fails(ref, got * [1, 1, 1, 1, factor], "fp16")


def test_an_int8_output_that_rounds_every_score_to_zero_fails():
    ref = detections(np.random.default_rng(0))
    fails(ref, cast(ref, "int8"), "int8")


@precisions
@pytest.mark.parametrize("size", [0, 1e-8, 1e-6, 1e-4, 1e-3])
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_nearly_dead_channels_pass(axes, relu, size, precision):
    rng = np.random.default_rng(0)
    ref = rng.standard_normal((2, 24, 12, 12)).astype(np.float32)
    ref[:, [3, 4, 20]] *= size
    for got in (even_noise(ref, precision, rng), cast(ref, precision)):
        pair = (np.maximum(side, 0) if relu else side for side in (ref, got))
        passes(*(side.transpose(axes) for side in pair), precision)


@coarse
def test_a_dead_channel_that_comes_alive_fails(precision):
    rng = np.random.default_rng(0)
    ref = features(rng)
    ref[:, 5] = 0
    got = relative_noise(ref, precision, rng)
    got[:, 5] = 0.5
    fails(ref, got, precision)


@coarse
@pytest.mark.parametrize("factor", [0, 0.5, 1.5, -1])
def test_one_wrong_channel_of_many_is_named(factor, precision):
    rng = np.random.default_rng(0)
    ref = rng.standard_normal((2, 512, 7, 7)).astype(np.float32)
    got = even_noise(ref, precision, rng)
    got[:, 77] *= factor
    assert "77" in fails(ref, got, precision).message


@precisions
@pytest.mark.parametrize("size", [1e-4, 1e-6, 1e-9, 1e-30])
def test_zeros_fail_however_tiny_the_reference(size, precision):
    ref = logits(np.random.default_rng(0)) * np.float32(size)
    assert fails(ref, np.zeros_like(ref), precision).fault == "zeros"


def test_fp16_may_round_tiny_values_coarsely():
    ref = logits(np.random.default_rng(0)) * np.float32(1e-7)
    passes(ref, cast(ref, "fp16"), "fp16")


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_masked_logits_do_not_hide_the_rest(fill):
    rng = np.random.default_rng(0)
    ref, masked = logits(rng), rng.random((4, 1000)) < 0.5
    passes(np.where(masked, fill, ref), np.where(masked, fill, even_noise(ref, "fp16", rng)), "fp16")
    fails(np.where(masked, fill, ref), np.where(masked, fill, ref[::-1]), "fp16")


def test_a_few_huge_features_do_not_hide_the_rest():
    ref = tokens(np.random.default_rng(0))
    ref[:, 0, 7] = 3000
    got = cast(ref, "fp16")
    passes(ref, got, "fp16")
    got[-1, -1] = 0
    fails(ref, got, "fp16")


@coarse
def test_scrambled_logits_far_from_zero_fail(precision):
    ref = logits(np.random.default_rng(0)) / 2 - 20
    got = relative_noise(ref, precision, np.random.default_rng(1))
    passes(ref, got, precision)
    fails(ref, np.roll(got, 1, axis=1), precision)


def test_similar_rows_cannot_stand_in_for_each_other():
    rng = np.random.default_rng(0)
    ref = logits(rng)[:1] + rng.normal(0, 0.03, (4, 1000)).astype(np.float32)
    check = fails(ref, cast(ref[[0, 2, 1, 3]], "fp16"), "fp16")
    assert (check.message, check.wrong_rows) == ("row 1 holds the answer for row 2", (1, 2))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_inf_must_be_in_the_same_places(value):
    ref = logits(np.random.default_rng(0))
    odd = ref.copy()
    odd[2, 7] = value
    for check in (fails(ref, odd, "int8"), fails(odd, ref, "int8")):
        assert (check.fault, check.wrong_rows) == ("nonfinite", (2,))
        assert "[2, 7]" in check.message
    passes(odd, cast(odd, "fp16"), "fp16")
    fails(odd, odd * np.float32(1.1), "fp16")


def test_an_output_of_many_blocks_is_judged_to_its_last_value():
    ref = np.random.default_rng(0).standard_normal((2, 3, 300, 301), np.float32)
    got = cast(ref, "fp16")
    found = verdict(ref, got).checks[0]
    assert found.relative_l2 == pytest.approx(rms(got - ref) / rms(ref), rel=1e-3)
    assert sum(found.histogram) == ref.size
    got[-1, -1, -1, -1] += 0.3
    assert "[1, 2, 299, 300]" in fails(ref, got, "fp16").message


any_shape = arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=9)


@given(st.data(), any_shape, st.sampled_from([np.float16, np.float32, np.float64]), st.sampled_from(list(NOISE)))
def test_any_values_get_a_verdict_and_equal_ones_pass(data, shape, dtype, precision):
    ref, got = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    passes(ref, ref.copy(), precision)
    for check in verdict(ref, got, precision).checks:
        assert check.passed == (not check.message)
        assert all(value is None or np.isfinite(value) for value in (check.error, check.relative_l2, check.max_abs))


@given(st.integers(0, 2**32), arrays.array_shapes(max_dims=4, min_side=2, max_side=12), st.integers(-3, 3))
def test_fp16_rounding_passes_and_one_wild_value_fails_at_any_shape_and_scale(seed, shape, power):
    rng = np.random.default_rng(seed)
    ref = (rng.standard_normal(shape) * 10.0**power).astype(np.float32)
    got = cast(ref, "fp16")
    passes(ref, got, "fp16")
    got.flat[rng.integers(got.size)] += np.abs(ref).max()
    fails(ref, got, "fp16")
