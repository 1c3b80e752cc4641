"""The accuracy verdict: honest rounding passes and real faults fail. docs/verdict.md explains the rules."""

from matrix.analysis.accuracy.metrics import check_metric
from matrix.analysis.accuracy.records import Observed, Verdict
from matrix.analysis.accuracy.verdict import judge

__all__ = ["Observed", "Verdict", "check_metric", "judge"]
