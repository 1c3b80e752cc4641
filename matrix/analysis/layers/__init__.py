"""An engine's layers: reading them from any release's evidence, summing them up, and aligning engines."""

from matrix.analysis.layers.alignment import Group, Row, align, align_many, row_keys
from matrix.analysis.layers.reading import read_layers
from matrix.analysis.layers.summary import Breakdown, breakdown, precisions_used
from matrix.analysis.layers.traits import ASPECTS, computes

__all__ = [
    "ASPECTS",
    "Breakdown",
    "Group",
    "Row",
    "align",
    "align_many",
    "breakdown",
    "computes",
    "precisions_used",
    "read_layers",
    "row_keys",
]
