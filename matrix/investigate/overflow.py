"""FP16's troubles: the tensors that it cannot hold, and the fewest layers to keep in FP32."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from matrix.dispatch.plan import Task
from matrix.investigate.bench import changed
from matrix.investigate.pieces import Pieces
from matrix.investigate.search import minimize
from matrix.investigate.templates import toml
from matrix.model.cut_graph import MEASURES
from matrix.report.wording import plural

FP16_MAX = float(np.finfo(np.float16).max)
MAX_BUILDS = 32  # spent on making a cure smaller; each is of the whole model


@dataclass(frozen=True, kw_only=True)
class Overflow:
    tensor: str
    node: str
    peak: float  # the reference's largest magnitude


@dataclass(frozen=True, kw_only=True)
class Cure:
    layers: tuple[str, ...]
    minimal: bool  # it failed without each of them
    option: str  # for --option, or a line in a sweep file
    result: str  # the verdict on the build that proves it


def find_overflows(pieces: Pieces, within: Collection[str]) -> list[Overflow]:
    """In the order of the graph."""
    values, found = pieces.values[0], []
    for node in (node for node in pieces.graph.steps.values() if node.name in within):
        for name in (name for name in node.outputs if name in values and values[name].dtype.kind == "f"):
            peak = float(np.abs(values[name]).max(initial=0, where=np.isfinite(values[name])))
            if peak > FP16_MAX:
                found.append(Overflow(tensor=name, node=node.name, peak=peak))
    return found


def touching(pieces: Pieces, overflow: Overflow) -> list[str]:
    return [overflow.node, *(node.name for node in pieces.graph.consumers(overflow.tensor))]


def find_cure(pieces: Pieces, overflows: Sequence[Overflow], suspects: Collection[str] = ()) -> Cure | None:
    """Tries the nodes that write or read an overflowing tensor. With `suspects`, it widens until the cell passes."""
    bench, graph = pieces.bench, pieces.graph
    results: dict[tuple[str, ...], bool] = {}

    def held(layers: Iterable[str]) -> Task:
        pins = dict(bench.task.options.layer_precisions or {})
        return changed(bench.task, layer_precisions=pins | dict.fromkeys(layers, "fp32"))

    def cures(layers: list[str]) -> bool:
        if tuple(layers) not in results and len(results) < MAX_BUILDS:
            outcome = bench.run(held(layers), f"{plural(len(layers), 'layer')} in FP32")
            results[tuple(layers)] = outcome.cell.status == "pass"
        return results.get(tuple(layers), False)

    loud = {name for overflow in overflows for name in touching(pieces, overflow)}
    near = {*loud, *suspects}
    floats = [name for name in graph.steps if _computes_floats(pieces, name)]
    rings = (suspects, near, graph.neighbourhood(near), set(floats)) if suspects else (loud,)
    start = next(filter(cures, filter(None, ([name for name in floats if name in ring] for ring in rings))), None)
    if not start:
        return None
    fewest = tuple(minimize(start, cures))
    # The builder may choose FP32 for a layer by chance, so a set counts only if it passes twice.
    for layers in sorted((layers for layers, passed in results.items() if passed), key=len):
        cell = bench.run(held(layers), f"{plural(len(layers), 'layer')} in FP32, in a fresh runner", fresh=True).cell
        if cell.status == "pass":
            option = f"layer_precisions={toml(dict.fromkeys(layers, 'fp32'))}"
            minimal = layers == fewest and len(results) < MAX_BUILDS
            return Cure(layers=layers, minimal=minimal, option=option, result=cell.message)
    return None


def _computes_floats(pieces: Pieces, name: str) -> bool:
    node, values = pieces.graph.steps[name], pieces.values[0]
    kinds = {values[tensor].dtype.kind if tensor in values else "f" for tensor in node.outputs if tensor}
    return "f" in kinds and node.op not in MEASURES
