"""What the commands found, as lines for a terminal."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from matrix.report import wording
from matrix.report.console import pad, paint, paragraph
from matrix.results.records import SUCCESSES, Cell

if TYPE_CHECKING:
    from matrix.investigate.bundle import Bundle
    from matrix.investigate.locate import Location
    from matrix.investigate.reduce import Reduction
    from matrix.investigate.sameness import Step


def headline(text: str) -> str:
    return paint(wording.one_line(text, 2000), "bold")


def fact(label: str, text: str) -> list[str]:
    return paragraph(text, f"{label:<9}")


def verbatim(label: str, text: str) -> str:
    """Neither wrapped nor shortened, so that it can be pasted."""
    return f"    {label:<9}{wording.one_line(text, 1 << 30)}"


def about(cell: Cell) -> list[str]:
    return fact("Cell", f"{cell.key}: {wording.outcome(cell)}") + fact("", cell.message)


def located(found: "Location") -> list[str]:
    from matrix.investigate.plot import bars

    if not found.node:
        return [headline(found.message), *(line for n in found.cell.notices for line in fact("Note", n.message))]
    lines = [headline(f"The mismatch begins at {found.node} ({found.op}).")]
    lines += about(found.cell) + fact("Tensor", f"{found.tensor} at {found.case}: {found.message}")
    lines += fact("Method", _method(found))
    if overflow := found.overflow:
        text = f"{overflow.tensor}, from {overflow.node}, is the first tensor beyond FP16's 65504"
        lines += fact("Overflow", f"{text}: it reaches {overflow.peak:.6g}.")
    if cure := found.cure:
        doubt = "" if cure.minimal else " Fewer layers may do."
        lines += fact("Cure", f"Hold {wording.some(cure.layers)} in FP32. Built so, it {cure.result}.{doubt}")
        lines += [verbatim("", f"--option {shlex.quote(cure.option)}")]
    lines += [line for notice in found.cell.notices for line in fact("Note", notice.message)]
    return [*lines, "", "Relative L2 against the reference, along the graph:", *bars(found)]


def _method(found: "Location") -> str:
    why = "hid the mismatch, since it changes fusions" if found.hidden else "gave no engine that runs"
    if found.method == "cure":
        return f"Marking every tensor as an output {why}. The overflow is to blame: with it in FP32 the cell passes."
    if found.method == "cuts":
        nodes = f"The smallest part that is wrong: {wording.some(found.nodes, 12)}."
        return f"Marking every tensor as an output {why}, so the graph was cut instead. {nodes}"
    marked = "Every tensor was marked as an output, and the mismatch stayed."
    if found.gradual:
        return f"{marked} No one node is to blame: the error grows along the graph, and passes the limit here."
    return marked + {
        True: " The node is also wrong alone, on the reference's inputs.",
        False: " Alone, on the reference's inputs, the node is right: it depends on the nodes around it.",
        None: "",
    }.get(found.alone, "")


def reduced(found: "Reduction") -> list[str]:
    size = f"{len(found.nodes):,} of {wording.plural(found.original_node_count, 'node')}"
    nodes = wording.some((f"{name} ({op})" for name, op in zip(found.nodes, found.ops, strict=True)), 12)
    return [
        headline(f"{found.path} has {size}, and fails in the same way."),
        *fact("Nodes", nodes),
        *about(found.cell),
        *(fact("Control", f"It still works on {found.control}.") if found.control else []),
        verbatim("Repeat", shlex.join(["trtmatrix", "run", str(found.sweep)])),
        verbatim("Next", shlex.join(["trtmatrix", "bundle", str(found.sweep), "-o", "report.zip"])),
    ]


def bisected(message: str, steps: Sequence["Step"]) -> list[str]:
    names = [wording.one_line(step.name, 60) for step in steps]
    lines = [headline(message)]
    for name, step in zip(names, steps, strict=True):
        verdict = pad(step.verdict, 7, {"good": "green", "bad": "red"}.get(step.verdict, "yellow"))
        why = "" if step.status in SUCCESSES and step.verdict == "good" else f": {wording.one_line(step.message, 200)}"
        lines.append(f"    {pad(name, max(map(len, names)))}  {verdict}  {step.status}{why}")
    return lines


def bundled(made: "Bundle") -> list[str]:
    weights = {
        "original": "It holds the model's weights. --random-weights leaves them out.",
        "random": "It holds random weights in place of the model's own.",
        "none": "It holds no weights.",
    }
    return [
        headline(f"Wrote {made.path}. Its ISSUE.md is the text of the report."),
        *about(made.cell),
        *fact("Files", wording.some(made.files, 12)),
        *fact("Weights", weights[made.weights]),
        *(fact("Data", "It holds inputs from your own files.") if made.real_inputs else []),
    ]
