"""Finds quantities of very different sizes in one output, such as boxes and scores, so that each is judged alone."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from matrix.analysis.accuracy.blocks import rms, sample
from matrix.analysis.accuracy.dead import GAP, TINY, nearly_dead
from matrix.analysis.accuracy.drift import common_factor
from matrix.analysis.accuracy.limits import ALONE, FEW
from matrix.analysis.accuracy.records import Array, Reading
from matrix.analysis.accuracy.view import SAMPLE, View

MOST_PARTS = 16
SMALL = 1e-2  # of the RMS
LONGEST_UNFOLDED = 1 << 22
MOST_FOLDS = 1024


def parts(view: View) -> list[View]:
    """The runs of indices into which an axis falls by size, less the nearly dead ones. Empty if there are none."""
    sums = view.sums
    tables = {axis: rms(table, axis=1) for axis, table in sums.slices.items()}
    if view.ref[0].size >= FEW and len(view.ref) > 1:
        tables[0] = np.array([sums.ref, sums.error])
    for axis, table in tables.items():
        sizes = np.sort(table[0][table[0] > 0])
        gaps = np.flatnonzero((sizes[1:] > GAP * sizes[:-1]) & (sizes[:-1] > TINY / 100))
        if not gaps.size:
            continue
        small = table[0] <= sizes[gaps[-1]]
        edges = [0, *(np.flatnonzero(np.diff(small)) + 1).tolist(), len(small)]
        if len(edges) - 1 <= MOST_PARTS:
            return [
                view.part(axis, start, stop)
                for start, stop in pairwise(edges)
                if not small[start] or not _dead(view, axis, slice(start, stop), table, table[:, ~small])
            ]
    return _unfolded(view)


def _dead(view: View, axis: int, run: slice, table: Array, large: Array) -> bool:
    # Where a few outliers dwarf everything else, it is not everything else that is dead.
    if 2 * large.shape[1] < table.shape[1] and rms(table[0, run]) > SMALL / 10 * rms(large[0]):
        return False
    ref, got = (np.moveaxis(array, axis, 0)[None, run] for array in (view.ref, view.got))
    return bool(nearly_dead(view, *sample(ref, got, SAMPLE), rms(table[:, None, run], axis=2), large)[0])


def _unfolded(view: View) -> list[View]:
    """The parts of a flattened output, whose small values come in a pattern that shows its channels."""
    length = view.ref.shape[-1]
    if view.ref.ndim > 2 or view.layout.origin[-1] or not FEW**2 <= length <= LONGEST_UNFOLDED:
        return []
    small = np.abs(view.ref[0]) < SMALL * view.sums.rms
    if not 0.05 < small.mean() < 0.999:
        return []
    folds = np.arange(2, min(MOST_FOLDS, length // FEW) + 1)
    for count in folds[length % folds == 0].tolist():
        for width, along in ((count, 0), (length // count, 1)):
            share = small.reshape(-1, width).mean(axis=along)
            if (np.abs(share - 0.5) > 0.4).all() and np.ptp(share) > 0.5:
                return parts(view.folded(width))
    return []


def small_values(view: View) -> Iterator[Reading]:
    """Takes values that are far smaller than the rest as one channel, where no axis sets them apart."""
    ref, got = view.sample
    sizes = np.abs(ref)
    small, large = (sizes < SMALL * view.sums.rms) & (sizes > 0), sizes >= SMALL * view.sums.rms
    if not small.any() or not large.any() or view.sums.scores:
        return
    # They are a kind of their own only if few values lie between them and the rest.
    top = 2 * np.sort(sizes[small])[np.count_nonzero(small) * 3 // 4]
    small &= sizes <= top
    if np.count_nonzero((sizes > top) & (sizes < GAP * top)) > 0.4 * np.count_nonzero(small):
        return
    table, right = (np.array([[rms(ref[part])], [rms((got - ref)[part])]]) for part in (small, large))
    ref, got = ref[None, small], got[None, small]
    ratio, limit = float(view.relative(table[1], table[0])[0]), view.limits.for_scores().row
    if ratio > limit * ALONE and common_factor(ref, got, view.limits)[0]:
        limit *= ALONE
    if ratio <= limit or not nearly_dead(view, ref, got, table, right)[0]:
        message = f"the values near {table[0, 0]:.3g} have relative L2 {ratio:.3g} (limit {limit:.3g})"
        yield Reading("channel", "relative L2 of the small values", ratio, limit, message)
