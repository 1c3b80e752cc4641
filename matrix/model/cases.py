"""Chooses a model's optimization profile, and the sets of inputs at which its engine is checked."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

from matrix.errors import UsageError
from matrix.model.dims import BadShape, Dimensions, Sizes, batch_axis, no_such_input
from matrix.model.facts import ModelFacts
from matrix.spec.shapes import Shape, format_shape, format_shapes
from matrix.spec.sweep import ModelSpec

type Bounds = tuple[Shape, Shape, Shape]  # min, opt, max

MAX_ELEMENTS = 2**31 - 1  # in all the inputs of one case
MAX_CASES = 10_000
_LEVELS = ("min", "opt", "max")
_TYPES = ("float", "bfloat", "int", "uint", "bool")


@dataclass(frozen=True)
class Case:
    """One set of inputs: a file's, rows out of several files, or else generated."""

    label: str
    shapes: dict[str, Shape]  # of every input
    values: dict[str, Shape] = field(default_factory=dict)  # of the shape tensors
    file: Path | None = None
    index: int = 0  # the iteration in that file
    rows_from: tuple[tuple[Path, int], ...] = ()  # the files and iterations whose rows fill its batch


@dataclass(frozen=True, kw_only=True)
class Plan:
    shapes: dict[str, Bounds]  # of the dynamic inputs
    values: dict[str, Bounds]  # of the shape tensors
    cases: tuple[Case, ...]
    timed: int  # the case at the opt shapes
    notes: tuple[str, ...] = ()


def plan_cases(facts: ModelFacts, spec: ModelSpec) -> Plan:
    with _blame(spec, ""):
        _check_inputs(facts, spec)
        real = _real_cases(facts, spec)
        levels = [_partial(facts, f"the profile's {level}", _level(spec, level)) for level in _LEVELS]
        asked = [_partial(facts, f"the shapes {format_shapes(shapes)}", shapes) for shapes in spec.shapes] + real
        dims = Dimensions(facts, {name: len(shape) for case in asked + levels for name, shape in case.shapes.items()})
    sizes = []
    for case in levels + asked:
        with _blame(spec, f"in {case.file or case.label}, "):
            sizes.append(dims.bind(case.shapes))
    ranges, guessed = _ranges(dims, sizes[:3], sizes[3:])
    with _blame(spec, ""):
        values = _value_bounds(facts, levels, asked)
        corners = [
            Case(label, dims.shapes(ranges[i], dims.guesses(i)), {name: item[i] for name, item in values.items()})
            for i, label in enumerate(_LEVELS)
        ]
        usual = dims.guesses(1) | ranges[1]
        asked = [
            replace(case, shapes=dims.shapes(own, usual), values=corners[1].values | case.values)
            for case, own in zip(asked, sizes[3:], strict=True)
        ]
        _check_bounds(corners, asked)
    generated = [case for case in corners + asked if not case.file]
    cases = _without_repeats(facts, generated, real)
    return Plan(
        shapes={info.name: _bounds(corners, info.name) for info in facts.inputs if info.dynamic},
        values=values,
        cases=tuple(cases),
        timed=next(index for index, case in enumerate(cases) if _key(case) == _key(corners[1])),
        notes=(_guess_note(dims, guessed),) if guessed else (),
    )


@contextmanager
def _blame(spec: ModelSpec, where: str) -> Iterator[None]:
    try:
        yield
    except BadShape as error:
        raise UsageError(f"{spec.path}: {where}{error}") from None


def _check_inputs(facts: ModelFacts, spec: ModelSpec) -> None:
    inputs = {info.name: info for info in facts.inputs}
    for info in facts.inputs:
        if not info.dtype.startswith(_TYPES):
            raise BadShape(f"its input {info.name} is of type {info.dtype}. Export it with tensors of numbers only.")
    for name, (low, high) in spec.ranges.items():
        if name not in inputs:
            raise BadShape(f"in ranges, {no_such_input(name, inputs)}")
        if not float("-inf") < low <= high < float("inf"):
            raise BadShape(f"the range of {name} is {low:g} to {high:g}. Give two finite numbers, the lower first.")
        if (limit := inputs[name].limit) and limit > 1 and not -limit <= low <= high < limit:
            raise BadShape(f"the range of {name} leaves the table that it indexes. Keep it within 0 to {limit - 1}.")


def _level(spec: ModelSpec, level: str) -> dict[str, Shape]:
    return {name: getattr(bounds, level) for name, bounds in spec.profile.items()}


def _partial(facts: ModelFacts, label: str, given: Mapping[str, Shape]) -> Case:
    """What is given for a shape tensor is its values, as in trtexec."""
    counts = {
        info.name: prod(map(int, filter(None, info.shape or ()))) for info in facts.inputs if info.role == "shape"
    }
    values = {name: tuple(given[name]) for name in counts if name in given}
    for name, value in values.items():
        if len(value) != counts[name]:
            raise BadShape(f"in {label}, the shape tensor {name} has {len(value)} values. Give it {counts[name]}.")
    return Case(label, {name: tuple(shape) for name, shape in given.items() if name not in counts}, values)


def _real_cases(facts: ModelFacts, spec: ModelSpec) -> list[Case]:
    if not spec.inputs:
        return []
    from matrix.model.samples import data_files, load_samples

    files = data_files(spec.inputs, spec.path)
    root = os.path.commonpath([file.absolute().parent for file in files])
    cases: list[Case] = []
    for file in files:
        samples = load_samples(facts, spec.path, file)
        if max(len(files), len(cases) + len(samples)) > MAX_CASES:
            raise BadShape(f"it has more than {MAX_CASES:,} sets of inputs, which is the limit. Give fewer.")
        for index, tensors in enumerate(samples):
            label = str(file.absolute().relative_to(root)) + (f"[{index}]" if len(samples) > 1 else "")
            values = {i.name: tuple(map(int, tensors[i.name].flat)) for i in facts.inputs if i.role == "shape"}
            cases.append(Case(label, {name: array.shape for name, array in tensors.items()}, values, file, index))
    return cases


def _ranges(dims: Dimensions, profile: list[Sizes], asked: list[Sizes]) -> tuple[list[Sizes], list[str]]:
    """Sizes at min, opt and max: the profile's, or else the envelope of what was asked. And the names left to guess."""
    # opt is the commonest of the sets that were asked for, so that it needs no case of its own.
    commonest = dict(Counter(tuple(sorted(sizes.items())) for sizes in asked).most_common(1)[0][0]) if asked else {}
    low, usual, high = (dict(sizes) for sizes in profile)
    for name in dims.all:
        seen = [sizes[name] for sizes in asked if name in sizes]
        if seen and name not in usual:
            low[name], usual[name], high[name] = min(seen), commonest.get(name, seen[0]), max(seen)
    return [low, usual, high], [name for name in dims.all if name not in usual and dims.is_free(name)]


def _value_bounds(facts: ModelFacts, profile: list[Case], asked: list[Case]) -> dict[str, Bounds]:
    bounds: dict[str, Bounds] = {}
    for name in (info.name for info in facts.inputs if info.role == "shape"):
        seen = [case.values[name] for case in asked if name in case.values]
        if name in profile[0].values:
            bounds[name] = (profile[0].values[name], profile[1].values[name], profile[2].values[name])
        elif seen:
            columns = list(zip(*seen, strict=True))
            bounds[name] = (tuple(map(min, columns)), Counter(seen).most_common(1)[0][0], tuple(map(max, columns)))
        else:
            raise BadShape(
                f"its input {name} is a shape tensor, whose values TensorRT must know to build. "
                f"Give them in place of a shape, like --shapes {name}:2x8, or in the model's profile."
            )
    return bounds


def _bounds(corners: list[Case], name: str) -> Bounds:
    low, usual, high = (case.values.get(name, case.shapes[name]) for case in corners)
    return low, usual, high


def _check_bounds(corners: list[Case], asked: list[Case]) -> None:
    def within(low: Shape, shape: Shape, high: Shape) -> bool:
        return all(a <= b <= c for a, b, c in zip(low, shape, high, strict=True))

    for name in corners[0].shapes:
        low, usual, high = _bounds(corners, name)
        if not within(low, usual, high):
            raise BadShape(
                f"the profile of {name} is out of order: min {format_shape(low)}, opt {format_shape(usual)}, "
                f"max {format_shape(high)}. Make min <= opt <= max on every axis."
            )
        for case in asked:
            if not within(low, shape := case.values.get(name, case.shapes[name]), high):
                raise BadShape(
                    f"in {case.file or case.label}, {name} is {format_shape(shape)}, outside its profile of "
                    f"{format_shape(low)} to {format_shape(high)}. Widen the profile, or leave this one out."
                )
    if (elements := sum(map(prod, corners[2].shapes.values()))) > MAX_ELEMENTS:
        raise BadShape(
            f"at {format_shapes(corners[2].shapes)} its inputs have {elements:,} elements, and the limit is "
            f"{MAX_ELEMENTS:,}. Use smaller shapes."
        )


def _key(case: Case) -> tuple[object, ...]:
    return sorted(case.shapes.items()), sorted(case.values.items())


def _without_repeats(facts: ModelFacts, generated: list[Case], real: list[Case]) -> list[Case]:
    cases: list[Case] = []
    for case in generated:
        if not any(_key(case) == _key(other) for other in cases + real):
            cases.append(replace(case, label=_label(facts, case), rows_from=_real_rows(facts, case, real)))
    return cases + real


def _label(facts: ModelFacts, case: Case) -> str:
    varying = {info.name: case.shapes[info.name] for info in facts.inputs if info.dynamic} | case.values
    shown = varying or case.shapes
    return format_shapes(shown) or "no inputs"


def _real_rows(facts: ModelFacts, case: Case, real: list[Case]) -> tuple[tuple[Path, int], ...]:
    """The real inputs that differ from a case in their batch alone, as many as fill it."""
    axes = {info.name: axis for info in facts.inputs if (axis := batch_axis(info)) is not None}
    wanted = {case.shapes[name][axis] for name, axis in axes.items()}
    if len(wanted) != 1:
        return ()

    def one_row(item: Case) -> tuple[object, ...]:
        rest = {name: [d for i, d in enumerate(shape) if i != axes.get(name)] for name, shape in item.shapes.items()}
        return rest, item.values

    batch, rows, sources = wanted.pop(), 0, []
    for other in real:
        sizes = {other.shapes[name][axis] for name, axis in axes.items()}
        if other.file and rows < batch and len(sizes) == 1 and one_row(other) == one_row(case):
            sources.append((other.file, other.index))
            rows += sizes.pop()
    # Copies of a single row would hide an engine that mixes rows up.
    return tuple(sources) if rows >= min(batch, 2) else ()


def _guess_note(dims: Dimensions, names: list[str]) -> str:
    guesses = (f"{name} = {'/'.join(map(str, dict.fromkeys(dims.all[name].guess)))}" for name in names)
    return f"Guessed {', '.join(guesses)}. Give --shapes or a profile to check the sizes that you ship."
