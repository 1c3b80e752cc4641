"""Finds an output's batch axis, and names positions as the user knows them."""

from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.records import Array

MOST_ROWS = 1 << 16


class Layout(NamedTuple):
    batch: int | None  # None where the output has no batch axis, and is judged as one row
    axes: tuple[int, ...]  # the output's axis behind each axis of the view; -1 for one that was added
    origin: tuple[int, ...]  # where a part of the view starts
    fold: int = 0  # where the output's last axis is seen as two, the length of the second

    def view(self, array: Array) -> Array:
        """The array with its rows first. Never a copy."""
        array = np.asarray(array)
        return array[None] if self.batch is None else array.transpose(self.axes)

    def moved(self, axis: int, by: int) -> "Layout":
        return self._replace(origin=tuple(start + by * (a == axis) for a, start in enumerate(self.origin)))

    def rows(self, wrong: Array) -> tuple[int, ...]:
        return tuple((np.flatnonzero(wrong) + self.origin[0]).tolist())

    def name_slice(self, axis: int, index: int) -> str:
        index += self.origin[axis]
        if not self.fold:
            return f"index {index} of axis {self.axes[axis]}"
        span = f"{index}::{self.fold}" if axis == len(self.axes) else f"{index * self.fold}:{(index + 1) * self.fold}"
        return f"slice {span} of axis {self.axes[-1]}"

    def describe(self, ref: Array, got: Array, at: tuple[int, ...]) -> str:
        whole = [i + start for i, start in zip(at, self.origin, strict=True)]
        if self.fold:
            whole[-2:] = [whole[-2] * self.fold + whole[-1]]
        place = [i for axis, i in sorted(zip(self.axes, whole, strict=True)) if axis >= 0]
        a, b = (f"{v:.6g}" if isinstance(v, float) else v for v in (got[at].item(), ref[at].item()))
        return f"{place or 'the value'} is {a}, expected {b}"


def layout_of(shape: tuple[int, ...], inputs: dict[str, Array]) -> Layout:
    """The batch axis is as long as an input's first axis. Without inputs, it is the first of several."""
    axes = tuple(range(len(shape)))
    batches = [value.shape[0] for value in inputs.values() if value.ndim] or shape[:-1][:1]
    for axis in axes[:2]:
        if shape[axis] in batches and shape[axis] <= MOST_ROWS and (axis == 0 or len(shape) > 2):
            return Layout(shape[axis], (axis, *axes[:axis], *axes[axis + 1 :]), (0,) * len(shape))
    return Layout(None, (-1, *axes), (0,) * (len(shape) + 1))
