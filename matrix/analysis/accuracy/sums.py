"""One pass over an output and its reference, in blocks, gathers the sums that every measure is made from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from matrix.analysis.accuracy.limits import FEW
from matrix.analysis.accuracy.records import Array

BLOCK = 1 << 16  # elements: a block's temporaries stay in the CPU's cache
MOST_SLICES = 1 << 20
SMALL = 1e-3  # of a row's RMS
_DECADES = 10.0 ** np.arange(-14, 1, 2)  # squared

type Index = tuple[slice, ...]


def blocks(shape: tuple[int, ...]) -> Iterator[Index]:
    """Cuts a shape into blocks of at most BLOCK elements, which keep every axis."""
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= BLOCK)
    step = BLOCK // math.prod(shape[axis + 1 :])
    rest = tuple(slice(0, size) for size in shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step), *rest)


def position(index: Index, shape: tuple[int, ...], flat: int | np.integer) -> tuple[int, ...]:
    """Where a block's element lies in the whole."""
    return tuple(int(part.start + i) for part, i in zip(index, np.unravel_index(flat, shape), strict=True))


def finite(ref: Array, got: Array) -> tuple[Array, Array]:
    """Both as float64, with zeros wherever either is not finite."""
    ref, got = np.asarray(ref, np.float64), np.asarray(got, np.float64)
    if not math.isfinite(ref.sum() + got.sum()):
        good = np.isfinite(ref) & np.isfinite(got)
        return np.where(good, ref, 0), np.where(good, got, 0)
    return ref, got


def thinned(array: Array, most: int) -> Array:
    """A view with at most about `most` elements a row. Long axes are thinned first, so channels survive."""
    steps = [1] * array.ndim
    sizes = [1, *array.shape[1:]]
    while math.prod(sizes) > most:
        axis = sizes.index(max(sizes))
        steps[axis] = steps[axis] * 2 + 1
        sizes[axis] = -(-array.shape[axis] // steps[axis])
    return array[tuple(slice(None, None, step) for step in steps)]


@dataclass
class Sums:
    """Means of ref^2 and error^2, by row and by slice. Axis 0 of the arrays is the row."""

    ref: Array  # RMS by row
    error: Array  # RMS by row
    gain: Array  # by row: the least-squares factor from ref to got, less 1
    spread: Array  # by row: how many values carry its weight
    slices: dict[int, Array]  # by axis: the RMS of [ref, error] by row and index; one row if they are pooled
    max_abs: float
    worst: tuple[int, ...]
    all_finite: bool

    @property
    def rms(self) -> float:
        return math.sqrt(np.square(self.ref).mean())

    @property
    def relative_l2(self) -> float | None:
        error = math.sqrt(np.square(self.error).mean())
        return error / self.rms if self.rms else None if error else 0.0


def gather(ref: Array, got: Array) -> Sums:
    rows, length = len(ref), ref[0].size
    by_row = np.zeros((4, rows))
    slices = {axis: np.zeros((2, kept, ref.shape[axis])) for axis, kept in _tables(ref.shape)}
    max_abs, worst, all_finite = 0.0, (0,) * ref.ndim, True
    for index in blocks(ref.shape):
        r = ref[index].astype(np.float64)
        e = got[index] - r
        if not math.isfinite(e.sum()):
            all_finite = False
            r, g = finite(r, got[index])
            e = g - r
        squares = np.empty((2, *r.shape))
        np.square(r, out=squares[0])
        np.square(e, out=squares[1])
        flat_r, flat_e = r.reshape(len(r), -1), e.reshape(len(r), -1)
        by_row[:2, index[0]] += squares.reshape(2, len(r), -1).sum(axis=2)
        by_row[2, index[0]] += np.einsum("ij,ij->i", flat_r, flat_e)
        by_row[3, index[0]] += np.abs(flat_r).sum(axis=1)
        for axis, table in slices.items():
            pooled = table.shape[1] < rows
            kept = [0, axis + 1] if pooled else [0, 1, axis + 1]
            table[:, 0 if pooled else index[0], index[axis]] += np.einsum(squares, range(r.ndim + 1), kept)
        at = squares[1].argmax()
        if abs(e.flat[at]) > max_abs:
            max_abs, worst = float(abs(e.flat[at])), position(index, r.shape, at)
    energy = np.maximum(by_row[0], np.finfo(np.float64).tiny)
    return Sums(
        ref=np.sqrt(by_row[0] / length),
        error=np.sqrt(by_row[1] / length),
        gain=by_row[2] / energy,
        spread=by_row[3] ** 2 / energy,
        slices={axis: np.sqrt(table * (table[0].size / ref.size)) for axis, table in slices.items()},
        max_abs=max_abs,
        worst=worst,
        all_finite=all_finite,
    )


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


def histogram(ref: Array, got: Array, rms: float) -> tuple[int, ...]:
    """Counts of elements by |error| / rms, in decades."""
    above = np.zeros(len(_DECADES), np.int64)
    for index in blocks(ref.shape):
        error = np.square(np.subtract(got[index], ref[index], dtype=np.float64) / (rms or 1.0))
        above += [np.count_nonzero(error >= edge) for edge in _DECADES]
    return tuple((-np.diff([ref.size, *above, 0])).tolist())
