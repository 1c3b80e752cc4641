"""Reads arrays of any size in bounded memory: block by block, or as an even sample."""

import math
import mmap
from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.records import Array

BLOCK = 1 << 16  # elements: a block's temporaries stay in the CPU's cache
RESIDENT = 128  # blocks of a mapped file that stay in memory
HUGE = 1e140  # sums of squares stay finite below it

type Index = tuple[slice, ...]


def walk(ref: Array, got: Array) -> Iterator[tuple[Index, Array, Array]]:
    """Blocks of at most BLOCK elements, which keep every axis."""
    shape = ref.shape
    axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= BLOCK)
    step = BLOCK // math.prod(shape[axis + 1 :])
    rest = tuple(slice(0, size) for size in shape[axis + 1 :])
    starts = ((outer, start) for outer in np.ndindex(shape[:axis]) for start in range(0, shape[axis], step))
    for count, (outer, start) in enumerate(starts, 1):
        index = (*(slice(i, i + 1) for i in outer), slice(start, start + step), *rest)
        yield index, ref[index], got[index]
        if not count % RESIDENT:
            release(ref)
            release(got)


def release(array: Array) -> None:
    """Gives a read-only file's pages back to the system's cache, so that they do not count as this process's."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(owner, "madvise") and memoryview(owner).readonly:
        owner.madvise(mmap.MADV_DONTNEED)


def position(index: Index, shape: tuple[int, ...], flat: int | np.integer) -> tuple[int, ...]:
    """Where a block's element lies in the whole."""
    return tuple(int(part.start + i) for part, i in zip(index, np.unravel_index(flat, shape), strict=True))


def finite(ref: Array, got: Array) -> tuple[Array, Array]:
    """Both as float64, with zeros wherever either is not finite."""
    ref, got = np.asarray(ref, np.float64), np.asarray(got, np.float64)
    if not math.isfinite(np.vdot(ref, ref) + np.vdot(got, got)):
        good = np.isfinite(ref) & np.isfinite(got)
        return np.where(good, ref, 0).clip(-HUGE, HUGE), np.where(good, got, 0).clip(-HUGE, HUGE)
    return ref, got


def sample(ref: Array, got: Array, most: int, rows: Array | None = None) -> tuple[Array, Array]:
    """Up to `most` values from each of these rows, at the same scattered places: a stride could miss a channel."""
    rows = np.arange(len(ref)) if rows is None else rows
    length = ref[0].size
    if length <= most:
        return finite(ref[rows].reshape(len(rows), -1), got[rows].reshape(len(rows), -1))
    places = np.sort(np.arange(most) * (5**0.5 - 1) / 2 % 1 * length).astype(np.int64)
    # A file is mapped in many pages at a time, so a sample alone would bring in all of it.
    parts = np.array_split(places, min(most, 1 + length * len(rows) // (BLOCK * RESIDENT)))

    def read(array: Array, part: Array) -> Array:
        values: Array = array[(rows[:, None], *np.unravel_index(part, array.shape[1:]))]
        release(array)
        return values

    r, g = (np.concatenate([read(array, part) for part in parts], axis=1) for array in (ref, got))
    return finite(r, g)


def rms(values: Array, axis: int | None = None) -> Array:
    root: Array = np.sqrt(np.square(values).mean(axis=axis))
    return root
