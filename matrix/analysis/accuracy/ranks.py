"""ArgMax, ArgMin, TopK and thresholds: which other choices the reference's own scores allow."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.blocks import BLOCK, walk
from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.records import Array
from matrix.model.reference import Decision

MANY = 32  # with this many choices, near-ties cannot explain that most of them changed


def gap(score: Array, limits: Limits, typical: Array | float = 0.0) -> Array:
    """How far below `score` a rival may be and still win by rounding."""
    size = np.maximum(np.abs(score), typical)
    return np.where(np.isfinite(size), limits.tie * size + limits.underflow, 0)


def _typical(scores: Array) -> Array:
    """Logits have an absolute error, whatever their size. The median ignores those that are masked out."""
    return np.where((scores < 0).any(axis=-1, keepdims=True), np.median(np.abs(scores), axis=-1, keepdims=True), 0)


class Ranking:
    """A decision as rows of scores, each of which gives `k` indices."""

    def __init__(self, decision: Decision, limits: Limits) -> None:
        scores, options = np.asarray(decision.inputs[0]), decision.attributes
        self.axis = options.get("axis", -1 if decision.op == "TopK" else 0) % scores.ndim
        self.k = decision.chosen.shape[self.axis] if decision.op == "TopK" else 1
        self.shape = (*scores.shape[: self.axis], self.k, *scores.shape[self.axis + 1 :])
        self.ordered = bool(options.get("sorted", 1))
        self.chosen = self.rows(decision.chosen)
        self._scores = np.moveaxis(scores, self.axis, -1)[None]
        self.extent = (len(self.chosen), scores.shape[self.axis])
        self._sign = -1.0 if decision.op == "ArgMin" or not options.get("largest", 1) else 1.0
        self._settles_equals = decision.op != "TopK"
        # Whole numbers, such as token ids, are not the result of any rounding.
        whole = not (scores.flat[:: scores.size // BLOCK + 1] % 1 != 0).any()
        self._limits = limits._replace(tie=0, underflow=0) if whole else limits

    def rows(self, indices: Array) -> Array:
        return np.moveaxis(indices.reshape(self.shape), self.axis, -1).reshape(-1, self.k)

    def shaped(self, rows: Array) -> Array:
        return np.moveaxis(rows.reshape(*self._scores.shape[1:-1], self.k), -1, self.axis)

    def _read(self, rows: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """A few rows at a time: their numbers, all their scores, the chosen scores, and the gaps below those."""
        step = max(1, BLOCK // self._scores.shape[-1])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            scores = self._scores[np.unravel_index(some, self._scores.shape[:-1])].astype(np.float64)
            best = np.take_along_axis(scores, self.chosen[some], axis=1)
            yield some, self._sign * scores, self._sign * best, gap(best, self._limits, _typical(scores))

    def allowed(self, got: Array) -> Array:
        """Which of an engine's indices are the reference's, or tie with them."""
        got = self.rows(got)
        fine: Array = got == self.chosen
        if self.k == 1 and fine.size >= MANY and fine.mean() < 0.5:
            return self.shaped(fine)
        for some, scores, best, gaps in self._read(np.flatnonzero(~fine.all(axis=1))):
            real = (got[some] >= 0) & (got[some] < scores.shape[1]) & (got[some] % 1 == 0)
            indices = np.where(real, got[some], 0).astype(np.int64)
            theirs = np.take_along_axis(scores, indices, axis=1)
            if not self.ordered:
                best, theirs, gaps = np.sort(best), np.sort(theirs), gaps.max(axis=1, keepdims=True)
            distinct = np.diff(np.sort(indices)).all(axis=1, keepdims=True)
            fine[some] |= real & distinct & ((best == theirs) | (np.abs(best - theirs) <= gaps))
        return self.shaped(fine)

    def margins(self) -> tuple[Array, Array, Array]:
        """By row and rank: the score, its gap, and whether a score that was left out ties with it."""
        parts = []
        for some, scores, best, gaps in self._read(np.arange(len(self.chosen))):
            np.put_along_axis(scores, self.chosen[some], -np.inf, axis=1)
            if self._settles_equals:  # ArgMax takes the first of equal scores, and rounding leaves them equal
                scores[scores == best] = -np.inf
            parts.append((best, gaps, scores.max(axis=1, keepdims=True) >= best - gaps))
        best, gaps, contested = map(np.concatenate, zip(*parts, strict=True))
        return best, gaps, contested


def near_threshold(decision: Decision, limits: Limits) -> Array:
    """Where the two sides of a Greater or Less tie."""
    a, b = (side[None] for side in np.broadcast_arrays(*map(np.asarray, decision.inputs)))
    near = np.zeros(a.shape, bool)
    if a.dtype.kind == "f":
        typical = max(float(_typical(side.flat[:: side.size // BLOCK + 1])[0]) for side in (a, b))
        for index, left, right in walk(a, b):
            near[index] = np.abs(left - right) <= gap(left, limits, typical)
    return near


def infer(name: str, reference: dict[str, Array], outputs: dict[str, Array]) -> Decision | None:
    """Without a graph: indices that rank another output, in the reference and in the engine's outputs alike."""
    chosen = reference[name]
    for source, scores in reference.items():
        if scores.dtype.kind != "f" or source not in outputs or outputs[source].shape != scores.shape:
            continue
        for axis, length in enumerate(scores.shape):
            k = chosen.size * length // scores.size if scores.size else 0
            shape = (*scores.shape[:axis], k, *scores.shape[axis + 1 :])
            fits = k and [n for n in shape if n != 1] == [n for n in chosen.shape if n != 1]
            if fits and all(_ranks(side[name].reshape(shape), side[source], axis) for side in (reference, outputs)):
                options = {"axis": axis}
                return Decision(
                    op="TopK", attributes=options, inputs=(scores,), chosen=chosen.reshape(shape), direct=True
                )
    return None


def _ranks(indices: Array, scores: Array, axis: int) -> bool:
    if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= scores.shape[axis]:
        return False
    picked = np.take_along_axis(scores, indices, axis)
    first = np.array_equal(picked.take(0, axis), scores.max(axis))
    return first and bool((np.diff(picked, axis=axis) <= 0).all())
