"""Detection agreement: the share of confident detections, on either side, that the other side has too."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.nms import corners, overlap
from matrix.analysis.accuracy.records import Array, Observed
from matrix.errors import UsageError

CONFIDENT = 0.25
SAME_BOX = 0.5  # intersection over union
SAME_SCORE = 0.15
_REMEDY = (
    "Set output to a tensor of four box coordinates followed by scores from 0 to 1, name the outputs boxes, scores "
    'and labels, or write a metric of kind "function".'
)


class Found(NamedTuple):
    """One image's detections."""

    boxes: Array
    scores: Array
    labels: Array


def agreement(observed: Sequence[Observed], output: str | None) -> float:
    """NaN where neither side detects anything, or the engine's outputs cannot be detections."""
    hits = total = 0
    for case in observed:
        reference = case.expected.outputs
        name = output or (next(iter(reference)) if len(reference) == 1 else None)
        try:
            want = list(_packed(reference[name], reference[name]) if name else _separate(reference))
            if not all(_are_scores(image.scores) for image in want):
                raise ValueError("its scores are not between 0 and 1")
        except ValueError as error:
            raise UsageError(f"the detection metric cannot read the reference: {error}. {_REMEDY}") from None
        try:
            have = _packed(case.outputs[name], reference[name]) if name else _separate(case.outputs)
            pairs = list(zip(want, have, strict=True))
        except (ValueError, IndexError):
            return math.nan
        for ref, got in pairs:
            sure = ref.boxes[ref.scores >= CONFIDENT]
            centred = bool((sure[:, 2:] < sure[:, :2]).any())
            ref, got = (side._replace(boxes=corners(side.boxes, centred=centred)) for side in (ref, got))
            found = [*_matched(ref, got), *_matched(got, ref)]
            hits, total = hits + sum(found), total + len(found)
    return hits / total if total else math.nan


def _matched(these: Found, those: Found) -> Iterator[bool]:
    order = np.argsort(-these.scores)
    free = np.flatnonzero(those.scores >= CONFIDENT - SAME_SCORE)
    for index in order[these.scores[order] >= CONFIDENT]:
        alike = those.labels[free] == these.labels[index]
        alike &= np.abs(those.scores[free] - these.scores[index]) <= SAME_SCORE
        shared = np.where(alike, np.nan_to_num(overlap(these.boxes[index], those.boxes[free])), 0)
        found = bool(shared.max(initial=0) >= SAME_BOX)
        free = np.delete(free, shared.argmax()) if found else free
        yield found


def _are_scores(values: Array) -> bool:
    return not ((values < 0) | (values > 1)).any()


def _packed(array: Array, like: Array) -> Iterator[Found]:
    """Four coordinates, then a score and a class, or a score for each class. `like` shows the layout."""
    last = range(like.ndim)[-2:][::-1] if like.ndim in (2, 3) else ()
    axes = [axis for axis in last if like.shape[axis] > 4 and _are_scores(like.take(4, axis))]
    if not axes:
        raise ValueError(f"an output of shape {list(like.shape)} holds no boxes with scores")
    axis = axes[0] if like.shape[axes[0]] <= 6 else min(axes, key=lambda axis: like.shape[axis])
    labelled = like.shape[axis] == 6 and not (like.take(5, axis) % 1).any()
    rows = np.moveaxis(array, axis, -1)
    for image in rows if like.ndim == 3 else [rows]:
        yield Found(image[:, :4], image[:, 4], image[:, 5]) if labelled else _best(image[:, :4], image[:, 4:])


def _best(boxes: Array, scores: Array) -> Found:
    return Found(boxes, scores.max(axis=1), scores.argmax(axis=1))


def _separate(outputs: dict[str, Array]) -> Iterator[Found]:
    boxes, scores, labels = (
        next((outputs[name] for name in sorted(outputs, key=len) if re.search(pattern, name.lower())), None)
        for pattern in ("box", "score|conf|prob", "label|class(?!.*(score|conf|prob))")
    )
    if boxes is None or scores is None:
        raise ValueError(f"there are no boxes and scores among {', '.join(outputs)}")
    if boxes.ndim < 2 or boxes.shape[-1] != 4 or scores.shape[: boxes.ndim - 1] != boxes.shape[:-1]:
        raise ValueError(f"boxes of shape {list(boxes.shape)} do not fit scores of shape {list(scores.shape)}")
    for image in np.ndindex(boxes.shape[:-2]):
        if scores.ndim == boxes.ndim:
            yield _best(boxes[image], scores[image])
        else:
            classes = np.zeros(scores.shape) if labels is None else labels.reshape(scores.shape)
            yield Found(boxes[image], scores[image], classes[image])
