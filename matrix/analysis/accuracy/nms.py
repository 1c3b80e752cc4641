"""NonMaxSuppression: which other selections the reference's own boxes and scores allow."""

from collections.abc import Iterator

import numpy as np

from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.ranks import gap
from matrix.analysis.accuracy.records import Array
from matrix.model.reference import Decision


def corners(boxes: Array, *, centred: bool) -> Array:
    a, b = boxes[..., :2].astype(np.float64), boxes[..., 2:4].astype(np.float64)
    a, b = (a - b / 2, a + b / 2) if centred else (a, b)
    return np.concatenate([np.minimum(a, b), np.maximum(a, b)], axis=-1)


def overlap(box: Array, boxes: Array) -> Array:
    """Intersection over union of one box with many, all as corners."""
    shared = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - shared
    ratio: Array = shared / np.maximum(union, 1e-300)
    return ratio


class Suppression:
    def __init__(self, decision: Decision, limits: Limits) -> None:
        boxes, scores, *options = (*decision.inputs, None, None, None)[:5]
        self._most, self._iou, self._least = (
            default if value is None or not value.size else value.item()
            for value, default in zip(options, (0, 0.0, -np.inf), strict=True)
        )
        self._boxes = corners(np.asarray(boxes), centred=bool(decision.attributes.get("center_point_box")))
        self._scores, self._limits = np.asarray(scores), limits
        self._play = min(4 * limits.tie, 0.1)  # of an overlap: it is made of differences between coordinates
        self.chosen = decision.chosen

    def _groups(self, selection: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each image and class, its candidates: their boxes, scores and gaps, and which are selected."""
        for image, label in np.ndindex(self._scores.shape[:2]):
            scores = self._scores[image, label].astype(np.float64)
            gaps = gap(scores, self._limits)
            kept = np.zeros(len(scores), bool)
            kept[selection[(selection[:, 0] == image) & (selection[:, 1] == label), 2]] = True
            some = kept | (scores + gaps > self._least)
            if some.any():
                yield self._boxes[image, some], scores[some], gaps[some], kept[some]

    def _beaten(self, boxes: Array, scores: Array, gaps: Array, kept: Array, side: int) -> Array:
        """The candidates that the selected ones rule out: for certain if `side` is 1, possibly if it is -1."""
        beaten: Array = scores + side * gaps <= self._least
        if kept.sum() >= self._most:
            beaten |= ~kept & (scores + side * gaps <= scores[kept].min(initial=np.inf))
        for index in np.flatnonzero(kept):
            covered = overlap(boxes[index], boxes) > self._iou + side * self._play
            covered[index] = False
            beaten |= covered & (kept | (scores + side * gaps <= scores[index]))
        return beaten

    def allows(self, got: Array) -> bool:
        """Whether rounding could have led to this selection. ONNX leaves its order open."""
        if got.shape[1:] != (3,) or not ((got >= 0) & (got < self._scores.shape) & (got % 1 == 0)).all():
            return False
        return len(np.unique(got, axis=0)) == len(got) and all(
            kept.sum() <= self._most
            and not self._beaten(boxes, scores, gaps, kept, 1)[kept].any()
            and self._beaten(boxes, scores, gaps, kept, -1)[~kept].all()
            for boxes, scores, gaps, kept in self._groups(got.astype(np.int64))
        )

    def contested(self) -> int:
        """How many boxes rounding could add to the reference's selection, or take from it."""
        count = 0
        for boxes, scores, gaps, kept in self._groups(self.chosen):
            count += int((~self._beaten(boxes, scores, gaps, kept, 1) & ~kept).sum())
            count += int((self._beaten(boxes, scores, gaps, kept, -1) & kept).sum())
        return count
