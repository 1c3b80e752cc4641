"""The error along the graph: as bars for a terminal, and as an SVG picture."""

import math
from collections.abc import Sequence
from typing import Any

from matrix.investigate.locate import Location
from matrix.investigate.onset import Point
from matrix.investigate.templates import render
from matrix.report import wording
from matrix.report.console import pad, paint

_LOWEST, _HIGHEST = -8, 1  # decades
_ROWS, _BAR, _NAME = 24, 27, 36
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 936, 84, 384


def _height(error: float | None) -> float:
    """From 0 to 1, on a logarithmic scale. What has no size is at the top."""
    decade = _HIGHEST if error is None else math.log10(max(error, 10.0**_LOWEST))
    return (min(decade, _HIGHEST) - _LOWEST) / (_HIGHEST - _LOWEST)


def _error(point: Point) -> float | None:
    return point.error if point.wrong else point.error or 0.0


def _figure(point: Point) -> str:
    return "NaN, Inf or other values" if (error := _error(point)) is None else wording.error(error)


def bars(location: Location) -> list[str]:
    """The tensors around the place where it begins."""
    shown = [point for point in location.points if point.cut == (location.method == "cuts")]
    centre = next((at for at, point in enumerate(shown) if point.tensor == location.tensor), 0)
    start = max(min(centre - _ROWS * 2 // 3, len(shown) - _ROWS), 0)
    rows = shown[start : start + _ROWS]
    names = [wording.one_line(point.node, _NAME) for point in rows]
    lines = [f"    ... {wording.plural(start, 'tensor')} before"] if start else []
    for name, point in zip(names, rows, strict=True):
        bar = pad("#" * round(_BAR * _height(_error(point))), _BAR, "red" if point.wrong else "dim")
        mark = paint("  <- here", "bold") if point.tensor == location.tensor else "  wrong" * point.wrong
        lines.append(f"    {pad(name, max(map(len, names)))}  {bar}  {_figure(point)}{mark}")
    rest = len(shown) - start - len(rows)
    return lines + [f"    ... {wording.plural(rest, 'tensor')} after"] * (rest > 0)


def picture(location: Location) -> str:
    last = max((point.index for point in location.points), default=0) or 1

    def place(index: int, error: float | None) -> dict[str, float]:
        return {"x": round(_LEFT + (_RIGHT - _LEFT) * index / last, 1), "y": level(error)}

    def level(error: float | None) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * _height(error), 1)

    def dots(points: Sequence[Point]) -> list[dict[str, Any]]:
        return [
            place(p.index, _error(p))
            | {"wrong": p.wrong, "title": wording.one_line(f"{p.node} ({p.op}): {_figure(p)}")}
            for p in points
        ]

    losses = [place(point.index, point.quantization_loss) for point in location.points if point.quantization_loss]
    onset = next((point for point in location.points if point.node == location.node), None)
    return render(
        "plot.svg",
        title=wording.one_line(f"The mismatch begins at {location.node} ({location.op})", 100),
        subtitle=wording.one_line(f"{location.cell.key} at {location.case}", 140),
        box={"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM},
        decades=[(f"1e{decade}" if decade else "1", level(10.0**decade)) for decade in range(_LOWEST, _HIGHEST + 1)],
        ticks=[(index, place(index, 0)["x"]) for index in range(0, last + 1, math.ceil(last / 12))],
        marked=dots([point for point in location.points if not point.cut]),
        cuts=dots([point for point in location.points if point.cut]),
        losses=sorted(losses, key=lambda loss: loss["x"]),
        onset=onset and place(onset.index, 0)["x"],
    )
