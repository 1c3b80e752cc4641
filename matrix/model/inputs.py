"""The arrays that a model is fed: to check it, and to calibrate it."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from matrix.errors import UsageError
from matrix.model.cases import Case, Plan
from matrix.model.dims import batch_axis
from matrix.model.facts import ModelFacts
from matrix.model.generate import generate
from matrix.model.samples import data_files, load_sample, load_samples
from matrix.model.tensors import Tensors
from matrix.spec.shapes import Shape, format_shape
from matrix.spec.sweep import ModelSpec

GENERATED_BATCHES = 8


def make_inputs(facts: ModelFacts, spec: ModelSpec, case: Case, seed: int) -> Tensors:
    """C-contiguous arrays, in the order of the model's inputs. bfloat16 comes as float32, already rounded."""
    if case.file:
        tensors = load_sample(facts, spec.path, case.file, case.index)
    elif case.rows_from:
        axes = {info.name: axis for info in facts.inputs if (axis := batch_axis(info)) is not None}
        samples = (load_sample(facts, spec.path, file, index) for file, index in case.rows_from)
        tensors = next(_batches(samples, case.shapes, axes))
    else:
        tensors = _generated(facts, spec, case, str(seed))
    return {name: np.asarray(array, order="C") for name, array in tensors.items()}


def calibration_source(facts: ModelFacts, spec: ModelSpec, plan: Plan) -> Literal["data", "generated"]:
    return "data" if spec.calibration or _fitting_cases(facts, plan) else "generated"


def calibration_batches(facts: ModelFacts, spec: ModelSpec, plan: Plan, seed: int) -> Iterator[Tensors]:
    """Batches at the opt shapes, which are the only ones at which TensorRT calibrates."""
    opt = plan.cases[plan.timed]
    axes = _row_axes(facts, opt)
    if spec.calibration:
        files = data_files([spec.calibration], spec.path)
        samples = chain.from_iterable(_calibration_samples(facts, spec, file, opt) for file in files)
        yield from _batches(samples, opt.shapes, axes)
    elif cases := _fitting_cases(facts, plan):
        yield from _batches((make_inputs(facts, spec, case, seed) for case in cases), opt.shapes, axes)
    else:
        for index in range(GENERATED_BATCHES):
            yield _generated(facts, spec, opt, f"{seed}/calibration {index}")


def _generated(facts: ModelFacts, spec: ModelSpec, case: Case, key: str) -> Tensors:
    length = _sequence_length(facts, case)
    return {
        info.name: np.array(case.values[info.name], info.dtype).reshape(case.shapes[info.name])
        if info.name in case.values
        else generate(info, case.shapes[info.name], f"{key}/{info.name}", spec.ranges.get(info.name), length)
        for info in facts.inputs
    }


def _sequence_length(facts: ModelFacts, case: Case) -> int:
    """What an input of lengths may not exceed: the other inputs' dynamic axes, or else their second."""
    dynamic = [
        case.shapes[info.name][axis]
        for info in facts.inputs
        for axis, dim in enumerate(info.shape or ())
        if not isinstance(dim, int) and axis != batch_axis(info)
    ]
    return min(dynamic or [shape[1] for shape in case.shapes.values() if len(shape) > 1] or [1])


def _row_axes(facts: ModelFacts, opt: Case) -> dict[str, int]:
    """The axis along which samples are stacked, for the inputs that have one. A fixed batch counts too."""
    if dynamic := {info.name: axis for info in facts.inputs if (axis := batch_axis(info)) is not None}:
        axes = dynamic
    else:
        axes = {name: 0 for name, shape in opt.shapes.items() if shape and name not in opt.values}
    batch = next((opt.shapes[name][axis] for name, axis in axes.items()), 0)
    return {name: axis for name, axis in axes.items() if batch and opt.shapes[name][axis] == batch}


def _misfit(shapes: dict[str, Shape], opt: Case, axes: dict[str, int]) -> str | None:
    """The first input that keeps a sample from being stacked or split to the opt shapes."""
    rows = None
    for name, wanted in opt.shapes.items():
        shape = shapes[name]
        if name in axes and len(shape) == len(wanted):
            rows = rows or shape[axes[name]]
            wanted = (*wanted[: axes[name]], rows or 1, *wanted[axes[name] + 1 :])
        if shape != wanted:
            return name
    return None


def _fitting_cases(facts: ModelFacts, plan: Plan) -> list[Case]:
    opt = plan.cases[plan.timed]
    axes = _row_axes(facts, opt)
    return [c for c in plan.cases if c.file and c.values == opt.values and not _misfit(c.shapes, opt, axes)]


def _calibration_samples(facts: ModelFacts, spec: ModelSpec, file: Path, opt: Case) -> Iterator[Tensors]:
    axes = _row_axes(facts, opt)
    for sample in load_samples(facts, spec.path, file):
        bare = {name: axis for name, axis in axes.items() if sample[name].ndim == len(opt.shapes[name]) - 1}
        batched = sample | {name: np.expand_dims(sample[name], axis) for name, axis in bare.items()}
        if name := _misfit({name: array.shape for name, array in batched.items()}, opt, axes):
            raise UsageError(
                f"{spec.path}: in {file}, {name} is {format_shape(sample[name].shape)}, but calibration runs at the "
                f"opt shape, {format_shape(opt.shapes[name])}. Resize the data, or set opt in the model's profile."
            )
        yield batched


def _batches(samples: Iterable[Tensors], shapes: dict[str, Shape], axes: dict[str, int]) -> Iterator[Tensors]:
    """Regroups rows into full batches. The last is filled up with the first rows, so that none is lost."""
    if not axes:
        yield from samples
        return
    leader, axis = next(iter(axes.items()))
    size = shapes[leader][axis]

    def stack(rows: list[Tensors]) -> Tensors:
        return rows[0] | {name: np.concatenate([row[name] for row in rows], at) for name, at in axes.items()}

    first: list[Tensors] = []
    pending: list[Tensors] = []
    for sample in samples:
        for index in range(sample[leader].shape[axis]):
            row = sample | {name: sample[name].take([index], at) for name, at in axes.items()}
            pending.append(row)
            if len(first) < size:
                first.append(row)
            if len(pending) == size:
                yield stack(pending)
                pending = []
    if pending:
        yield stack(pending + [first[index % len(first)] for index in range(size - len(pending))])
