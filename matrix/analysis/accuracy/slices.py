"""Judges each row and each channel of an output on its own scale."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.blocks import BLOCK, rms, sample
from matrix.analysis.accuracy.dead import nearly_dead
from matrix.analysis.accuracy.drift import drifts
from matrix.analysis.accuracy.limits import ALONE, CLIFF, FEW
from matrix.analysis.accuracy.records import Array, Reading
from matrix.analysis.accuracy.view import SAMPLE, View

MANY_ROWS = 16  # an axis this long may hold channels
NEIGHBOURS = 16
STANDS_OUT = 16.0  # times the neighbours' error
PEAKED = 3.0  # values that carry a slice, in effect


class Screened(NamedTuple):
    ratio: Array  # each slice's relative L2, or 0 where it is nearly dead
    limit: Array


def by_row(view: View) -> Iterator[Reading]:
    sums, limits, rows = view.sums, view.limits, len(view.ref)
    size = np.maximum(sums.ref, sums.rms) if view.ref[0].size < FEW else np.where(sums.ref > 0, sums.ref, sums.rms)
    table = np.array([size, sums.error])
    many = rows >= MANY_ROWS
    # The worst of many small rows is further off than a row usually is. Together they still have a row's limit.
    limit = limits.channel if many else limits.row
    ratio, limit_of = _screen(view, view.ref, view.got, table, limit, channels=many)
    if many and view.relative(rms(sums.error), np.array(sums.rms)) > limits.row:
        limit_of = np.minimum(limit_of, limits.row)
    worst = (ratio / limit_of).argmax()
    yield from drifts(view, ratio)
    yield l2_reading(view, float(ratio[worst]), float(limit_of[worst]), ratio > limit_of)


def l2_reading(view: View, error: float, limit: float, wrong: Array) -> Reading:
    size = f"relative L2 {error:.3g} (limit {limit:.3g})" if error < 1e100 else "values where the reference is zero"
    return Reading("error", "relative L2", error, limit, f"{size}; {view.describe()}", view.layout.rows(wrong))


def by_channel(view: View) -> Iterator[Reading]:
    """A reading for each axis but the batch's."""
    for axis, table in view.sums.slices.items():
        pooled = table.shape[1] < len(view.ref)
        ratio = view.relative(table[1], table[0])
        limit = np.full(ratio.shape, view.limits.channel)
        for row in np.flatnonzero((ratio > view.limits.channel * ALONE).any(axis=1)):
            rows = slice(None) if pooled else slice(row, row + 1)
            ref, got = np.moveaxis(view.ref[rows], axis, 0), np.moveaxis(view.got[rows], axis, 0)
            ratio[row], limit[row] = _screen(view, ref, got, table[:, row], view.limits.channel, channels=True)
        row, index = np.unravel_index((ratio / limit).argmax(), ratio.shape)
        reading = Reading("channel", "relative L2 of a channel", float(ratio[row, index]), float(limit[row, index]))
        if reading.failed:
            wrong = ratio > limit
            count = int(wrong.any(axis=0).sum())
            size, error = table[:, row, index]
            how = f"relative L2 {reading.error:.3g} (limit {reading.limit:.3g}) on values near {size:.3g}"
            reading = reading._replace(
                message=f"{view.layout.name_slice(axis, int(index))} has "
                + (how if size else f"values near {error:.3g} where the reference is zero")
                + (f", the worst of {count} wrong channels" if count > 1 else ""),
                rows=() if pooled else view.layout.rows(wrong.any(axis=1)),
            )
        yield reading


def _screen(view: View, ref: Array, got: Array, table: Array, most: float, *, channels: bool) -> Screened:
    """Slices lie along axis 0, and `table` is their size and error."""
    ratio = view.relative(table[1], table[0])
    limit = np.full(len(ratio), most)
    least = most * ALONE
    # A sure softmax has far less error than an unsure one beside it.
    if ratio.max() > least and ref[0].size >= FEW and (channels or not view.sums.scores):
        limit[_stand_out(table, ratio, least)] = least
    suspects = np.flatnonzero(ratio > limit)
    right = table[:, (ratio <= limit) & (table[0] > 0)]
    step = 4 * BLOCK // min(ref[0].size, SAMPLE)
    for start in range(0, len(suspects) if channels or view.limits.fixed_point else 0, step):
        some = suspects[start : start + step]
        r, g = sample(ref, got, SAMPLE, some)
        ratio[some[nearly_dead(view, r, g, table[:, some], right)]] = 0
        if channels and view.sums.scores:
            # A few scores carry these, and are judged as single values.
            peaked = np.square(r).sum(axis=1) ** 2 < PEAKED * np.square(np.square(r)).sum(axis=1)
            ratio[some[peaked & g.any(axis=1)]] = 0
    return Screened(ratio, limit)


def _stand_out(table: Array, ratio: Array, least: float) -> Array:
    """The slices with far more error, absolute and relative, than those nearest to them in size."""
    suspects = np.flatnonzero(ratio > least / CLIFF)
    order = np.argsort(table[0])
    order = order[table[0, order] > 0]
    width = min(NEIGHBOURS + 1, len(order))
    if width < 2:
        return suspects[:0]
    first = np.clip(np.searchsorted(table[0, order], table[0, suspects]) - width // 2, 0, len(order) - width)
    times = np.full(len(suspects), 1e9)
    for values in (table[1], ratio):
        windows = np.lib.stride_tricks.sliding_window_view(values[order].astype(np.float32), width)
        times = np.fmin(times, values[suspects] / np.sort(windows[first], axis=1)[:, (width - 1) // 2])
    ranked = np.append(-np.sort(-times), 1)
    edges = ranked[:-1][(ranked[:-1] > CLIFF * ranked[1:]) & (ranked[:-1] > STANDS_OUT)]
    alone: Array = suspects[(times >= edges.min(initial=np.inf)) & (ratio[suspects] > least)]
    return alone
