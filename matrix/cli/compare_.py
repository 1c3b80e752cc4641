"""trtmatrix compare: the accuracy verdict alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matrix.cli.common import Json, print_json
from matrix.errors import UsageError

if TYPE_CHECKING:
    from matrix.analysis.accuracy import Observed, Verdict


def command(
    reference: Annotated[Path, typer.Argument(help="The right outputs: .npz, .npy or Polygraphy .json.")],
    got: Annotated[Path, typer.Argument(help="The outputs to judge.")],
    precision: Annotated[
        str, typer.Option(help="The arithmetic to allow for: fp32, tf32, fp16, bf16, int8, int8+fp16 or fp8.")
    ] = "fp32",
    atol: Annotated[float | None, typer.Option(min=0, help="Instead: each value within atol + rtol * |ref|.")] = None,
    rtol: Annotated[float | None, typer.Option(min=0, help="See --atol.")] = None,
    relative_l2: Annotated[float | None, typer.Option(min=0, help="Instead: this limit on each batch row.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(help="An output to leave out; * and ? are wildcards.")] = None,
    json: Json = False,
) -> None:
    """Judge outputs from anywhere against a reference."""
    from matrix.analysis.accuracy import judge
    from matrix.analysis.accuracy.limits import LIMITS

    precision = precision.lower()
    if precision not in LIMITS:
        raise UsageError(f"{precision!r} is not a precision: use one of {', '.join(LIMITS)}")
    tolerances = {}
    given = {"atol": atol, "rtol": rtol, "relative_l2": relative_l2}
    if ignore or any(value is not None for value in given.values()):
        from matrix.spec.sweep import Tolerance

        if not all(value is None or value < float("inf") for value in given.values()):
            raise UsageError("--atol, --rtol and --relative-l2 take finite numbers")
        tolerances = {"*": Tolerance.model_validate(given)}
        tolerances |= dict.fromkeys(ignore or (), Tolerance.model_validate({"ignore": True}))
    verdict = judge(_cases(reference, got), precision=precision, quantized=False, tolerances=tolerances, metric=None)
    if not verdict.compared:
        raise UsageError(f"{reference}: {verdict.message}. Give a reference with values to compare.")
    if json:
        print_json(verdict)
    else:
        _show(verdict)
    raise typer.Exit(0 if verdict.passed else 1)


def _cases(reference: Path, got: Path) -> "list[Observed]":
    from matrix.analysis.accuracy import Observed
    from matrix.model.reference import Expected
    from matrix.model.tensors import load_tensors

    expected, actual = load_tensors(reference), load_tensors(got)
    if len(expected) != len(actual):
        raise UsageError(f"{reference} holds {len(expected)} runs and {got} {len(actual)}: save the same runs in both")
    cases = []
    for number, (want, have) in enumerate(zip(expected, actual, strict=True), 1):
        if "" in want or "" in have:  # a .npy file does not name its array
            if len(want) != len(have):
                raise UsageError(f"{reference} and {got}: a .npy file holds one output, so save both as .npz")
            name = next(iter(want)) or next(iter(have)) or "output"
            want, have = ({name: next(iter(side.values()))} for side in (want, have))
        cases.append(Observed(label=f"run {number}", outputs=have, expected=Expected(outputs=want)))
    return cases


def _show(verdict: "Verdict") -> None:
    from matrix.report.wording import printable

    lines = [f"{'pass' if verdict.passed else 'mismatch'}: {verdict.message}"]
    several = len({check.case for check in verdict.checks}) > 1
    for check in verdict.checks if len(verdict.checks) > 1 else ():
        detail = check.message or f"{check.measure} {check.error or 0:.3g} (limit {check.limit:.3g})"
        lines.append(f"  {'right' if check.passed else 'wrong'}  {check.output}{f', {check.case}' * several}: {detail}")
    lines += [f"note: {notice.message}" for notice in verdict.notices]
    print(*map(printable, lines), sep="\n")
