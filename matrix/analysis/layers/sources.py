"""Layers as the inspector and the algorithm selector state them. Both come from targets: trust no shape."""

from dataclasses import dataclass
from typing import Any

from matrix.analysis.layers.spelling import dtype_in, format_in, tactic_id
from matrix.results.records import LayerTensor


@dataclass(slots=True)
class Stated:
    """What one source says about one layer."""

    name: str
    kind: str | None = None
    tactic: str | None = None
    kernel: str | None = None
    metadata: str | None = None
    inputs: tuple[LayerTensor, ...] = ()
    outputs: tuple[LayerTensor, ...] = ()


def from_inspector(document: object) -> list[Stated]:
    entries = _list(document.get("Layers") if isinstance(document, dict) else document)
    layers = []
    for entry in entries:
        if name := text(entry):
            layers.append(Stated(name))
        elif isinstance(entry, dict) and (name := text(entry.get("Name"))):
            layers.append(
                Stated(
                    name,
                    kind=text(entry.get("LayerType")),
                    tactic=tactic_id(entry.get("TacticValue")),
                    kernel=text(entry.get("TacticName")),
                    metadata=text(entry.get("Metadata")),
                    inputs=tuple(map(_inspected_tensor, _tables(entry.get("Inputs")))),
                    outputs=tuple(map(_inspected_tensor, _tables(entry.get("Outputs")))),
                )
            )
    return layers


def from_selector(document: object) -> list[Stated]:
    """The selector reports each layer once for each profile: the first counts."""
    layers: dict[str, Stated] = {}
    for entry in _tables(document):
        if (name := text(entry.get("name"))) and name not in layers:
            layers[name] = Stated(
                name,
                tactic=tactic_id(entry.get("tactic")),
                inputs=tuple(map(_selected_tensor, _tables(entry.get("inputs")))),
                outputs=tuple(map(_selected_tensor, _tables(entry.get("outputs")))),
            )
    return list(layers.values())


def _inspected_tensor(entry: dict[str, Any]) -> LayerTensor:
    both = text(entry.get("Format/Datatype")) or ""
    shape = entry.get("Dimensions")
    return LayerTensor(
        name=text(entry.get("Name")) or "",
        dtype=dtype_in(text(entry.get("Datatype")) or both),
        format=format_in(text(entry.get("Format")) or both),
        shape=tuple(shape) if isinstance(shape, list) and all(type(size) is int for size in shape) else None,
    )


def _selected_tensor(entry: dict[str, Any]) -> LayerTensor:
    layout = text(entry.get("format"))
    return LayerTensor(name="", dtype=dtype_in(text(entry.get("dtype")) or ""), format=layout and layout.lower())


def text(value: object) -> str | None:
    """JSON may hold half a surrogate pair, which could not be stored."""
    return value.encode(errors="replace").decode() if isinstance(value, str) and value else None


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _tables(value: object) -> list[dict[str, Any]]:
    return [entry for entry in _list(value) if isinstance(entry, dict)]
