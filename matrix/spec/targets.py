"""Which targets a command is about: an inventory's, and those that --on spells out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matrix.errors import UsageError
from matrix.spec.inventory import Inventory, TargetSpec
from matrix.spec.load import load, validate
from matrix.spec.patterns import pick
from matrix.spec.secrets import hide_credentials

_FORMS = "--on takes a name from --hosts, local, onnxruntime, ssh://HOST, docker://IMAGE or pip:REQUIREMENT."


def choose_targets(
    hosts: Path | None, own: Mapping[str, TargetSpec], on: Sequence[str]
) -> tuple[dict[str, TargetSpec], tuple[str, ...]]:
    """All targets by name, and the names of those to use: by default the defined ones, or else this machine."""
    targets = (load(Inventory, hosts).targets if hosts else {}) | dict(own)
    defined = list(targets)
    chosen = []
    for text in on or defined or ["local"]:
        if text not in defined and (spec := spelled_out(text)):
            chosen.append(hide_credentials(text))
            targets[chosen[-1]] = spec
            continue
        try:
            chosen += pick(defined, [text], "target")
        except UsageError as error:
            raise UsageError(f"{error if defined else f'There is no target named {text}.'} {_FORMS}") from None
    return targets, tuple(dict.fromkeys(chosen))


def spelled_out(text: str) -> TargetSpec | None:
    scheme, _, rest = text.partition(":")
    control = {"runtime": "onnxruntime"}
    table = {
        "local": None if rest else {},
        "onnxruntime": None if rest else control,
        "ssh": {"ssh": text} if rest.startswith("//") else None,
        "docker": {"image": rest[2:]} if rest.startswith("//") else None,
        "pip": {"packages": [rest], **(control if rest.startswith("onnxruntime") else {})} if rest else None,
    }.get(scheme)
    return None if table is None else validate(TargetSpec, dict(table), f"--on {hide_credentials(text)}")
