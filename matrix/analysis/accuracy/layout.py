"""Finds an output's batch axis, and names positions as the user knows them."""

from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.records import Array

MOST_ROWS = 1 << 16


class Layout(NamedTuple):
    batch: int | None  # None where the output has no batch axis, and is judged as one row
    axes: tuple[int, ...]  # the output's axis behind each axis of the view; -1 for one that was added

    def view(self, array: Array) -> Array:
        """The array with its rows first. Never a copy."""
        array = np.asarray(array)
        return array[None] if self.batch is None else array.transpose(self.axes)

    def describe(self, ref: Array, got: Array, at: tuple[int, ...]) -> str:
        place = [i for axis, i in sorted(zip(self.axes, at, strict=True)) if axis >= 0]
        a, b = got[at].item(), ref[at].item()
        values = f"{a:.6g}, expected {b:.6g}" if isinstance(a, float) else f"{a}, expected {b}"
        return f"{place or 'the value'} is {values}"


def layout_of(shape: tuple[int, ...], inputs: dict[str, Array]) -> Layout:
    """The batch axis is as long as an input's first axis. Without inputs, it is the first of several."""
    axes = tuple(range(len(shape)))
    batches = [value.shape[0] for value in inputs.values() if value.ndim] or shape[:-1][:1]
    for axis in axes[:2]:
        if shape[axis] in batches and shape[axis] <= MOST_ROWS and (axis == 0 or len(shape) > 2):
            return Layout(shape[axis], (axis, *axes[:axis], *axes[axis + 1 :]))
    return Layout(None, (-1, *axes))
