"""Which precisions an engine really uses, and where its time goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matrix.analysis.layers.spelling import FLOATING, QUANTIZED
from matrix.analysis.layers.traits import computes
from matrix.results.records import Layer


@dataclass(frozen=True)
class Breakdown:
    basis: Literal["time", "layers"]  # what the shares are shares of
    shares: dict[str, float]  # by precision, "reformat" and "unknown"; largest first; they add up to 1
    floating: tuple[Layer, ...]  # the layers that compute in floating point, slowest first
    sentence: str


def precisions_used(layers: Sequence[Layer]) -> dict[str, int]:
    """Counts the layers that compute, where their precision is known."""
    return dict(Counter(layer.precision for layer in layers if layer.precision and computes(layer)).most_common())


def breakdown(layers: Sequence[Layer]) -> Breakdown:
    timed = any(layer.time_ms for layer in layers)
    amounts: defaultdict[str, float] = defaultdict(float)
    for layer in layers:
        counted = computes(layer) or (layer.reformat and layer.kind != "NoOp")
        if amount := layer.time_ms if timed else counted:
            amounts["reformat" if layer.reformat else layer.precision or "unknown"] += amount
    total = sum(amounts.values())
    shares = {name: amounts[name] / total for name in sorted(amounts, key=lambda name: -amounts[name])}
    floating = sorted(
        (layer for layer in layers if computes(layer) and layer.precision in FLOATING),
        key=lambda layer: -(layer.time_ms or 0),
    )
    return Breakdown("time" if timed else "layers", shares, tuple(floating), _sentence(shares, floating, timed))


def _sentence(shares: dict[str, float], floating: list[Layer], timed: bool) -> str:
    if not shares:
        return "There is no evidence of this engine's layers."
    labels = {"reformat": "reformats", "unknown": "layers of unknown precision"}
    parts = [f"{_percent(share)} {labels.get(name, name.upper())}" for name, share in shares.items()]
    split = f"{'The time is' if timed else 'By count, the layers are'} {', '.join(parts)}"
    if not floating:
        return f"{split}."
    if QUANTIZED.isdisjoint(shares):
        return f"{split}." if "unknown" in shares else f"{split}; no layer is quantized."
    stayed = f"{len(floating)} layer{'s' * (len(floating) > 1)} stayed in floating point"
    slowest = floating[0]
    return f"{split}; {stayed}" + (f", led by {slowest.name} at {slowest.time_ms:.3g} ms." if slowest.time_ms else ".")


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"
