"""Expands a sweep into cells. Whatever is wrong with the user's input is found here, before anything runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from matrix.dispatch.cache import Cache
from matrix.dispatch.prepared import PreparedModel, read_facts
from matrix.errors import UsageError
from matrix.model.facts import ModelFacts
from matrix.results.records import Cell, CellKey, Status
from matrix.spec.fields import Precision
from matrix.spec.load import suggest
from matrix.spec.options import Options, merge
from matrix.spec.patterns import matches
from matrix.spec.request import Resolved
from matrix.spec.sweep import ModelSpec, Selector


@dataclass(frozen=True, kw_only=True)
class Task:
    """A cell to be."""

    model: PreparedModel
    precision: Precision
    variant: str
    target: str
    options: Options  # the target's, the model's and the variant's together
    built_by: "Task | None" = None  # the task whose engine it loads
    fresh: bool = False  # run it anew, in a runner that has served no other cell

    @property
    def key(self) -> CellKey:
        return CellKey(self.model.name, self.precision, self.variant, self.target)

    def cell(self, status: Status, message: str) -> Cell:
        """With no measurement."""
        built_on, options = self.built_by.target if self.built_by else None, self.options.given()
        return Cell(**self.key._asdict(), status=status, message=message, options=options, built_on=built_on)


def expand(resolved: Resolved, cache: Cache) -> list[Task]:
    tasks = [
        task
        for model in prepare_models(resolved, cache)
        for task in _tasks(resolved, model)
        if not any(selects(selector, task.key) for selector in resolved.sweep.exclude)
    ]
    if not tasks:
        raise UsageError(f"{resolved.sources[0]}: `exclude` leaves no cell. Narrow it.")
    for task in tasks:
        _check(task)
    return tasks


def selects(selector: Selector, key: CellKey) -> bool:
    return all(matches(value, getattr(selector, name) or ["*"]) for name, value in key._asdict().items())


def prepare_models(resolved: Resolved, cache: Cache) -> list[PreparedModel]:
    read = {name: read_facts(spec.path, cache) for name, spec in resolved.models.items()}
    known = {info.name for facts, _ in read.values() for info in facts.inputs}
    return [
        PreparedModel(name, _with_shapes(spec, read[name][0], resolved, known), read[name], cache, resolved.sweep.seed)
        for name, spec in resolved.models.items()
    ]


def _with_shapes(spec: ModelSpec, facts: ModelFacts, resolved: Resolved, known: set[str]) -> ModelSpec:
    """A shape for another model's input is left out. One for nobody's stays, and is refused by name."""
    own = {info.name for info in facts.inputs}

    def mine[T](given: Mapping[str, T]) -> dict[str, T]:
        return {name: value for name, value in given.items() if name in own or name not in known}

    shapes = (*spec.shapes, *filter(None, map(mine, resolved.shapes)))
    return spec.model_copy(update={"shapes": shapes, "profile": spec.profile | mine(resolved.profile)})


def _tasks(resolved: Resolved, model: PreparedModel) -> Iterator[Task]:
    def defined(name: str, key: str) -> str:
        if name not in resolved.targets:
            raise UsageError(f"{key} names {name}, which is not a target. {suggest(name, list(resolved.targets))}")
        return name

    if model.spec.reference:
        defined(model.spec.reference, f"{model.name}: reference")
    precisions = dict.fromkeys(model.spec.precisions or resolved.sweep.precisions or [model.precision])
    for precision, variant, target in product(precisions, resolved.variants, resolved.on):
        options = merge(resolved.targets[target], model.spec, resolved.variants[variant])
        yield (task := Task(model=model, precision=precision, variant=variant, target=target, options=options))
        for other in options.run_on or ():
            if defined(other, f"{task.key}: run_on") != target:
                yield replace(task, variant=f"{variant} from {target}", target=other, built_by=task)


def _check(task: Task) -> None:
    spec = task.model.spec
    for path in filter(None, [*(task.options.plugins or ()), spec.calibration_cache]):
        if not path.is_file():
            raise UsageError(f"{path} does not exist. Check the path: in a sweep file it is relative to that file.")
    if task.precision.startswith("int8") and not task.model.quantized:
        if spec.calibration_cache and not spec.calibration_cache.read_bytes().startswith(b"TRT-"):
            raise UsageError(
                f"{spec.calibration_cache} is not a calibration cache, which starts with TRT-. Give the file as "
                "TensorRT wrote it."
            )
        if spec.calibration:
            task.model.calibration()
    if spec.metric:
        from matrix.analysis.accuracy import check_metric

        check_metric(spec.metric)
