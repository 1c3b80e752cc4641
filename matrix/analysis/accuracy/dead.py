"""Tells a channel that is small, and must be right, from one that is nearly dead, and only shows the tensor's noise."""

import numpy as np

from matrix.analysis.accuracy.blocks import rms
from matrix.analysis.accuracy.limits import FEW
from matrix.analysis.accuracy.records import Array
from matrix.analysis.accuracy.view import View

NOISE_BAND = 6.0  # errors within this factor of each other are the same noise
GAP = 20.0  # a channel this much smaller than every right one is another kind of quantity
TINY = 1e-4  # about FP16's smallest normal number


def nearly_dead(view: View, ref: Array, got: Array, table: Array, right: Array) -> Array:
    """Which of some channels, all too far off for their own size, are no fault.

    `ref` and `got` hold a sample of each. `table` is their size and error, and `right` those of the right channels.
    """
    if not right.size:
        return np.zeros(len(ref), bool)
    (size, error), (around, produced) = table, view.sample
    noise, usual = np.median(right[1]), rms(right[0])
    density = np.count_nonzero(ref, axis=1) / ref.shape[1]
    # What a ReLU leaves of a channel: the few values that pass it have the error of a large one.
    sparse = density <= 0.5 * np.count_nonzero(around) / around.size
    sparse &= error <= max(view.limits.row * usual / 2, NOISE_BAND * noise)
    tiny = np.maximum(size, error) < min(TINY, 1e-3 * usual)
    # Sums that happen to cancel have the absolute error of their neighbours. Scores are no such sums.
    features = (ref < 0).any(axis=1) | (size < TINY) | _among_features(around, usual)
    rectified = ((ref == 0) & (got != 0)).any(axis=1) & ((ref != 0) & (got == 0)).any(axis=1)
    cancelled = (features | rectified) & _independent(ref, got - ref)
    continuous = size * GAP >= right[0].min()
    noisy = (cancelled | continuous) & (error <= NOISE_BAND * noise)
    # Noise does not make exact zeros. A quantized output does, below its first step.
    step = np.abs(produced[produced != 0]).min(initial=np.inf)
    silent = ~got.any(axis=1)
    erased = silent & (density == 1) & (size > TINY) & (size > step)
    fading = view.sums.scores and right[0].min() < 4 * step
    flushed = view.limits.fixed_point & silent & (size < step) & (features | fading)
    dead: Array = ~erased & (tiny | noisy | sparse | flushed)
    return dead


def _among_features(around: Array, usual: Array) -> bool:
    """Whether the tensor looks like a layer's activations. Boxes are positive, and large where they are padded."""
    return bool((around < 0).mean() > 0.1 or (usual < GAP and (around == 0).mean() > 0.1))


def _independent(ref: Array, error: Array) -> Array:
    """Noise from elsewhere knows nothing of these values. The error of a scaled or shuffled channel does."""
    if ref.shape[1] < 2 * FEW:
        return np.ones(len(ref), bool)
    ref, error = (values - values.mean(axis=1, keepdims=True) for values in (ref, error))
    unrelated: Array = np.abs((ref * error).mean(axis=1)) <= 0.6 * rms(ref, axis=1) * rms(error, axis=1)
    return unrelated
