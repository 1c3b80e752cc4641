"""What is compared between engines. Each trait is text, or None where there is no evidence."""

from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet

from matrix.results.records import Layer

ASPECTS = ("fusion", "precision", "format", "reformat", "tactic", "kernel", "device")

type Traits = dict[str, str | None]

# Kinds that launch no kernel.
_IDLE = frozenset({"NoOp", "Constant", "TrainStation", "ShapeHostToDevice", "shape_call", "signal", "wait"})


def computes(layer: Layer) -> bool:
    if layer.kind is None and not layer.reformat:
        helper = layer.name.startswith(("reshape_before_", "reshape_after_", "[trainStation"))
        return not helper or " + " in layer.name
    return not layer.reformat and layer.kind not in _IDLE


def traits(layers: Sequence[Layer], shared: AbstractSet[str]) -> Traits:
    """One engine's part of a row. Fusion is judged on the `shared` nodes, as releases name different extras."""
    working = [layer for layer in layers if computes(layer)]
    described = working or [layer for layer in layers if not layer.reformat]
    formats = [tensor.format for layer in described for tensor in (*layer.inputs[:1], *layer.outputs[:1])]
    return {
        "fusion": str(sorted(sorted(node for node in layer.nodes if node in shared) for layer in working)),
        "precision": _all_known(layer.precision for layer in described),
        # A width alone cannot be compared with a layout.
        "format": _all_known((None if name and name.startswith("vec") else name for name in formats), ordered=True),
        "reformat": str(sum(layer.reformat for layer in layers)),
        "tactic": _all_known(layer.tactic for layer in described),
        "kernel": _all_known(layer.kernel for layer in described),
        "device": _all_known(layer.device for layer in described),
    }


def _all_known(values: Iterable[str | None], *, ordered: bool = False) -> str | None:
    distinct = dict.fromkeys(values)
    if not distinct or None in distinct:
        return None
    names = [name for name in distinct if name]
    return ", ".join(names if ordered else sorted(names))
