"""The text of a bug report, under the headings of TensorRT's issue template."""

import re
from collections.abc import Sequence

from matrix.dispatch.prepared import PreparedModel
from matrix.investigate import commands
from matrix.investigate.privacy import Scrubber
from matrix.investigate.templates import render
from matrix.report import wording
from matrix.results.records import Cell, Target

_VERBS = {
    "mismatch": "gives wrong outputs",
    "failed": "fails to {}",
    "crashed": "crashes at {}",
    "timeout": "hangs at {}",
}
_PRIVATE_FACTS = ("interpreter", "trtexec")  # paths on the target


def issue_text(
    cell: Cell,
    model: PreparedModel,
    targets: Sequence[Target],
    recipe: commands.Recipe,
    weights: str,
    scrub: Scrubber,
) -> str:
    """`targets` are the one that builds and, if that is another, the one that runs."""
    return render(
        "issue.md.jinja",
        release=wording.release(targets[-1]),
        device=scrub(wording.device(targets[-1])),
        verb=_VERBS[cell.status].format(cell.stage or "build"),
        cell=cell,
        evidence=_fenced(scrub("\n".join(dict.fromkeys([cell.message, *cell.evidence])))),
        size=wording.plural(len(model.facts.nodes), "node"),
        ops=_code(wording.some((node.op for node in model.facts.nodes), 12)),
        opset=model.facts.opset,
        options=[_code(f"{name}={value}") for name, value in recipe.options.items()],
        environments=[_environment(target, scrub) for target in targets],
        recipe=recipe,
        weights=weights,
        trtexec=_fenced(commands.trtexec(recipe), "sh"),
        polygraphy=_fenced(commands.polygraphy(recipe), "sh"),
    )


def _environment(target: Target, scrub: Scrubber) -> list[tuple[str, str]]:
    facts = {
        "Version": wording.release(target),
        "GPU": scrub(wording.device(target)) or "none: the failure needs no GPU",
        "Compute capability": target.compute_capability,
    }
    for name, text in target.environment.items():
        if name not in _PRIVATE_FACTS:
            facts[wording.fact_name(name)] = scrub.image(text) if name.startswith("image") else scrub(text)
    return [(name, _code(text)) for name, text in facts.items() if text]


def _code(text: str) -> str:
    return "`" + wording.one_line(text).replace("`", "'") + "`"


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`*", text))))
    return f"{fence}{language}\n{wording.printable(text)}\n{fence}"
