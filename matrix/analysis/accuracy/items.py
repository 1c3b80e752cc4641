"""Pairs the items of two selections, such as detections, whose order and last few members may differ."""

import math
from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.blocks import rms
from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.records import Array, is_exact

MOST_ITEMS = 4096
FIELDS = 32  # of each output, enough to recognise an item by
FAR = 1e6


class Pairs(NamedTuple):
    ref: Array
    got: Array
    excused: Array  # the engine's items that took another's place, or an empty one


def find_axes(shape: tuple[int, ...], sizes: tuple[int, ...]) -> list[int] | None:
    """The first axes of `shape` that have these sizes, in order."""
    axes = iter(range(len(shape)))
    found = [next((axis for axis in axes if shape[axis] == size), -1) for size in sizes]
    return None if -1 in found else found


def pair(
    refs: list[Array], gots: list[Array], near: Array | bool, loose: Array | bool, spare: int, limits: Limits
) -> Pairs | None:
    """Arrays hold an item a row. Only those that are `near` pair up, and up to `spare` `loose` ones need no match.

    None if more than that are left over.
    """
    n, m = len(refs[0]), len(gots[0])
    distance, plausible = _distances(refs, gots)
    distance += FAR * ~np.asarray(near)
    partner = _closest(distance)
    paired = np.flatnonzero(partner >= 0)
    off = distance[partner[paired], paired]
    # Beyond a few, strangers say that the selection is wrong, however close the scores are.
    spare = min(spare, max(2, n // 4)) - abs(n - m)
    if spare < 0 or not plausible[partner < 0].all():
        return None
    stranger = off > min(limits.row / 2, max(8 * float(np.median(off)) if off.size else 0, limits.step))
    stranger &= plausible[paired] & np.broadcast_to(loose, (n, m))[partner[paired], paired]
    worst = [index for index in np.argsort(-off) if stranger[index]]
    partner[paired[worst[:spare]]] = -1
    if (off[partner[paired] >= 0] > limits.channel).any():
        return None
    return Pairs(partner[partner >= 0], np.flatnonzero(partner >= 0), np.flatnonzero(partner < 0))


def _distances(refs: list[Array], gots: list[Array]) -> tuple[Array, Array]:
    """The largest difference in any field, on that field's scale; and which of the engine's items could be real."""
    distance = np.zeros((len(refs[0]), len(gots[0])), np.float32)
    plausible = np.ones(len(gots[0]), bool)
    for ref, got in zip(refs, gots, strict=True):
        fields = math.prod(ref.shape[1:])
        r, g = (np.asarray(a.reshape(len(a), fields), np.float64) for a in (ref, got))
        plausible &= np.isfinite(g).all(axis=1) | (not np.isfinite(r).all())
        r, g = (np.nan_to_num(a, posinf=0, neginf=0) for a in (r, g))
        if len(r) and not is_exact(ref):
            plausible &= (np.abs(g) <= 4 * np.abs(r).max(initial=0)).all(axis=1)
        for field in range(0, fields if len(r) else 0, fields // FIELDS + 1):
            apart = np.abs(r[:, field, None] - g[:, field])
            label = is_exact(ref) or (field > 3 and not (r[:, field] % 1).any() and not (g[:, field] % 1).any())
            scale = 1.0 if label else np.abs(r[:, field, None]) + (rms(r[:, field]) or 1.0)
            np.maximum(distance, np.fmin(apart / scale, 1 if label else 100), out=distance)
    return distance, plausible


def _closest(distance: Array) -> Array:
    """For each column its row, or -1: the closest pairs are made first."""
    partner = np.full(distance.shape[1], -1)
    rows, columns = np.arange(distance.shape[0]), np.arange(distance.shape[1])
    # Equal items keep their places.
    distance = distance + 1e-12 * np.abs(rows[:, None] - columns)
    while rows.size and columns.size:
        best = distance.argmin(axis=0)
        mutual = distance.argmin(axis=1)[best] == np.arange(len(columns))
        partner[columns[mutual]] = rows[best[mutual]]
        free = np.delete(np.arange(len(rows)), best[mutual])
        distance, rows, columns = distance[np.ix_(free, ~mutual)], rows[free], columns[~mutual]
    return partner
