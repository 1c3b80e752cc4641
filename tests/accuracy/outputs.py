"""Outputs of the usual kinds, honest ways to round them, and a short way to judge them."""

import ml_dtypes
import numpy as np

from matrix.analysis.accuracy import Observed, judge
from matrix.model.reference import Expected

NOISE = {"fp32": 1e-6, "tf32": 9e-4, "fp16": 2e-3, "bf16": 1e-2, "int8": 3e-2}


def verdict(ref, got, precision="fp16", *, tolerances=None, metric=None, **case):
    """`ref` and `got` are one array each, or arrays by name. `ref` may be an Expected."""
    ref, got = ({"y": side} if isinstance(side, np.ndarray) else side for side in (ref, got))
    expected = ref if isinstance(ref, Expected) else Expected(ref)
    observed = [Observed(label="case", outputs=got, expected=expected, **case)]
    quantized = bool(expected.float_outputs)
    return judge(observed, precision=precision, quantized=quantized, tolerances=tolerances or {}, metric=metric)


def rms(x):
    return np.sqrt(np.square(x, dtype=np.float64).mean())


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def logits(rng):
    return rng.normal(0, 3, (4, 1000)).astype(np.float32)


def features(rng):
    return np.maximum(rng.normal(0, 1, (2, 32, 14, 14)) + rng.normal(0, 1, (32, 1, 1)), 0).astype(np.float32)


def tokens(rng):
    return (rng.normal(0, 1, (2, 16, 96)) * rng.lognormal(0, 0.7, 96)).astype(np.float32)


def probabilities(rng):
    return softmax(logits(rng))


def detections(rng, classes=8, anchors=200, batch=2):
    """Boxes near 600 and scores near 0.003, with the channels on axis 1."""
    boxes, scores = rng.uniform(0, 640, (batch, 4, anchors)), rng.lognormal(-6, 0.6, (batch, classes, anchors))
    return np.concatenate([boxes, scores], axis=1).astype(np.float32)


def relative_noise(x, precision, rng):
    return (x * (1 + NOISE[precision] * rng.standard_normal(x.shape))).astype(np.float32)


def even_noise(x, precision, rng):
    return (x + NOISE[precision] * rms(x) * rng.standard_normal(x.shape)).astype(np.float32)


def cast(x, precision, rng=None):
    if precision == "int8":
        step = np.abs(x).max() / 127
        return np.round(x / step) * step
    return x.astype({"fp32": np.float32, "bf16": ml_dtypes.bfloat16}.get(precision, np.float16)).astype(np.float32)
