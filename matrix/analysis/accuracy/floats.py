"""The measures of a floating-point output. Axis 0 of every array here is the batch row."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy import channels
from matrix.analysis.accuracy.layout import Layout
from matrix.analysis.accuracy.limits import FEW, Limits
from matrix.analysis.accuracy.records import Array, Reading, broken
from matrix.analysis.accuracy.sums import Sums, blocks, finite, position, thinned

MANY_ROWS = 16  # an axis this long may hold channels
MOST_PAIRED = 256  # rows that are compared with each other


def readings(ref: Array, got: Array, sums: Sums, limits: Limits, layout: Layout) -> Iterator[Reading]:
    """Every default measure, the most telling first."""
    if not sums.max_abs:
        yield Reading("error", "relative L2", 0.0, limits.row)
        return
    if not sums.rms:
        message = f"the reference is all zeros, but {layout.describe(ref, got, sums.worst)}"
        yield Reading("error", "absolute error", sums.max_abs, min(limits.step, 1e-3), message)
        return
    ratio = _row_errors(ref, got, sums, limits)
    yield from _zeros(ref, got, sums, ratio, limits)
    yield from _misplaced(ref, got, limits)
    yield from _gain(sums, ratio, limits)
    yield by_row(ratio, limits.row, layout.describe(ref, got, sums.worst))
    yield from _wild(ref, got, sums, limits, layout)
    yield from channels.by_axis(ref, got, sums, limits, layout.axes)
    yield from channels.by_size(ref, got, sums, limits)


def by_row(ratio: Array, limit: float, worst: str) -> Reading:
    error = float(ratio.max())
    size = f"relative L2 {error:.3g} (limit {limit:.3g})" if error < 1e100 else "values where the reference is zero"
    return Reading("error", "relative L2", error, limit, f"{size}; {worst}", _rows(~(ratio <= limit)))


def _rows(wrong: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(wrong).tolist())


def _row_errors(ref: Array, got: Array, sums: Sums, limits: Limits) -> Array:
    size = np.maximum(sums.ref, sums.rms) if ref[0].size < FEW else np.where(sums.ref > 0, sums.ref, sums.rms)
    ratio = channels.relative(size, sums.error, limits)
    if ratio.max() > limits.row and (len(ref) >= MANY_ROWS or limits.fixed_point):
        return channels.without_dead(ref, got, np.array([size, sums.error]), limits.row, limits)
    return ratio


def _zeros(ref: Array, got: Array, sums: Sums, ratio: Array, limits: Limits) -> Iterator[Reading]:
    """However small the reference is: no allowance for underflow covers an answer that is gone."""
    gone = (np.abs(sums.gain + 1) < 1e-9) & (sums.error <= sums.ref * (1 + 1e-9))
    if not (gone | (sums.ref == 0)).all():
        gone &= ratio > limits.row
    if gone.any():
        message = f"all zeros where the reference is near {sums.ref[gone].max():.3g}"
        yield Reading("zeros", "relative L2", 1.0, limits.row, message, _rows(gone))


def _misplaced(ref: Array, got: Array, limits: Limits) -> Iterator[Reading]:
    """Rows that hold another row's answer. Similar inputs give rows that are closer than any limit on size."""
    if not 1 < len(ref) <= MOST_PAIRED or ref[0].size < 2 * FEW:
        return
    r, g = finite(thinned(ref, 2048).reshape(len(ref), -1), thinned(got, 2048).reshape(len(ref), -1))
    resolved = np.square(2 * limits.step) * np.square(r).sum(axis=1) + np.square(limits.underflow) * r.shape[1]
    centre = r.mean(axis=0)
    r, g = r - centre, g - centre
    apart, across, within = _distances(r, r), _distances(g, r), _distances(g, g)
    distinct = (apart > resolved) & (apart > 1e-9 * apart.max())
    own = across.diagonal()[:, None]
    nearer = distinct & (4 * across < np.minimum(own, apart))
    copied = distinct & (100 * within < apart) & (own >= own.T) & g.any(axis=1)
    wrong = nearer | copied
    if wrong.any():
        row = int(wrong.any(axis=1).argmax())
        other = int(np.where(wrong[row], across[row], np.inf).argmin())
        rows = _rows(wrong.any(axis=1))
        yield broken("rows", f"row {row} holds the answer for row {other}", len(rows), rows)


def _distances(a: Array, b: Array) -> Array:
    """Squared, between each row of a and each of b."""
    squared: Array = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    return squared


def _gain(sums: Sums, ratio: Array, limits: Limits) -> Iterator[Reading]:
    """Rounding scatters. An error that is mostly one common factor is a fault well below the limit on its size."""
    gain = np.where((sums.spread >= FEW) & (2 * sums.gain**2 > ratio**2) & (ratio > 0), sums.gain, 0)
    gain[np.abs(gain) * sums.ref <= limits.underflow] = 0
    worst = gain[np.abs(gain).argmax()]
    message = f"scaled by {1 + worst:.4g} (limit 1 ± {limits.gain:.3g})"
    yield Reading("scale", "scale error", float(abs(worst)), limits.gain, message, _rows(np.abs(gain) > limits.gain))


def _wild(ref: Array, got: Array, sums: Sums, limits: Limits, layout: Layout) -> Iterator[Reading]:
    """One value that is far off, among too many for it to move their L2."""
    rms = np.where(sums.ref > 0, sums.ref, sums.rms)
    if ref[0].size < FEW or limits.fixed_point or len(ref) >= MANY_ROWS:
        rms = np.maximum(rms, sums.rms)
    if sums.max_abs <= limits.element * rms.min():
        return
    worst, where, wrong = 0.0, sums.worst, np.zeros(len(ref), bool)
    for index in blocks(ref.shape):
        r, g = finite(ref[index], got[index])
        around = rms[index[0]].reshape(-1, *[1] * (r.ndim - 1))
        for axis, table in sums.slices.items():
            sizes = table[0, index[0] if table.shape[1] == len(ref) else slice(1), index[axis]]
            around = np.maximum(around, np.expand_dims(sizes, [a for a in range(1, r.ndim) if a != axis]))
        ratio = channels.relative(np.abs(r) + around, np.abs(g - r), limits)
        wrong[index[0]] |= (ratio > limits.element).reshape(len(r), -1).any(axis=1)
        at = ratio.argmax()
        if ratio.flat[at] > worst:
            worst, where = float(ratio.flat[at]), position(index, r.shape, at)
    message = (
        f"{layout.describe(ref, got, where)}: off by {worst:.3g} times the local scale (limit {limits.element:.3g})"
    )
    yield Reading("outlier", "relative error of one value", worst, limits.element, message, _rows(wrong))
