"""Finds what a measurement is to be compared with: ONNX Runtime's answers, or a named target's."""

from collections.abc import Callable
from functools import partial

from matrix.dispatch.fleet import Fleet
from matrix.dispatch.jobs import Job, NotPossible
from matrix.dispatch.judging import Reference, rounds_like_tf32
from matrix.dispatch.measured import Measured
from matrix.dispatch.plan import Task
from matrix.dispatch.prepared import reference_name
from matrix.errors import TargetError
from matrix.spec.options import Options, merge
from matrix.spec.sweep import DEFAULT_VARIANT


def reference_for(measured: Measured, job: Job, fleet: Fleet, measure: Callable[[Task], Measured]) -> Reference | str:
    """Text where there is none, which says why."""
    model = measured.task.model
    if measured.facts.status != "ok" or not measured.facts.outputs:
        reason = measured.facts.message or "the target gave no outputs"
        return reason if fleet[measured.task.target].probe.runs else "the target has no GPU"
    from matrix.model.reference import Expected, NoReference, read_reference

    if not (name := model.spec.reference):
        try:
            read_case = partial(read_reference, model.reference(job.quantized_graph))
            return Reference(reference_name(), read_case, quantized=bool(job.quantized_graph))
        except NoReference as reason:
            return f"{reason}. Name a target as the model's `reference`."
    own = measured.task
    # The model needs a variant's plugins wherever it runs, but not those that were built for another target.
    shared = [path for path in own.options.plugins or () if path not in (fleet[own.target].spec.plugins or ())]
    options = merge(fleet[name].spec, model.spec, Options(plugins=tuple(shared) or None))
    task = Task(model=model, precision=model.precision, variant=DEFAULT_VARIANT, target=name, options=options)
    if (name, task.precision, options.given()) == (own.target, own.precision, own.options.given()):
        return "this cell is the reference"
    try:
        answers = measure(task)
    except NotPossible as reason:
        return f"the reference, {name}, was skipped: {reason}"
    except TargetError as error:
        raise TargetError(f"The reference, {name}, did not answer: {error}") from None
    if answers.facts.status == "error":
        raise TargetError(f"The reference, {name}, did not answer: {answers.facts.message}")
    if answers.facts.status != "ok" or not answers.facts.outputs:
        return f"the reference, {name}, gave no outputs. {answers.facts.message}".strip()

    def read(index: int) -> Expected:
        return Expected(answers.tensors(answers.facts.outputs[index]), precision=model.facts.compute)

    return Reference(name, read, rounds_like_tf32(fleet[name].probe))
