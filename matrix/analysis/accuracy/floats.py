"""The default measures of a floating-point output."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy import kinds, slices
from matrix.analysis.accuracy.blocks import sample
from matrix.analysis.accuracy.limits import FEW
from matrix.analysis.accuracy.records import Array, Reading, broken
from matrix.analysis.accuracy.view import SAMPLE, View
from matrix.analysis.accuracy.wild import wild_values

MOST_PAIRED = 256  # rows that are compared with each other


def readings(view: View) -> Iterator[Reading]:
    """Every default measure, the most telling first."""
    sums, limits = view.sums, view.limits
    if not sums.max_abs:
        yield Reading("error", "relative L2", 0.0, limits.row)
    elif not sums.rms:
        limit = min(limits.gain / 4, 1e-3)
        message = f"the reference is all zeros (limit {limit:.3g}), but {view.describe()}"
        yield Reading("error", "absolute error", sums.max_abs, limit, message, view.layout.rows(sums.error > 0))
    else:
        yield from _zeros(view)
        yield from _misplaced(view)
        yield from _by_kind(view)


def _by_kind(view: View) -> Iterator[Reading]:
    if parts := kinds.parts(view):
        for part in parts:
            yield from _by_kind(part)
    else:
        for measure in (slices.by_row, wild_values, slices.by_channel, kinds.small_values):
            yield from measure(view)


def _zeros(view: View) -> Iterator[Reading]:
    """However small the reference is: no allowance for underflow covers an answer that is gone."""
    sums = view.sums
    gone = (sums.error == sums.ref) & (sums.ref > 0)
    if (gone | (sums.ref == 0)).all() and not view.sample[1].any():
        message = f"all zeros where the reference is near {sums.rms:.3g}; {view.describe()}"
        yield Reading("zeros", "relative L2", 1.0, view.limits.row, message, view.layout.rows(gone))


def _misplaced(view: View) -> Iterator[Reading]:
    """Rows that hold another row's answer. Similar inputs give rows that are closer than any limit on size."""
    limits = view.limits
    if not 1 < len(view.ref) <= MOST_PAIRED or view.ref[0].size < FEW:
        return
    r, g = sample(view.ref, view.got, SAMPLE // 2)
    resolved = np.square(2 * limits.step) * np.square(r).sum(axis=1) + np.square(limits.underflow) * r.shape[1]
    centre = r.mean(axis=0)
    r, g = r - centre, g - centre
    apart, across, within = _distances(r, r), _distances(g, r), _distances(g, g)
    distinct = (apart > resolved) & (apart > 1e-9 * apart.max())
    own = across.diagonal()[:, None]
    nearer = distinct & (16 * across < np.minimum(own, apart))
    copied = distinct & (1e4 * within < apart) & (own >= own.T) & (g + centre).any(axis=1)
    # Two rows that have changed places differ from each other the wrong way round, however noisy they are.
    along = (across + across.T - own - own.T) / 2
    swapped = distinct & (along < -0.5 * np.maximum(apart, np.sqrt(apart * within))) & (r.shape[1] >= FEW**2)
    wrong = nearer | copied | swapped
    if wrong.any():
        row = int(wrong.any(axis=1).argmax())
        other = int(np.where(wrong[row], across[row], np.inf).argmin())
        rows = view.layout.rows(wrong.any(axis=1))
        yield broken("rows", f"row {row} holds the answer for row {other}", len(rows), rows)


def _distances(a: Array, b: Array) -> Array:
    """Squared, between each row of a and each of b."""
    squared: Array = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    return squared
