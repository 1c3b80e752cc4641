"""Layers as a verbose log, or trtexec's --dumpLayerInfo, states them."""

import re
from pathlib import Path

from matrix.analysis import logtext
from matrix.analysis.layers.sources import Stated, from_inspector
from matrix.analysis.layers.spelling import dtype_in, format_of_width, tactic_id
from matrix.results.records import LayerTensor

MOST_LINES = 200_000  # of a table

_HEADING = re.compile(r"Layer(?: Information|s): *(?=\n|\Z)")
_LINE = re.compile(r"\n(.*)")
_PLACED = re.compile(r"\[(Dla|Gpu)Layer\] (?:[A-Z_\d]+: )?(.+)")
_KERNEL = re.compile(r"Tactic Name: ([!-~]+ Tactic: [-0-9a-fx]+)")
_SUMMARY = re.compile(r"Layer\(([^()]{1,80})\): (.*?), Tactic: (-?\w+),? ?(.*)")
# "x[Float(1,3,8,8)]" up to 8.2 and "x (Half[1,3:8,8,8])" later.
_TYPE = re.compile(r"(?:\[(\w+)\(([-\d,:]*)\)\]| \((\w+)\[([-\d,:]*)\]\))(?:, | (?=-> )|$)")
_DETAILED = re.compile(r"Name: (.*?), LayerType: ([^,]*), Inputs: \[(.*)")
_TENSOR_FACTS = re.compile(r", (Location|Dimensions|Strides|StrideOrder|Format/Datatype|Datatype|Format): ")
_TACTIC_FACTS = re.compile(r", (TacticName|TacticValue): ([^,]*)")


class LayerLog:
    """Takes a log block by block, and keeps only its last tables: an earlier one may be the calibration engine's."""

    def __init__(self) -> None:
        self._tables: dict[bool, list[str]] = {}  # the builder's under False, and --dumpLayerInfo's under True
        self._reading: bool | None = None
        self._kernels: set[str] = set()
        self._placed: list[tuple[str, str]] = []

    @classmethod
    def of(cls, log: Path) -> "LayerLog":
        found = cls()
        for block in logtext.blocks(log) if log.is_file() else ():
            found.feed(block)
        return found

    def feed(self, block: str) -> None:
        if len(self._kernels) < MOST_LINES:
            self._kernels.update(_KERNEL.findall(block))
        if (start := block.rfind("Layers Running on DLA")) >= 0:
            self._placed = _PLACED.findall(block, start)
        elif self._placed and len(self._placed) < MOST_LINES:
            self._placed += _PLACED.findall(block)
        position = self._read(block, 0)
        while heading := _HEADING.search(block, position):
            position = heading.end()
            before = block[max(heading.start() - 8, 0) : heading.start()]
            if before.endswith(("] ", ": ") if heading[0].startswith("Layers") else "Engine "):
                self._reading = before.endswith("[I] ")
                self._tables[self._reading] = []
                position = self._read(block, position)

    def _read(self, block: str, position: int) -> int:
        """Takes lines up to the end of the table or the block, and says how far it got."""
        while self._reading is not None and (line := _LINE.match(block, position)):
            text, table = line[1].strip(" "), self._tables[self._reading]
            ends = text.startswith(("Bindings:", "I/O Tensors:", "&&&&")) or logtext.split_tag(text[:48])[0]
            if "Layer(" in text[:80] or text.startswith("Name: ") or (self._reading and text and not ends):
                table.append(text)
            elif ends or self._reading:
                self._reading = None
                break
            if len(table) >= MOST_LINES:
                self._reading = None
            position = line.end()
        return position

    def layers(self) -> list[Stated]:
        built, dumped = (
            [layer for line in self._tables.get(listing, ()) if (layer := _layer(line, listing))]
            for listing in (False, True)
        )
        # --dumpLayerInfo at the default verbosity has only names; the builder's own table says more.
        table = dumped if dumped and (dumped[0].kind or not built) else built
        _name_kernels(table, self._kernels)
        return table

    def placement(self) -> list[Stated]:
        """What a Jetson says it will run where. It lacks reformats, so it is worth having only if the DLA is used."""
        layers = [Stated(name.strip(), kind="DLA" if device == "Dla" else None) for device, name in self._placed]
        return layers if any(layer.kind for layer in layers) else []


def _layer(line: str, listing: bool) -> Stated | None:
    """`listing` says that a bare line is a layer's name."""
    message = (line if listing or line.startswith(("Layer(", "Name: ")) else logtext.split_tag(line)[1]).strip(" ")
    if summary := _SUMMARY.match(message):
        kind, name, tactic, tensors = summary.groups()
        inputs, outputs = _summary_tensors(tensors)
        return Stated(name, kind=kind, tactic=tactic_id(tactic), inputs=inputs, outputs=outputs)
    if detailed := _DETAILED.match(message):
        return next(iter(from_inspector([_detailed_entry(*detailed.groups())])), None)
    return Stated(message) if listing and message else None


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


def _name_kernels(table: list[Stated], kernels: set[str]) -> None:
    """Only the kernel library's tactics have names. Other runners count from 0, and so share ids with them."""
    names: dict[str | None, set[str]] = {}
    for kernel, _, tactic in map(str.split, kernels):
        names.setdefault(tactic_id(tactic), set()).add(kernel)
    for layer in table:
        found = names.get(layer.tactic, ())
        if layer.tactic and not layer.kernel and len(found) == 1:
            hashed = not layer.tactic.startswith(("0x00000000", "0xffffffff"))
            if hashed or (layer.kind or "").startswith("Cask"):
                (layer.kernel,) = found
