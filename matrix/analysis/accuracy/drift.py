"""Rounding scatters. An error with a structure, such as one common factor, is a fault at a far smaller size."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.blocks import rms, sample
from matrix.analysis.accuracy.limits import FEW, Limits
from matrix.analysis.accuracy.records import Array, Reading
from matrix.analysis.accuracy.view import SAMPLE, View

CLEAR = 2.5  # times the scatter around it
PLAIN = 1.0  # enough where the drift is far past its limit
ROUNDED_FACTOR = 0.012  # ReLU layers pass a factor on, so part of a deep network's rounding comes out as one
MOST_FITTED = 64  # rows, the worst first
MOST_LOST = 0.7


def drifts(view: View, ratio: Array) -> Iterator[Reading]:
    """`ratio` is each row's relative L2."""
    limits = view.limits
    rows = np.argsort(-ratio)[: min(MOST_FITTED, np.count_nonzero(ratio > limits.gain / 2))]
    if not rows.size or view.ref.size < FEW:
        return
    if view.ref[0].size < 2 * FEW:  # short rows are taken together
        rows, ref, got = np.arange(len(ratio)), view.sample[0][None], view.sample[1][None]
    else:
        ref, got = sample(view.ref, view.got, SAMPLE, rows)
    for fault, measure, limit, wording in (
        ("scale", common_factor, limits.gain, "scaled by {factor:.4g} (limit 1 ± {limit:.3g})"),
        ("offset", common_offset, limits.gain, "shifted by {found:.3g} of its RMS (limit {limit:.3g})"),
        ("pattern", lost_pattern, MOST_LOST, "{found:.0%} of the reference's pattern is gone (limit {limit:.0%})"),
    ):
        by_row = np.zeros(len(ratio))
        by_row[rows] = measure(ref, got, limits)
        if fault == "pattern":  # the relative L2 says it better, where it says so
            by_row[ratio > limits.row] = 0
        found = float(by_row[np.abs(by_row).argmax()])
        message = f"{wording.format(factor=1 + found, found=found, limit=limit)}; {view.describe()}"
        yield Reading(fault, f"{fault} error", abs(found), limit, message, view.layout.rows(np.abs(by_row) > limit))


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
    large = (np.abs(middle) > max(2 * limits.gain, ROUNDED_FACTOR)) & (2 * rms(centred, axis=1) > rms(ref, axis=1))
    return np.where(agreed & (middle != -1) & _clear(middle, scatter, large), middle, 0)


def common_offset(ref: Array, got: Array, limits: Limits) -> Array:
    """Likewise an offset, relative to the row's RMS."""
    ref, error, used = _usable(ref, got, limits)
    error = error / rms(ref, axis=1)[:, None]
    offset = error.mean(axis=1)
    clear = _clear(offset, error.std(axis=1), np.abs(offset) > 3 * limits.gain)
    return np.where(clear & (used.sum(axis=1) >= FEW), offset, 0)


def lost_pattern(ref: Array, got: Array, limits: Limits) -> Array:
    """The share of the reference's ups and downs that is gone. Noise hides them, but leaves them in place."""
    size = rms(ref, axis=1)
    ref, got = np.diff(ref, axis=1), np.diff(got, axis=1)
    energy = np.square(ref).sum(axis=1)
    kept = (ref * got).sum(axis=1) / energy
    doubt = 5 * rms(got - kept[:, None] * ref, axis=1) / np.sqrt(energy)
    resolved = rms(ref, axis=1) > 4 * (limits.step * size + limits.underflow)
    spread = energy**2 > FEW * np.square(np.square(ref)).sum(axis=1)
    lost: Array = np.where(resolved & spread & (1 - kept > doubt), 1 - kept, 0)
    return lost


def _clear(drift: Array, scatter: Array, large: Array) -> Array:
    clear: Array = np.abs(drift) > scatter * np.where(large, PLAIN, CLEAR)
    return clear


def _usable(ref: Array, got: Array, limits: Limits) -> tuple[Array, Array, Array]:
    """Values that repeat, as on a plain background, round alike and count once."""
    order = np.argsort(ref, axis=1)
    ref, got = np.take_along_axis(ref, order, axis=1), np.take_along_axis(got, order, axis=1)
    fresh = np.diff(ref, axis=1, prepend=-np.inf) > limits.step * np.abs(ref) / 8
    return ref, got - ref, fresh & (np.abs(ref) * limits.gain > limits.underflow)


def _median(values: Array) -> Array:
    """By row, without its NaNs. np.nanmedian is slow, and warns of empty rows."""
    count = np.count_nonzero(~np.isnan(values), axis=1)
    middle: Array = np.sort(values, axis=1)[np.arange(len(values)), count // 2]
    return middle
