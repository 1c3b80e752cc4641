"""One list of layers from whatever evidence a release gives."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from matrix.analysis.layers.log import LayerLog
from matrix.analysis.layers.names import NodeFinder
from matrix.analysis.layers.sources import Stated, from_inspector, from_selector, text
from matrix.analysis.layers.spelling import FLOATING, QUANTIZED, tactic_id
from matrix.results.records import Layer, LayerTensor, Node

_COPY = re.compile(
    r"^Reformatting CopyNode for |^__myl_Move_|(?: (?:in|out)put reformatter \d+| (?:to|from) nvm| copy(?: finish)?)$"
)
_QUANTIZE = re.compile(r"[^ ]*(?:Q|Deq)uantizeLinear[^ /]*")
_PLACEHOLDER_KERNEL = "__myelin_CASK_STUB"  # TensorRT-RTX picks the real one when it loads the engine


def read_layers(
    *,
    inspector: object | None = None,
    selector: object | None = None,
    log: Path | LayerLog | None = None,
    times: Mapping[str, float] | None = None,
    graph: Sequence[Node] = (),
) -> list[Layer]:
    """The first source that lists layers gives the list, and the others fill in what it leaves unknown."""
    known_times = _valid_times(times)
    logged = LayerLog.of(log) if isinstance(log, Path) else log or LayerLog()
    sources = [
        from_inspector(inspector),
        logged.layers(),
        from_selector(selector),
        [Stated(name) for name in known_times],
        logged.placement(),
    ]
    stated, *others = [source for source in sources if source] or [[]]
    for other in others:
        _fill(stated, other)
    # A profiler adds up the layers that share a name.
    repeats = Counter(layer.name for layer in stated)
    ops = {node.name: node.op for node in graph}
    return [
        Layer(
            name=layer.name,
            kind=layer.kind,
            nodes=nodes,
            precision=_precision(layer),
            tactic=None if _opaque(layer) and layer.tactic == tactic_id(0) else layer.tactic,
            kernel=None if layer.kernel == _PLACEHOLDER_KERNEL else layer.kernel,
            device=_device(layer),
            reformat=_reformat(layer) or _only_converts(layer, nodes, ops),
            inputs=layer.inputs,
            outputs=layer.outputs,
            time_ms=known_times[layer.name] / repeats[layer.name] if layer.name in known_times else None,
        )
        for layer, nodes in zip(stated, _nodes(stated, NodeFinder(graph)), strict=True)
    ]


def _valid_times(times: object) -> dict[str, float]:
    return {
        name: float(value)
        for key, value in (times.items() if isinstance(times, Mapping) else ())
        if (name := text(key)) and type(value) in (int, float) and 0 <= value < 1e12 and math.isfinite(value)
    }


def _fill(layers: list[Stated], source: list[Stated]) -> None:
    repeats = Counter(layer.name for layer in source)
    by_name = {layer.name: layer for layer in source if repeats[layer.name] == 1}
    for layer in layers:
        other = by_name.get(layer.name)
        # Another tactic means that the source describes another build or profile.
        if other and (layer.tactic == other.tactic or None in (layer.tactic, other.tactic)):
            layer.kind = layer.kind or other.kind
            layer.tactic = layer.tactic or other.tactic
            layer.kernel = layer.kernel or other.kernel
            layer.metadata = layer.metadata or other.metadata
            layer.inputs = _fill_tensors(layer.inputs, other.inputs)
            layer.outputs = _fill_tensors(layer.outputs, other.outputs)


def _fill_tensors(tensors: tuple[LayerTensor, ...], others: tuple[LayerTensor, ...]) -> tuple[LayerTensor, ...]:
    if len(tensors) != len(others):
        return tensors or others
    return tuple(
        replace(own, dtype=own.dtype or other.dtype, format=own.format or other.format)
        for own, other in zip(tensors, others, strict=True)
    )


def _nodes(layers: list[Stated], finder: NodeFinder) -> list[tuple[str, ...]]:
    listed = [finder.in_metadata(layer.metadata or "") for layer in layers]
    found = [
        nodes or (() if _COPY.search(layer.name) and layer.name not in finder.position else finder.in_name(layer.name))
        for layer, nodes in zip(layers, listed, strict=True)
    ]
    taken = {node for nodes in found for node in nodes}
    for index, layer in enumerate(layers):
        if finder.graph and not listed[index] and layer.name.startswith("{ForeignNode[") and not _reformat(layer):
            outputs = {tensor.name for tensor in layer.outputs}
            if len(layers) == 1:
                outputs.update(finder.producer)
            found[index] = finder.region(found[index], {tensor.name for tensor in layer.inputs}, outputs, taken)
            taken.update(found[index])
    return found


def _opaque(layer: Stated) -> bool:
    """A compiled subgraph, whose tensors and tactic say nothing of what happens inside."""
    return layer.kind == "Myelin" or (layer.kind is None and layer.name.startswith("{"))


def _precision(layer: Stated) -> str | None:
    """The type of the data that the layer reads: an INT8 convolution may write FP32, and indices are not data."""
    if _opaque(layer):
        return None
    types = [tensor.dtype for tensor in layer.inputs or layer.outputs]
    return next((dtype for dtype in types if dtype is None or dtype in FLOATING | QUANTIZED), next(iter(types), None))


def _device(layer: Stated) -> Literal["GPU", "DLA"] | None:
    if layer.kind is None and layer.name.startswith("{"):
        return None  # DLA and the GPU compiler name their subgraphs alike
    return "DLA" if layer.kind == "DLA" else "GPU"


def _reformat(layer: Stated) -> bool:
    """Includes a Q or DQ node that was not fused, which only converts its input."""
    if layer.kind == "Reformat" or _COPY.search(layer.name):
        return True
    return layer.kind in (None, "Scale", "NoOp") and bool(_QUANTIZE.fullmatch(layer.name))


def _only_converts(layer: Stated, nodes: tuple[str, ...], ops: dict[str, str]) -> bool:
    """The graph compiler's own transposes, and its kernels for nothing but Q or DQ nodes."""
    if layer.kind != "kgen":
        return False
    if not nodes:
        return layer.name.startswith("__myl_Tran_")
    return all(_QUANTIZE.fullmatch(ops.get(node, node)) for node in nodes)
