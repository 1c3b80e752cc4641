"""Judges each slice of an output on its own scale, and tells a small channel from a nearly dead one."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.limits import FEW, Limits
from matrix.analysis.accuracy.records import Array, Reading
from matrix.analysis.accuracy.sums import BLOCK, SMALL, Sums, finite, thinned

NOISE_BAND = 6.0  # errors within this factor of each other are the same noise
GAP = 10.0  # a channel this much smaller than every right one is another kind of quantity
TINY = 2.0**-14  # FP16's smallest normal number
SAMPLE = 2048  # values that are read to tell what kind of channel it is


def nearly_dead(
    ref: Array, got: Array, size: Array, error: Array, right: Array, around: Array, limits: Limits
) -> Array:
    """Which of some channels, all too far off for their own size, only show the noise of the whole tensor.

    `ref` and `got` hold a sample of each channel, `size` and `error` their RMS, `right` the size and error of the
    channels beside them that are within their limit, and `around` a sample of the reference around them.
    """
    if not right.size:
        return np.zeros(len(ref), bool)
    noise, rms = np.median(right[1]), np.sqrt(np.square(right[0]).mean())
    density = np.count_nonzero(ref, axis=1) / ref.shape[1]
    # What a ReLU leaves of a channel: the few values that pass it have the error of a large one.
    sparse = density <= 0.5 * np.count_nonzero(around) / around.size
    tiny = np.maximum(size, error) < min(TINY, SMALL * rms)
    # Sums that happen to cancel have the absolute error of their neighbours. Scores never cross zero.
    signed = ((got.min(axis=1) < 0) & (got.max(axis=1) > 0)) | ((around < 0).mean() > 0.1)
    cancelled = signed & (error * NOISE_BAND**2 >= noise)
    continuous = size * GAP >= right[0].min()
    erased = ~got.any(axis=1) & (density == 1) & (size > TINY / 16)
    noisy = (cancelled | continuous) & (error <= NOISE_BAND * noise)
    dead: Array = ~erased & (tiny | noisy | (sparse & (error <= max(limits.row * rms, NOISE_BAND * noise))))
    return dead


def relative(size: Array, error: Array, limits: Limits) -> Array:
    """Error over size, less what the smallest numbers cannot resolve."""
    ratio: Array = np.maximum(error - limits.underflow, 0) / np.maximum(size, 1e-300)
    return ratio


def without_dead(ref: Array, got: Array, table: Array, limit: float, limits: Limits) -> Array:
    """The relative error of each slice along axis 0, or 0 where it is nearly dead. `table` is their size and error."""
    ratio = relative(table[0], table[1], limits)
    suspects = np.flatnonzero(ratio > limit)
    right = table[:, (ratio <= limit) & (table[0] > 0)]
    around = thinned(ref[None], 4 * SAMPLE)
    ref, got = thinned(ref, SAMPLE), thinned(got, SAMPLE)
    step = BLOCK // ref[0].size
    for start in range(0, len(suspects), step):
        some = suspects[start : start + step]
        r, g = finite(ref[some].reshape(len(some), -1), got[some].reshape(len(some), -1))
        ratio[some[nearly_dead(r, g, table[0, some], table[1, some], right, around, limits)]] = 0
    return ratio


def by_axis(ref: Array, got: Array, sums: Sums, limits: Limits, axes: tuple[int, ...]) -> Iterator[Reading]:
    """A reading for each axis. `axes` gives each axis its number in the output as the user knows it."""
    for axis, table in sums.slices.items():
        pooled = table.shape[1] < len(ref)
        ratio = relative(table[0], table[1], limits)
        for row in np.flatnonzero((ratio > limits.channel).any(axis=1)):
            rows = slice(None) if pooled else slice(row, row + 1)
            r, g = np.moveaxis(ref[rows], axis, 0), np.moveaxis(got[rows], axis, 0)
            ratio[row] = without_dead(r, g, table[:, row], limits.channel, limits)
        row, index = np.unravel_index(ratio.argmax(), ratio.shape)
        reading = Reading("channel", "relative L2 of a channel", float(ratio[row, index]), limits.channel)
        if reading.failed:
            wrong = ratio > limits.channel
            count = int(wrong.any(axis=0).sum())
            size, error = table[:, row, index]
            how = f"relative L2 {reading.error:.3g} (limit {limits.channel:.3g}) on values near {size:.3g}"
            reading = reading._replace(
                message=f"index {index} of axis {axes[axis]} has "
                + (how if size else f"values near {error:.3g} where the reference is zero")
                + (f", the worst of {count} wrong channels" if count > 1 else ""),
                rows=() if pooled else tuple(np.flatnonzero(wrong.any(axis=1)).tolist()),
            )
        yield reading


def by_size(ref: Array, got: Array, sums: Sums, limits: Limits) -> Iterator[Reading]:
    """Takes values that are far smaller than the rest as one channel, for layouts where no axis sets them apart."""
    r, g = finite(thinned(ref[None], BLOCK).ravel(), thinned(got[None], BLOCK).ravel())
    small = (np.abs(r) < SMALL * sums.rms) & (r != 0)
    count = np.count_nonzero(small)
    if count < max(FEW / 2, 0.1 * np.count_nonzero(r)):
        return
    large = ~small & (r != 0)
    if not large.any():
        return
    size, error, *rest = (
        np.sqrt(np.square(v[part]).mean(keepdims=True)) for part in (small, large) for v in (r, g - r)
    )
    ratio = float(relative(size, error, limits)[0])
    if ratio <= limits.channel or not nearly_dead(
        r[None, small], g[None, small], size, error, np.array(rest), r, limits
    ):
        message = f"the values near {size[0]:.3g} have relative L2 {ratio:.3g} (limit {limits.channel:.3g})"
        yield Reading("channel", "relative L2 of the small values", ratio, limits.channel, message)
