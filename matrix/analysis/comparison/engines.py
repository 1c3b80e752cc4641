"""What changed inside the engines of a pair that regressed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from matrix.analysis.comparison.gate import Diff, LayerChange, Pair
from matrix.analysis.layers import ASPECTS, Row, align
from matrix.results.store import StoredRun

_MOST_PAIRS = 50


def with_layer_changes(diff: Diff, old: StoredRun, new: StoredRun) -> Diff:
    before, after = ({cell.key: cell for cell in stored.run.cells} for stored in (old, new))

    def explained(pair: Pair) -> Pair:
        if pair.verdict != "regressed":
            return pair
        left, right = old.layers(before[pair.old_key]), new.layers(after[pair.new_key])
        return replace(pair, layers=_change(align(left, right, new.graph(pair.model)))) if left and right else pair

    return replace(diff, pairs=(*map(explained, diff.pairs[:_MOST_PAIRS]), *diff.pairs[_MOST_PAIRS:]))


def _change(rows: Sequence[Row]) -> LayerChange:
    def added_ms(row: Row) -> float:
        return sum(layer.time_ms or 0 for layer in row.right) - sum(layer.time_ms or 0 for layer in row.left)

    found = Counter(aspect for row in rows for aspect in row.differences)
    worst = max(rows, key=added_ms)
    slowed = added_ms(worst) > 0 and any(layer.time_ms for row in rows for layer in row.left)
    return LayerChange(
        rows=len(rows),
        differing=sum(bool(row.differences) for row in rows),
        aspects={aspect: found[aspect] for aspect in ASPECTS if found[aspect]},
        slowed_nodes=(worst.nodes or (worst.right[0].name,)) if slowed else (),
        added_ms=added_ms(worst) if slowed else None,
    )
