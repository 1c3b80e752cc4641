"""Finds the shape at which a model starts to fail."""

from dataclasses import dataclass, replace
from functools import partial

from matrix.errors import UsageError
from matrix.investigate.bench import Bench, NoAnswer
from matrix.investigate.pieces import corner, failing_case
from matrix.investigate.sameness import Step, verdict
from matrix.investigate.search import boundary
from matrix.model.cases import Case
from matrix.model.dims import Dimensions, Sizes
from matrix.results.records import FAILURES, Cell, Status
from matrix.spec.shapes import Shape, format_shapes
from matrix.spec.sweep import Range

_PATIENCE = 6  # sizes in a row that give no answer, as where a model takes only multiples of 32


@dataclass(frozen=True, kw_only=True)
class ShapeBisection:
    by: str = "shape"
    message: str
    last_good: str | None = None  # as --shapes takes them
    first_bad: str | None = None
    dimension: str | None = None  # the one in which they differ
    steps: tuple[Step, ...] = ()
    exit_status: int


def bisect_shapes(bench: Bench) -> ShapeBisection:
    model = bench.task.model
    if all(low == high for low, _, high in model.plan.shapes.values()):
        raise UsageError(
            f"{model.spec.path} has only one shape here. Export it with a dynamic axis, and give its range with "
            "--min-shapes and --max-shapes."
        )
    cell = bench.baseline().cell
    if cell.status not in FAILURES:
        return ShapeBisection(message=bench.no_failure(cell), exit_status=0)
    return _Search(bench, cell).run()


class _Search:
    """Wrong answers are followed within the cell's own profile. Any other failure ends the whole cell, whichever
    shape it comes from, so there the profile's max is moved."""

    def __init__(self, bench: Bench, failure: Cell) -> None:
        self._bench, self._failure, self._model = bench, failure, bench.task.model
        self._plan = plan = self._model.plan
        self._dims = Dimensions(self._model.facts, {name: len(shape) for name, shape in plan.cases[0].shapes.items()})
        self._mismatch = failure.status == "mismatch"
        self._steps: dict[str, Step] = {}

    def run(self) -> ShapeBisection:
        good, bad = map(self._sizes, self._ends())
        if not self._mismatch and (low := self._is_bad(good)) is not False:
            if low is None or not self._is_bad(good, fresh=True):
                raise NoAnswer(f"The smallest shape gave no answer: {self._steps[self._label(good)].message}")
            return self._result(f"It fails at the smallest shape too, {self._label(good)}.", None, good, None)
        # Each dimension in turn goes as near to the good shape as it can while the fault stays.
        edges = {}
        for name in [name for name in bad if bad[name] != good[name]]:
            if self._is_bad(bad | {name: good[name]}):
                bad[name] = good[name]
            else:
                edges[name], bad[name] = boundary(good[name], bad[name], partial(self._along, bad, name), _PATIENCE)
        if not edges:
            raise NoAnswer(f"{self._label(bad)} is both right and wrong, so the fault does not follow the shape.")
        name = list(edges)[-1]
        good = bad | {name: edges[name]}
        if self._is_bad(good, fresh=True) is not False or not self._is_bad(bad, fresh=True):
            raise NoAnswer(f"The step from {self._label(good)} to {self._label(bad)} did not hold in a fresh runner.")
        sizes = " and ".join(f"{name} = {bad[name]}" for name in edges)
        where = "" if self._mismatch else " as the profile's max"
        message = f"It starts to fail at {sizes}: {self._label(good)} works{where}, and {self._label(bad)} does not."
        return self._result(message, good, bad, name)

    def _ends(self) -> tuple[Case, Case]:
        """A case that works, or may, and one that fails."""
        cases = self._plan.cases
        if not self._mismatch:
            return cases[corner(self._plan, 0)], cases[corner(self._plan, 2)]
        bad = cases[failing_case(self._failure, [case.label for case in cases])]
        wrong = {check.case for check in self._failure.checks if not check.passed}
        right = [case for case in cases if case.label in {check.case for check in self._failure.checks} - wrong]
        if not wrong or any(case.shapes == bad.shapes for case in right):
            raise NoAnswer(
                "The mismatch follows the inputs' values, not their shape. `trtmatrix locate` finds its node."
            )
        if not right:
            raise NoAnswer("It is wrong at every shape that was checked. `trtmatrix locate` finds the node.")
        return right[0], bad

    def _sizes(self, case: Case) -> Sizes:
        return {name: size for name, size in self._dims.bind(case.shapes).items() if self._dims.is_free(name)}

    def _shapes(self, sizes: Sizes) -> dict[str, Shape]:
        shapes = self._dims.shapes(sizes, self._dims.guesses(1))
        return {name: shapes[name] for name in self._plan.shapes}

    def _label(self, sizes: Sizes) -> str:
        return format_shapes(self._shapes(sizes))

    def _along(self, sizes: Sizes, name: str, size: int) -> bool | None:
        return self._is_bad(sizes | {name: size})

    def _is_bad(self, sizes: Sizes, *, fresh: bool = False) -> bool | None:
        shapes, label = self._shapes(sizes), self._label(sizes)
        bounds = self._plan.shapes | self._plan.values
        if not self._mismatch:
            bounds |= {n: (bounds[n][0], tuple(map(min, bounds[n][1], top)), top) for n, top in shapes.items()}
        profile = {name: Range(min=low, opt=usual, max=high) for name, (low, usual, high) in bounds.items()}
        changes = {"shapes": (shapes,)} if self._mismatch else {"shapes": (), "inputs": ()}
        model = self._bench.prepare(self._model.spec.model_copy(update=changes | {"profile": profile}))
        cell = self._bench.run(replace(self._bench.task, model=model), label, fresh=fresh).cell
        if self._mismatch and cell.checks:
            labels = {case.label for case in model.plan.cases if shapes.items() <= case.shapes.items()}
            checks = [check for check in cell.checks if check.case in labels]
            wrong = next((check for check in checks if not check.passed), None)
            status: Status = "mismatch" if wrong else "pass" if checks else "built"
            cell = replace(cell, status=status, message=f"{wrong.output}: {wrong.message}" if wrong else "")
        self._steps[label] = Step.of(label, cell, bad := verdict(cell, self._failure))
        return bad

    def _result(self, message: str, good: Sizes | None, bad: Sizes, dimension: str | None) -> ShapeBisection:
        return ShapeBisection(
            message=message,
            last_good=self._label(good) if good else None,
            first_bad=self._label(bad),
            dimension=dimension,
            steps=tuple(self._steps.values()),
            exit_status=1,
        )
