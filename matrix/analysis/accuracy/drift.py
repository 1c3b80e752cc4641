"""Rounding scatters. An error that is one common factor or offset is a fault well below the limit on its size."""

import numpy as np

from matrix.analysis.accuracy.limits import FEW, Limits
from matrix.analysis.accuracy.records import Array

CLEAR = 2.5  # times the scatter around it


def common_factor(ref: Array, got: Array, limits: Limits) -> Array:
    """For each row of samples, the factor less 1 that explains its error, or 0 if none does."""
    ref, error, used = _usable(ref, got, limits)
    changes = np.where(used, error / ref, np.nan)
    middle = _median(changes)
    scatter = _median(np.abs(changes - middle[:, None]))
    # The slope must agree. It does not where logits far from zero shift together, nor where a softmax moves all its
    # small values one way and its largest the other.
    centred = ref - ref.mean(axis=1, keepdims=True)
    fitted = (centred * error).sum(axis=1) / np.square(centred).sum(axis=1)
    agreed = (np.abs(fitted - middle) < np.abs(middle) / 2) & (used.sum(axis=1) >= FEW)
    return np.where(agreed & (np.abs(middle) > CLEAR * scatter), middle, 0)


def common_offset(ref: Array, got: Array, limits: Limits) -> Array:
    """Likewise an offset, relative to the row's RMS."""
    ref, error, used = _usable(ref, got, limits)
    offset, size = error.mean(axis=1), np.sqrt(np.square(ref).mean(axis=1))
    clear = (np.abs(offset) > CLEAR * error.std(axis=1)) & (used.sum(axis=1) >= FEW)
    return np.where(clear, offset / size, 0)


def _usable(ref: Array, got: Array, limits: Limits) -> tuple[Array, Array, Array]:
    """Values that repeat, as on a plain background, round alike and count once."""
    order = np.argsort(ref, axis=1)
    ref, got = np.take_along_axis(ref, order, axis=1), np.take_along_axis(got, order, axis=1)
    fresh = np.diff(ref, axis=1, prepend=-np.inf) > limits.step * np.abs(ref) / 8
    return ref, got - ref, fresh & (np.abs(ref) * limits.gain > limits.underflow)


def _median(values: Array) -> Array:
    """By row, without its NaNs. np.nanmedian is slow, and warns of empty rows."""
    count = np.count_nonzero(~np.isnan(values), axis=1)
    return np.sort(values, axis=1)[np.arange(len(values)), count // 2]
