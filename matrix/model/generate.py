"""Seeded values that suit an input.

They come from PCG64's raw stream, which NumPy promises never to change, by arithmetic that IEEE 754 fixes. Its
distributions make no such promise.
"""

import hashlib
from collections.abc import Iterator
from math import ceil, floor, prod

import numpy as np

from matrix.model.dims import batch_axis
from matrix.model.facts import TensorInfo
from matrix.model.samples import to_bfloat16
from matrix.spec.shapes import Shape

_CHUNK = 1 << 18


def generate(info: TensorInfo, shape: Shape, key: str, bounds: tuple[float, float] | None, length: int) -> np.ndarray:
    """`key` seeds it, and `length` is the case's sequence length. Row 0 is the same whatever the batch size."""
    dtype = np.dtype("float32" if info.dtype == "bfloat16" else info.dtype)
    axis = batch_axis(info) or 0
    rows_first = (shape[axis], *shape[:axis], *shape[axis + 1 :]) if shape else (1,)
    if not prod(shape):
        return np.zeros(shape, dtype)
    if bounds is None and info.role in ("mask", "padding", "token_type", "position", "length"):
        array = np.broadcast_to(_pattern(info, rows_first, length), rows_first).astype(dtype)
    else:
        array = _random(info, rows_first, dtype, key, bounds)
    array = np.ascontiguousarray(np.moveaxis(array, 0, axis)).reshape(shape)
    return to_bfloat16(array) if info.dtype == "bfloat16" else array


def _pattern(info: TensorInfo, shape: Shape, length: int) -> np.ndarray:
    if info.role == "length":
        return _filled(shape[0], length).reshape(-1, *[1] * (len(shape) - 1))
    size = shape[-1]
    steps = np.arange(size)
    if info.role == "position":
        return np.asarray(steps % (info.limit or size))
    filled = _filled(shape[0], size).reshape(-1, *[1] * (len(shape) - 1)) if len(shape) > 1 else np.array(size)
    if info.role == "token_type":
        return np.asarray((steps >= (filled + 1) // 2) & (steps < filled) & (info.limit != 1))
    return np.asarray(steps < filled if info.role == "mask" else steps >= filled)


def _filled(rows: int, size: int) -> np.ndarray:
    """How much of each row is not padding: all of the first, and at least half of the others."""
    return size - np.arange(rows) * max(1, size // 8) % (size // 2 + 1)


def _random(
    info: TensorInfo, shape: Shape, dtype: np.dtype, key: str, bounds: tuple[float, float] | None
) -> np.ndarray:
    whole = dtype.kind in "biu" or info.role == "index"
    low, high = bounds or _usual_bounds(info, dtype)
    if whole:
        if dtype.kind in "iu":
            low, high = np.clip((low, high), np.iinfo(dtype).min, np.iinfo(dtype).max).tolist()
        low, high = ceil(low), max(ceil(low), floor(high))
    span = high - low + whole
    array = np.empty(shape, dtype)
    flat = array.reshape(-1)
    for start, unit in _uniform(key, flat.size):
        flat[start : start + unit.size] = (np.floor(unit * span) if whole else unit * span) + low
    if whole:
        # Short rows of few values would often come out equal.
        first = array.reshape(shape[0], -1)[:, 0]
        first[:] = (float(first[0]) - low + np.arange(shape[0])) % span + low
    return array


def _usual_bounds(info: TensorInfo, dtype: np.dtype) -> tuple[float, float]:
    if info.limit:
        return 0, info.limit - 1
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        pixels = dtype.itemsize == 1 and info.role != "positive"
        return (np.iinfo(dtype).min, np.iinfo(dtype).max) if pixels else (1, 9)
    return (0.5, 1.5) if info.role == "positive" else (-1, 1)


def _uniform(key: str, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Values in [0, 1), a chunk at a time, each with its offset."""
    source = np.random.PCG64(int.from_bytes(hashlib.sha256(key.encode()).digest()))
    for start in range(0, count, _CHUNK):
        yield start, (source.random_raw(min(_CHUNK, count - start)) >> np.uint64(11)) * 2.0**-53
