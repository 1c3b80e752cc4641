"""An output beside its reference, as every measure of floats reads them."""

from functools import cached_property

import numpy as np

from matrix.analysis.accuracy.blocks import sample
from matrix.analysis.accuracy.layout import Layout
from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.records import Array
from matrix.analysis.accuracy.sums import gather

SAMPLE = 2048  # values that are read to tell what a row or a channel is like


class View:
    """Axis 0 of `ref` and `got` is the batch row."""

    def __init__(self, ref: Array, got: Array, layout: Layout, limits: Limits) -> None:
        self.ref, self.got, self.layout = ref, got, layout
        self.sums = gather(ref, got)
        self._given = limits
        self.limits = limits.for_scores() if self.sums.scores else limits

    def part(self, axis: int, start: int, stop: int) -> "View":
        index = (*[slice(None)] * axis, slice(start, stop))
        return View(self.ref[index], self.got[index], self.layout.moved(axis, start), self._given)

    def folded(self, width: int) -> "View":
        """With its last axis as two."""
        ref, got = (array.reshape(*array.shape[:-1], -1, width) for array in (self.ref, self.got))
        return View(ref, got, self.layout._replace(origin=(*self.layout.origin, 0), fold=width), self._given)

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """Of the whole reference and the whole output."""
        ref, got = sample(self.ref[None], self.got[None], 4 * SAMPLE)
        return ref[0], got[0]

    def relative(self, error: Array, size: Array) -> Array:
        """Error over size, less what the smallest numbers cannot resolve."""
        ratio: Array = np.maximum(error - self.limits.underflow, 0) / np.maximum(size, 1e-300)
        return ratio

    def describe(self, at: tuple[int, ...] | None = None) -> str:
        """One value: by default the one with the largest error."""
        return self.layout.describe(self.ref, self.got, at or self.sums.worst)
