"""Takes out of a comparison the differences that near-ties in ArgMax, TopK and NMS explain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from matrix.analysis.accuracy.items import MOST_ITEMS, find_axes, pair
from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.nms import Suppression
from matrix.analysis.accuracy.ranks import Ranking, infer, near_threshold
from matrix.analysis.accuracy.records import Array, is_exact
from matrix.model.reference import Decision, Expected

NMS = "NonMaxSuppression"
RANKINGS = ("ArgMax", "ArgMin", "TopK")

type Sides = dict[str, tuple[Array, Array]]  # the reference's values and the engine's, by output


class Settled(NamedTuple):
    ref: Array  # the reference, had its near-ties gone the engine's way
    ties: int


def settle(expected: Expected, outputs: dict[str, Array], name: str, limits: Limits) -> Settled | None:
    """None where near-ties explain nothing."""
    ref, got = expected.outputs[name], outputs[name]
    decisions = expected.decisions.get(name, ())
    if not decisions and is_exact(ref) and ref.shape == got.shape:
        decisions = tuple(filter(None, [infer(name, expected.outputs, outputs)]))
    if not decisions:
        return None
    selections = [decision for decision in decisions if decision.op in ("TopK", NMS)]
    last = decisions[-1] if decisions[-1].direct or not selections else selections[-1]
    if last.op == NMS and last.direct and ref.shape == last.chosen.shape:
        if not Suppression(last, limits).allows(got):
            return None
        return Settled(got, len({*map(tuple, ref.tolist())} ^ {*map(tuple, got.tolist())}))
    # Outputs that follow from one selection must agree on its order, so they are paired together.
    sides = {
        other: (expected.outputs[other], outputs[other])
        for other, behind in expected.decisions.items()
        if other in outputs and any(decision.chosen is last.chosen for decision in behind)
    }
    if last.op == NMS:
        return _suppressed(last, decisions, sides, name, limits)
    if ref.shape != got.shape or not ref.size or not last.chosen.size:
        return None
    if last.op not in RANKINGS:
        return _excuse(ref, got, near_threshold(last, limits).reshape(ref.shape) & ((got == 0) | (got == 1)))
    ranking = Ranking(last, limits)
    if last.direct:
        return _excuse(ref, got, ranking.allowed(got).reshape(ref.shape))
    if last.op == "TopK":
        return _reordered(ranking, decisions, sides, name, limits)
    return _looked_up(ranking, ref, got)


def _excuse(ref: Array, got: Array, tied: Array) -> Settled:
    tied = tied & (ref != got) & np.isfinite(got)
    return Settled(np.where(tied, got, ref), int(np.count_nonzero(tied)))


def _looked_up(ranking: Ranking, ref: Array, got: Array) -> Settled | None:
    """What an ArgMax's indices select, such as a label or a colour: free only where the best two scores tie."""
    contested = ranking.shaped(ranking.margins()[2]).squeeze()
    axes = find_axes(ref.shape, contested.shape)
    if axes is None or (contested.size > 2 and contested.mean() > 0.5):
        return None
    contested = contested.reshape([size if axis in axes else 1 for axis, size in enumerate(ref.shape)])
    return _excuse(ref, got, contested)._replace(ties=int(contested.sum()))


def _class_ties(decisions: tuple[Decision, ...], shape: tuple[int, ...], limits: Limits) -> Array:
    """Which candidates of a selection got their class from an ArgMax that ties."""
    tied = np.zeros(shape, bool)
    for decision in decisions:
        if decision.op == "ArgMax" and decision.chosen.size == tied.size:
            tied |= Ranking(decision, limits).margins()[2].reshape(shape)
    return tied


def _reordered(
    ranking: Ranking, decisions: tuple[Decision, ...], sides: Sides, name: str, limits: Limits
) -> Settled | None:
    """What a TopK's indices gather: items may change places with those that they tie with."""
    sizes = [(axis, size) for axis, size in enumerate(ranking.shape) if size > 1]
    views = {}
    settled = np.array(sides[name][0], np.result_type(*sides[name]))
    for other, (ref, got) in sides.items():
        axes = find_axes(ref.shape, tuple(size for _, size in sizes))
        if axes is not None and ref.shape == got.shape:
            order = [found for _, found in sorted(zip(sizes, axes, strict=True), key=lambda x: x[0][0] == ranking.axis)]
            views[other] = [np.moveaxis(a, order, range(len(order))) for a in (ref, got)]
            if other == name:
                target = np.moveaxis(settled, order, range(len(order)))
    if name not in views or ranking.k > MOST_ITEMS:
        return None
    best, gaps, contested = ranking.margins()
    reclassed = np.take_along_axis(_class_ties(decisions, ranking.extent, limits), ranking.chosen, axis=1)
    flat = {other: [a.reshape(len(best), ranking.k, -1) for a in view] for other, view in views.items()}
    result, ties = flat[name][0].astype(settled.dtype), 0
    for row in range(len(best)):
        near = (np.abs(best[row, :, None] - best[row]) <= gaps[row]) | (not ranking.ordered)
        loose = (contested[row, :, None] & contested[row]) | (near & reclassed[row, :, None])
        refs, gots = ([arrays[side][row] for arrays in flat.values()] for side in (0, 1))
        if pairs := pair(refs, gots, near | loose, loose, int((contested[row] | reclassed[row]).sum()), limits):
            result[row, pairs.got] = flat[name][0][row, pairs.ref]
            result[row, pairs.excused] = flat[name][1][row, pairs.excused]
            ties += len(pairs.excused) + int((pairs.ref != pairs.got).sum())
    target[...] = result.reshape(target.shape)
    return Settled(settled, ties)


def _suppressed(
    selection: Decision, decisions: tuple[Decision, ...], sides: Sides, name: str, limits: Limits
) -> Settled | None:
    """What an NMS's indices gather: in any order, with as many items more or fewer as it has near-ties."""
    count = len(selection.chosen)
    axes = dict(_item_axes(sides, count))
    lengths = {sides[other][1].shape[axis] for other, axis in axes.items()}
    if len(lengths) != 1 or max(count, *lengths) > MOST_ITEMS:
        return None
    candidates = np.asarray(selection.inputs[0]).shape[:2]
    reclassed = _class_ties(decisions, candidates, limits)[selection.chosen[:, 0], selection.chosen[:, 2]]
    spare = Suppression(selection, limits).contested() + int(reclassed.sum())
    refs, gots = ([np.moveaxis(sides[other][side], axis, 0) for other, axis in axes.items()] for side in (0, 1))
    pairs = pair(refs, gots, True, True, spare, limits)
    if pairs is None:
        return None
    ref, got = sides[name]
    ties = max(count, *lengths) - len(pairs.got)
    if name not in axes:  # perhaps their number
        return Settled(got, ties) if ref.size == got.size == 1 and ref == count and got.item() in lengths else None
    settled = np.array(got, np.result_type(ref, got))
    np.moveaxis(settled, axes[name], 0)[pairs.got] = np.moveaxis(ref, axes[name], 0)[pairs.ref]
    return Settled(settled, ties)


def _item_axes(sides: Sides, count: int) -> Iterator[tuple[str, int]]:
    """For each output that has one, the axis with an entry for each of the `count` selected boxes."""
    for name, (ref, got) in sides.items():
        if ref.ndim == got.ndim and not (ref.size == got.size == 1 and is_exact(ref) and ref != got):
            changed = [axis for axis in range(ref.ndim) if ref.shape[axis] != got.shape[axis]]
            axes = [axis for axis in changed or range(ref.ndim) if ref.shape[axis] == count]
            if axes and len(changed) <= 1:
                yield name, axes[0]
