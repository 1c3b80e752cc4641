"""Single values that are far off, among too many for them to move a relative L2."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.blocks import finite, walk
from matrix.analysis.accuracy.limits import CLIFF, FEW
from matrix.analysis.accuracy.records import Array, Reading
from matrix.analysis.accuracy.slices import MANY_ROWS
from matrix.analysis.accuracy.view import View

KEPT = 256  # the largest errors, among which a gap is looked for
BEYOND = 1.2  # times the largest value: no precision allows such an error


def wild_values(view: View) -> Iterator[Reading]:
    sums, limits = view.sums, view.limits
    size = np.where(sums.ref > 0, sums.ref, sums.rms)
    if view.ref[0].size < FEW or limits.fixed_point or len(size) >= MANY_ROWS:
        size = np.maximum(size, sums.rms)
    least, peak = limits.alone, max(sums.high, -sums.low)
    if sums.max_abs > BEYOND * peak + limits.underflow and not sums.scores:
        message = f"{view.describe()}: off by {sums.max_abs / peak:.3g} times the largest value (limit {BEYOND})"
        rows = view.layout.rows(np.arange(len(size)) == sums.worst[0])
        yield Reading("outlier", "error over the largest value", sums.max_abs / peak, BEYOND, message, rows)
    if sums.max_abs <= least * size.min():
        return
    by_row, largest, where = np.zeros(len(size)), np.full(KEPT, least / CLIFF), sums.worst
    for index, ref, got in walk(view.ref, view.got):
        # Only errors that could be among the largest, or could make their row wrong, are worth measuring.
        floor = np.where(by_row[index[0]] > limits.element, largest[-1], min(largest[-1], limits.element))
        error = np.abs(np.subtract(got, ref, dtype=np.result_type(ref, got, np.float32)))
        large = error.reshape(len(ref), -1) > (floor * size[index[0]]).astype(error.dtype)[:, None]
        if large.any():
            inside = np.unravel_index(np.flatnonzero(large), ref.shape)
            at = tuple(part.start + i for part, i in zip(index, inside, strict=True))
            ratio = _off(view, at, *finite(ref[inside], got[inside]), size)
            np.maximum.at(by_row, at[0], ratio)
            if ratio.max() > largest[0]:
                where = tuple(int(i[ratio.argmax()]) for i in at)
            largest = -np.sort(-np.concatenate([largest, ratio[ratio > largest[-1]]]))[:KEPT]
    limit = min(limits.element, max(least, _cliff(view, largest)))
    worst = float(by_row.max())
    message = f"{view.describe(where)}: off by {worst:.3g} times the local scale (limit {limit:.3g})"
    yield Reading("outlier", "relative error of one value", worst, limit, message, view.layout.rows(by_row > limit))


def _off(view: View, at: tuple[Array, ...], ref: Array, got: Array, size: Array) -> Array:
    """Each error, relative to its value plus the RMS of the largest slice through it."""
    around = size[at[0]]
    for axis, table in view.sums.slices.items():
        around = np.maximum(around, table[0, at[0] if table.shape[1] == len(size) else 0, at[axis]])
    ratio = view.relative(np.abs(got - ref), np.abs(ref) + around)
    if view.limits.fixed_point:  # calibration clips the largest values on purpose
        ratio[(got * ref > 0) & (np.abs(got) < np.abs(ref)) & (np.abs(got) > 2 * around)] = 0
    return ratio


def _cliff(view: View, largest: Array) -> float:
    """The limit that the other errors set, where a few stand far above them."""
    largest = largest[: view.ref.size // 4 + 1]
    edges = np.flatnonzero((largest[:-1] > CLIFF * largest[1:]) & (largest[:-1] > view.limits.alone))
    ref, got = view.sample
    if not edges.size or np.count_nonzero(ref) < 2 * FEW:
        return np.inf
    # Where a few values dwarf the rest, so do their errors. Then the rest are as far off for their own size.
    usual = np.median(np.abs(got - ref)[ref != 0] / np.abs(ref[ref != 0]))
    return float(CLIFF * max(largest[edges[-1] + 1], usual))
