"""Layers as a verbose log, or trtexec's --dumpLayerInfo, states them."""

import re
from pathlib import Path

from matrix.analysis import logtext
from matrix.analysis.layers.sources import Stated, from_inspector
from matrix.analysis.layers.spelling import dtype_in, format_of_width, tactic_id
from matrix.results.records import LayerTensor

MOST_KERNELS = 200_000

_HEADING = re.compile(r"(?:Engine Layer Information|[\]:] Layers):\s*$")
_KERNEL = re.compile(r"Tactic Name: (\S+) Tactic: (-?\w+)")
_SUMMARY = re.compile(r"Layer\(([^()]{1,80})\): (.*?), Tactic: (-?\w+),? ?(.*)")
# "x[Float(1,3,8,8)]" up to 8.2 and "x (Half[1,3:8,8,8])" later.
_TYPE = re.compile(r"(?:\[(\w+)\(([-\d,:]*)\)\]| \((\w+)\[([-\d,:]*)\]\))(?:, | (?=-> )|$)")
_DETAILED = re.compile(r"Name: (.*?), LayerType: ([^,]*), Inputs: \[(.*)")
_TENSOR_FACTS = re.compile(r", (Location|Dimensions|Strides|StrideOrder|Format/Datatype|Datatype|Format): ")
_TACTIC_FACTS = re.compile(r", (TacticName|TacticValue): ([^,]*)")


def from_log(log: Path) -> list[Stated]:
    """The last table in the log: an earlier one may be that of the calibration engine."""
    table: list[Stated] = []
    kernels: set[tuple[str, str]] = set()
    earlier: list[Stated] = []
    inside = listing = False
    for block in logtext.blocks(log):
        if len(kernels) < MOST_KERNELS:
            kernels.update(_KERNEL.findall(block))
        if not (inside or "Layer(" in block or "Layer Information:" in block or " Layers:" in block):
            continue
        for line in block[1:].split("\n"):
            if "Layer" in line and _HEADING.search(line):
                inside, listing = True, "[I] Layers:" in line
                earlier, table = table, []
            elif inside and (layer := _layer(line, listing)):
                # --dumpLayerInfo at the default verbosity has only names; the builder's own table says more.
                if not table and layer.kind is None and earlier:
                    table, inside = earlier, False
                else:
                    table.append(layer)
            elif inside and (not line.strip() or line.startswith(("[", "Bindings:", "&&&&"))):
                table, inside = table or earlier, not line.strip() and not listing
    _name_kernels(table, kernels)
    return table


def _layer(line: str, listing: bool) -> Stated | None:
    """`listing` says that a bare line is a layer's name."""
    severity, message = (None, line) if line.startswith(("Layer(", "Name: ")) else logtext.split_tag(line)
    message = message.strip(" ")
    if summary := _SUMMARY.match(message):
        kind, name, tactic, tensors = summary.groups()
        inputs, outputs = _summary_tensors(tensors)
        return Stated(name, kind=kind, tactic=tactic_id(tactic), inputs=inputs, outputs=outputs)
    if detailed := _DETAILED.match(message):
        return next(iter(from_inspector([_detailed_entry(*detailed.groups())])), None)
    return Stated(message) if listing and message and not severity and not message.startswith(("&&&&", "Bindings:")) else None


def _summary_tensors(text: str) -> tuple[tuple[LayerTensor, ...], tuple[LayerTensor, ...]]:
    """Names may hold commas and arrows, so a tensor ends where its type does."""
    inputs: list[LayerTensor] = []
    outputs: list[LayerTensor] = []
    side, start = inputs, 0
    for match in _TYPE.finditer(text):
        name = text[start : match.start()].lstrip()
        start = match.end()
        if name.startswith("-> "):
            side, name = outputs, name[3:]
        sizes = match[2] or match[4] or ""
        width = re.search(r":(\d+)", sizes)
        side.append(
            LayerTensor(
                name=name,
                dtype=dtype_in(match[1] or match[3]),
                format=format_of_width(width[1]) if width else None,
                shape=tuple(max(size, -1) for size in _integers(re.sub(r":\d+", "", sizes))),
            )
        )
    return tuple(inputs), tuple(outputs)


def _detailed_entry(name: str, kind: str, rest: str) -> dict[str, object]:
    """The inspector's one-line form, as its JSON form."""
    rest, _, metadata = rest.partition(", Metadata: ")
    inputs, _, outputs = rest.partition("], Outputs: [")
    return {
        "Name": name,
        "LayerType": kind,
        "Metadata": metadata,
        "Inputs": _detailed_tensors(inputs.partition("], Constants: [")[0]),
        "Outputs": _detailed_tensors("" if outputs.startswith("]") else outputs.partition(" }]")[0]),
        **dict(_TACTIC_FACTS.findall(outputs)),
    }


def _detailed_tensors(text: str) -> list[dict[str, object]]:
    tensors = []
    for entry in text.split("{ Name: ")[1:]:
        name, *pairs = _TENSOR_FACTS.split(entry.rstrip(" },"))
        facts = dict(zip(pairs[::2], pairs[1::2], strict=True))
        shape = _integers(facts["Dimensions"]) if "Dimensions" in facts else None
        tensors.append({**facts, "Name": name, "Dimensions": shape})
    return tensors


def _integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"-?\d{1,18}", text)]


def _name_kernels(table: list[Stated], kernels: set[tuple[str, str]]) -> None:
    """Only the kernel library's tactics have names. Other runners count from 0, and so share ids with them."""
    names: dict[str | None, set[str]] = {}
    for kernel, tactic in kernels:
        names.setdefault(tactic_id(tactic), set()).add(kernel)
    for layer in table:
        found = names.get(layer.tactic, ())
        if layer.tactic and not layer.kernel and len(found) == 1:
            hashed = not layer.tactic.startswith(("0x00000000", "0xffffffff"))
            if hashed or (layer.kind or "").startswith("Cask"):
                (layer.kernel,) = found
