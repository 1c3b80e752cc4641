"""Near-ties in ArgMax, TopK and NMS."""

from matrix.analysis.accuracy.limits import Limits
from matrix.analysis.accuracy.records import Array
from matrix.model.reference import Expected


def settle(expected: Expected, name: str, got: Array, limits: Limits) -> tuple[Array, Array, int]:
    return expected.outputs[name], got, 0
