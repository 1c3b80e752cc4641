"""What the judge is given, what it measures and what it returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from matrix.model.reference import Expected
from matrix.results.records import Check, MetricResult, Notice

type Array = NDArray[Any]


def is_exact(array: Array) -> bool:
    return array.dtype.kind in "biu"


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What an engine gave for one set of inputs, and what it should have given."""

    label: str
    inputs: dict[str, Array] = field(default_factory=dict)
    outputs: dict[str, Array]
    repeat: dict[str, Array] = field(default_factory=dict)  # the second run's values, where they changed
    expected: Expected


@dataclass(frozen=True, kw_only=True)
class Verdict:
    passed: bool
    compared: bool  # false if there was nothing to judge
    message: str
    checks: tuple[Check, ...] = ()
    metric: MetricResult | None = None
    notices: tuple[Notice, ...] = ()


class Reading(NamedTuple):
    """One measure of one output, where it is worst."""

    fault: str  # what it is called if it fails
    measure: str
    error: float
    limit: float
    message: str = ""
    rows: tuple[int, ...] = ()  # the rows in which it fails

    @property
    def failed(self) -> bool:
        return not self.error <= self.limit

    @property
    def share(self) -> float:
        """How much of the limit is used."""
        return self.error / self.limit if self.limit else float(self.failed)


def broken(fault: str, message: str, count: int = 1, rows: tuple[int, ...] = ()) -> Reading:
    """A fault for which there is no allowance."""
    return Reading(fault, "wrong values", count, 0, message, rows)
