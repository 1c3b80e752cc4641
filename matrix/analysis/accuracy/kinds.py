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

MOST_PARTS = 8
SMALL = 1e-2  # of the RMS


def parts(view: View) -> list[View]:
    """The runs of indices into which an axis falls by size, less the nearly dead ones. Empty if there are none."""
    sums = view.sums
    tables = {axis: rms(table, axis=1) for axis, table in sums.slices.items()}
    if view.ref[0].size >= FEW and len(view.ref) > 1:
        tables[0] = np.array([sums.ref, sums.error])
    for axis, table in tables.items():
        sizes = np.sort(table[0][table[0] > 0])
        if sizes.size < 2 or sizes[-1] < GAP * sizes[0]:
            continue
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
    return []


def _dead(view: View, axis: int, run: slice, table: Array, large: Array) -> bool:
    ref, got = (np.moveaxis(array, axis, 0)[None, run] for array in (view.ref, view.got))
    return bool(nearly_dead(view, *sample(ref, got, SAMPLE), rms(table[:, None, run], axis=2), large)[0])


def small_values(view: View) -> Iterator[Reading]:
    """Takes values that are far smaller than the rest as one channel, for layouts where no axis sets them apart."""
    ref, got = view.sample
    sizes = np.abs(ref)
    small, large = (sizes < SMALL * view.sums.rms) & (sizes > 0), sizes >= SMALL * view.sums.rms
    if not small.any() or not large.any():
        return
    # They are a kind of their own only if few values lie between them and the rest.
    top = 2 * np.sort(sizes[small])[np.count_nonzero(small) * 3 // 4]
    small &= sizes <= top
    if np.count_nonzero((sizes > top) & (sizes < GAP * top)) > 0.4 * np.count_nonzero(small):
        return
    table, right = (np.array([[rms(ref[part])], [rms((got - ref)[part])]]) for part in (small, large))
    ref, got, limits = ref[None, small], got[None, small], view.limits
    ratio = float(view.relative(table[1], table[0])[0])
    limit = limits.channel * (ALONE if ratio > limits.channel * ALONE and common_factor(ref, got, limits)[0] else 1)
    if ratio <= limit or not nearly_dead(view, ref, got, table, right)[0]:
        message = f"the values near {table[0, 0]:.3g} have relative L2 {ratio:.3g} (limit {limit:.3g})"
        yield Reading("channel", "relative L2 of the small values", ratio, limit, message)
