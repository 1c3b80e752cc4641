"""Whether another cell fails in the same way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from matrix.results.records import FAILURES, SUCCESSES, Cell, Node, Status

_BUILDING = ("parse", "build")
# What changes with the rest of the graph: a fused layer's name, the case, and all figures.
_PARTICULARS = re.compile(r"\{ForeignNode\[.*?\]\}| \(at [^()]*\)$|0x[0-9a-fA-F]+|\b\d+\b")
_WORD = re.compile(r"""[^\s'"`,()\[\]{}]+""")
_NAME_LISTS = re.compile(r"(?:PWN)?[(\s]*@(?:[@\s+,|()]|PWN)*")


class Fault:
    """A cell's way of failing, without what is particular to one cut of its model."""

    def __init__(self, cell: Cell, nodes: Iterable[Node]) -> None:
        self.cell = cell
        nodes = list(nodes)
        self._names = {name for node in nodes for name in (node.name, *node.inputs, *node.outputs)}
        self._names -= {"", *(node.op for node in nodes)}
        self._spaced = sorted((name for name in self._names if not _WORD.fullmatch(name)), key=len, reverse=True)

    def shows_in(self, other: Cell) -> bool:
        cell = self.cell
        if (other.status, other.stage, other.cause) != (cell.status, cell.stage, cell.cause):
            return False
        if cell.status == "mismatch":  # a later node can turn Inf into a wrong number, but not the reverse
            return has_nonfinite(other) or not has_nonfinite(cell)
        return self._gist(other.message) == self._gist(cell.message)

    def _gist(self, message: str) -> str:
        for name in self._spaced:
            message = message.replace(name, "@")
        message = _WORD.sub(lambda word: "@" if self._is_name(word[0]) else word[0], message)
        return _NAME_LISTS.sub(" @ ", _PARTICULARS.sub("@", message)).strip(" @.")

    def _is_name(self, word: str) -> bool:
        """Also those that TensorRT makes up, such as __mye123 or __myl_Mul_0."""
        return word in self._names or word.rstrip(".:;") in self._names or word.startswith("__my")


def has_nonfinite(cell: Cell) -> bool:
    return any(check.fault == "nonfinite" for check in cell.checks)


def clears(cell: Cell, failure: Cell) -> bool:
    """Whether a cell works where another fails. One that only builds says nothing of a failure to load or run."""
    return cell.status in SUCCESSES if failure.stage in _BUILDING else cell.status == "pass"


def verdict(cell: Cell, failure: Cell | None) -> bool | None:
    """Whether a cell of another release, shape or option has this failure. None where it cannot tell."""
    if not failure:
        return False if cell.status in SUCCESSES else None
    if cell.status not in FAILURES:
        return False if clears(cell, failure) else None
    if failure.stage in _BUILDING and cell.stage not in _BUILDING:
        return False
    # Releases word one fault in their own ways, and some find in the parser what others find in the builder.
    same_place = cell.stage == failure.stage and cell.status == failure.status
    causes = {cell.cause, failure.cause} - {"unknown"}
    return (same_place and len(causes) < 2) or not set(cell.nodes).isdisjoint(failure.nodes) or None


@dataclass(frozen=True, kw_only=True)
class Step:
    """One cell that a bisection tried."""

    name: str
    verdict: Literal["good", "bad", "unknown"]
    status: Status
    message: str

    @classmethod
    def of(cls, name: str, cell: Cell, bad: bool | None) -> Self:
        word: Literal["good", "bad", "unknown"] = "unknown" if bad is None else "bad" if bad else "good"
        return cls(name=name, verdict=word, status=cell.status, message=cell.message)
