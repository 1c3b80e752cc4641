"""One pass over an output and its reference gathers the sums that say where a closer look is needed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from matrix.analysis.accuracy.blocks import finite, position, rms, walk
from matrix.analysis.accuracy.limits import FEW
from matrix.analysis.accuracy.records import Array

MOST_SLICES = 1 << 20
_DECADES = 10.0 ** np.arange(-7, 1)


@dataclass
class Sums:
    """Axis 0 of the arrays is the row. Values that are not finite count as zeros."""

    ref: Array  # RMS by row
    error: Array  # RMS by row
    slices: dict[int, Array]  # by axis: the RMS of [ref, error] by row and index; one row if they are pooled
    row_length: int
    rms: float
    low: float
    high: float
    max_abs: float
    worst: tuple[int, ...]
    all_finite: bool

    @property
    def relative_l2(self) -> float | None:
        error = float(rms(self.error))
        return error / self.rms if self.rms else None if error else 0.0

    @property
    def scores(self) -> bool:
        """Whether the values look like a softmax's or sigmoid's: between 0 and 1, and mostly far below 1, or few."""
        mostly_low = self.rms < max(0.1, 0.4 * self.high)
        return self.low >= 0 and self.high <= 1 and (mostly_low or self.row_length < FEW)


def gather(ref: Array, got: Array) -> Sums:
    by_row = np.zeros((2, len(ref)))
    slices = {axis: np.zeros((2, kept, ref.shape[axis])) for axis, kept in _tables(ref.shape)}
    low, high, max_abs, worst, all_finite = math.inf, -math.inf, 0.0, (0,) * ref.ndim, True
    quick = np.result_type(ref, got, np.float32)
    for index, r, g in walk(ref, got):
        squares, totals = _squares(r.astype(quick, copy=False), g.astype(quick, copy=False))
        if not (totals[0].min() > 1e-12 and totals.max() < 1e30):  # beyond what FP32 can square, or not finite
            all_finite = all_finite and bool(np.isfinite(r).all() and np.isfinite(g).all())
            r, g = finite(r, g)
            squares, totals = _squares(r, g)
        by_row[:, index[0]] += totals
        for axis, table in slices.items():
            pooled = table.shape[1] < len(ref)
            kept = [0, axis + 1] if pooled else [0, 1, axis + 1]
            table[:, 0 if pooled else index[0], index[axis]] += np.einsum(squares, range(r.ndim + 1), kept)
        low, high, at = min(low, float(r.min())), max(high, float(r.max())), squares[1].argmax()
        if (error := math.sqrt(squares[1].flat[at])) > max_abs:
            max_abs, worst = error, position(index, r.shape, at)
    size, errors = np.sqrt(by_row / ref[0].size)
    slices = {axis: np.sqrt(table * (table[0].size / ref.size)) for axis, table in slices.items()}
    return Sums(size, errors, slices, ref[0].size, float(rms(size)), low, high, max_abs, worst, all_finite)


def _squares(ref: Array, got: Array) -> tuple[Array, Array]:
    """Those of the values and the errors, and their sums by row."""
    squares = np.empty((2, *ref.shape), ref.dtype)
    np.square(ref, out=squares[0])
    np.square(np.subtract(got, ref, out=squares[1]), out=squares[1])
    return squares, np.einsum("kij->ki", squares.reshape(2, len(ref), -1))


def _tables(shape: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    """Each axis whose slices are large enough to judge: within a row if possible, otherwise over all rows."""
    for axis, size in enumerate(shape):
        if axis == 0 or not 1 < size <= MOST_SLICES:
            continue
        within = math.prod(shape[1:]) // size
        if within >= FEW and shape[0] * size <= MOST_SLICES:
            yield axis, shape[0]
        elif within * shape[0] >= FEW:
            yield axis, 1


def histogram(ref: Array, got: Array, sums: Sums) -> tuple[int, ...]:
    """Counts of elements by |error| / RMS, in decades."""
    edges = (_DECADES * (sums.rms or 1.0)).tolist()
    reached = [edge for edge in edges if edge <= sums.max_abs]
    above = np.zeros(len(edges), np.int64)
    for _, r, g in walk(ref, got) if reached else ():
        error = np.abs(np.subtract(g, r, dtype=np.result_type(r, g, np.float32)))
        above[: len(reached)] += [np.count_nonzero(error >= edge) for edge in reached]
    return tuple((-np.diff([ref.size, *above, 0])).tolist())
