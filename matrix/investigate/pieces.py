"""Cells made of parts of the failing cell's model."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from matrix.dispatch.plan import Task
from matrix.dispatch.prepared import PreparedModel
from matrix.investigate.bench import Bench
from matrix.model.archive import save_npz
from matrix.model.cases import Plan
from matrix.model.cut import Cut, Cutter, save_cut
from matrix.model.cut_graph import CutGraph
from matrix.model.cut_values import reference_values
from matrix.model.tensors import Tensors
from matrix.results.records import Cell, Check
from matrix.spec.options import Options
from matrix.spec.patterns import matches
from matrix.spec.sweep import ModelSpec, Range, Tolerance

MAX_CASES = 4  # the one that fails, and the profile's min, opt and max
WORST = "case-0.npz"  # the label, in every piece, of the case at which the cell failed


class Pieces:
    def __init__(self, bench: Bench, failure: Cell) -> None:
        self.bench, self.failure = bench, failure
        self._model = model = bench.task.model
        self.graph = CutGraph(model.spec.path)
        cases = model.plan.cases
        self.case = failing_case(failure, [case.label for case in cases])
        # The profile's corners come along, since the profile of a cut is made from them.
        self._cases = list(dict.fromkeys([self.case, model.plan.timed, corner(model.plan, 0), corner(model.plan, 2)]))

    @cached_property
    def values(self) -> list[Tensors]:
        """The first are those of the failing case."""
        inputs = [self._model.arrays(self._model.inputs()[index]) for index in self._cases]
        return reference_values(self.graph, inputs, self.bench.scratch)

    @cached_property
    def cutter(self) -> Cutter:
        return Cutter(self.graph, self.values)

    def task(self, nodes: Collection[str], marks: Iterable[str] = (), cutter: Cutter | None = None) -> Task:
        """Raises UsageError where these nodes make no model that can be fed."""
        cut, folder = (cutter or self.cutter).cut(nodes, marks), self.bench.scratch()
        files = [save_npz(folder / f"case-{index}.npz", feed) for index, feed in enumerate(cut.feeds) if feed]
        own, same_inputs = self._model.spec, cut.feeds[0].keys() == self.graph.inputs.keys() and not cutter
        spec = ModelSpec(
            path=save_cut(cut.model, self.graph.path, folder / "model.onnx"),
            profile=self._profile(cut),
            inputs=tuple(files),
            calibration=own.calibration if same_inputs else None,
            calibration_cache=own.calibration_cache,
            tolerances=own.tolerances | self._stricter(),
            reference=own.reference,
        )
        return on_piece(self.bench.task, self.bench.prepare(spec))

    def _profile(self, cut: Cut) -> dict[str, Range]:
        timed = min(self._cases.index(self._model.plan.timed), len(cut.feeds) - 1)
        profile: dict[str, Range] = {}
        for name in cut.feeds[0]:
            shapes = [feed[name].shape for feed in cut.feeds]
            if len(set(shapes)) > 1:
                axes = list(zip(*shapes, strict=True))
                profile[name] = Range(min=tuple(map(min, axes)), opt=shapes[timed], max=tuple(map(max, axes)))
        return profile

    def _stricter(self) -> dict[str, Tolerance]:
        """A metric or a tolerance says nothing about inner tensors. Those are wrong from half the output's error."""
        spec, checks = self._model.spec, self.failure.checks
        wrong = [check for check in checks if not check.passed]
        if self.failure.status != "mismatch" or not all(matches(check.output, spec.tolerances) for check in wrong):
            return {}
        error = max((check.relative_l2 or 0 for check in wrong or checks), default=0)
        return {"*": Tolerance(relative_l2=error / 2)} if error and "*" not in spec.tolerances else {}


def corner(plan: Plan, level: int) -> int:
    """The case at the profile's min (0) or max (2)."""
    wanted = {name: bounds[level] for name, bounds in (plan.shapes | plan.values).items()}
    return next(at for at, case in enumerate(plan.cases) if wanted.items() <= (case.shapes | case.values).items())


def on_piece(task: Task, piece: PreparedModel) -> Task:
    """A piece with no Q/DQ nodes of a model with some stays in floating point: INT8 would calibrate it."""
    precision = task.precision
    if task.model.quantized and not piece.quantized and precision.startswith(task.model.quantized):
        precision = "fp16" if precision == "int8+fp16" else piece.precision
    return replace(task, model=piece, precision=precision, options=pinned_within(task.options, piece))


def pinned_within(options: Options, piece: PreparedModel) -> Options:
    """Without the layer precisions for nodes that were cut away, which would skip the cell."""
    pins = (options.layer_precisions or {}).items()
    kept = {pattern: to for pattern, to in pins if any(matches(node.name, [pattern]) for node in piece.facts.nodes)}
    return options.model_copy(update={"layer_precisions": kept or None})


def failing_case(cell: Cell, labels: list[str]) -> int:
    """The first that is wrong or crashes; where only a metric fails, the worst."""

    def badness(check: Check) -> float:
        return (check.relative_l2 or 0) if check.passed else float("inf")

    if cell.checks:
        return labels.index(max(cell.checks, key=badness).case)
    return next((index for index, label in enumerate(labels) if cell.message.endswith(f"(at {label})")), 0)
