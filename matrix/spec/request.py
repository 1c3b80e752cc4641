"""What a user asks for: models or a sweep file, an inventory, and flags, resolved into one sweep."""

import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from matrix.errors import UsageError
from matrix.results.records import CellKey
from matrix.spec.inventory import TargetSpec
from matrix.spec.load import read_toml, validate
from matrix.spec.options import Options, merge
from matrix.spec.patterns import model_files, pick
from matrix.spec.shapes import Shape, parse_shapes
from matrix.spec.sweep import DEFAULT_VARIANT, ModelSpec, Range, Sweep
from matrix.spec.targets import choose_targets

MAX_CELLS = 100_000

type Paths = Sequence[Path]
type Texts = Sequence[str]


@dataclass(frozen=True)
class Request:
    """`trtmatrix run`'s arguments, by the names of their flags. They win over a sweep file."""

    paths: Paths = ()
    hosts: Path | None = None
    on: Texts = ()
    model: Texts = ()
    precision: Texts = ()
    variant: Texts = ()
    shapes: Texts = ()
    min_shapes: str | None = None
    opt_shapes: str | None = None
    max_shapes: str | None = None
    inputs: Paths = ()
    calibration: Path | None = None
    calibration_cache: Path | None = None
    reference: str | None = None
    option: Texts = ()
    seed: int | None = None
    timeout: float | None = None
    no_cache: bool = False
    timing_cache: bool = False

    def command(self) -> str:
        words = ["trtmatrix", "run", *(str(path.absolute()) for path in self.paths)]
        for name in [item.name for item in fields(self)][1:]:
            flag, value = "--" + name.replace("_", "-"), getattr(self, name)
            if isinstance(value, bool):
                words += [flag] * value
                continue
            for item in value if isinstance(value, list | tuple) else [] if value is None else [value]:
                words += [flag, str(item.absolute() if isinstance(item, Path) else item)]
        return shlex.join(words)


@dataclass(frozen=True, kw_only=True)
class Resolved:
    request: Request
    sweep: Sweep
    sources: tuple[Path, ...]  # the sweep file and the inventory
    models: dict[str, ModelSpec]  # a file each
    variants: dict[str, Options]
    targets: dict[str, TargetSpec]  # all that are defined, since a reference or run_on may name any
    on: tuple[str, ...]
    # From flags: each model takes the parts that name its inputs.
    shapes: tuple[dict[str, Shape], ...] = ()
    profile: dict[str, Range] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.size > MAX_CELLS:
            raise UsageError(f"The sweep has {self.size:,} cells, and the limit is {MAX_CELLS:,}. Split it in parts.")

    @property
    def size(self) -> int:
        """The number of cells, before exclusions and run_on."""
        builds = sum(len(spec.precisions or self.sweep.precisions) or 1 for spec in self.models.values())
        return builds * len(self.variants) * len(self.on)

    def command(self, key: CellKey, built_on: str | None) -> str:
        """The command that repeats a cell."""
        request = replace(self.request, on=[built_on or key.target], precision=[key.precision], no_cache=True)
        if self.variants.keys() != {DEFAULT_VARIANT}:
            request = replace(request, variant=[key.variant.removesuffix(f" from {built_on}")])
        path = self.models[key.model].path
        if (
            path in map(Path.absolute, self.request.paths)
            and path.stem == key.model
            and not (self.shapes or self.profile)
        ):
            return replace(request, paths=[path], model=()).command()
        return replace(request, model=[key.model] if len(self.models) > 1 else request.model).command()


def resolve(request: Request, stored: Sweep | None = None) -> Resolved:
    """`stored` is a sweep that was made from a run, and stands in for the request's paths."""
    file = None if stored else _sweep_file(request.paths)
    sweep = _with_flags(_load_sweep(file) if file else stored, request)
    hosts = request.hosts or sweep.hosts
    targets, on = choose_targets(hosts, sweep.targets, request.on or sweep.on)
    models = _name_models(sweep.models, file)
    variants = sweep.variants or {DEFAULT_VARIANT: Options()}
    extra = parse_options(request.option)
    return Resolved(
        request=request,
        sweep=sweep,
        sources=tuple(path.absolute() for path in (file, hosts) if path),
        models={name: models[name] for name in pick(list(models), request.model, "model")},
        variants={name: merge(variants[name], extra) for name in pick(list(variants), request.variant, "variant")},
        targets=targets,
        on=on,
        shapes=tuple(_shapes(text, "--shapes") for text in request.shapes),
        profile=_profile(request),
    )


def _sweep_file(paths: Paths) -> Path | None:
    files = [path for path in paths if path.suffix.lower() == ".toml"]
    if not paths or (files and len(paths) > 1):
        raise UsageError("Give ONNX models, or one sweep file. An inventory goes after --hosts.")
    return files[0] if files else None


def _load_sweep(file: Path) -> Sweep:
    table = read_toml(file)
    if table.keys() == {"targets"}:
        raise UsageError(f"{file} is an inventory, with no [[models]]. Give models, and this file after --hosts.")
    return validate(Sweep, table, str(file), file.absolute().parent)


def _with_flags(sweep: Sweep | None, request: Request) -> Sweep:
    precisions = [part.strip().lower() for text in request.precision for part in text.split(",")]
    of_model = {name: getattr(request, name) for name in ("inputs", "calibration", "calibration_cache", "reference")}
    of_model = {name: value for name, value in (of_model | {"precisions": precisions}).items() if value}
    of_sweep: dict[str, Any] = {"seed": request.seed, "timeout": request.timeout}
    of_sweep |= {"cache": False if request.no_cache else None, "timing_cache": request.timing_cache or None}
    of_sweep = {name: value for name, value in of_sweep.items() if value is not None}
    validate(Sweep, {"models": [{"path": "."}], "precisions": precisions}, "--precision")
    flags = validate(Sweep, of_sweep | {"models": [of_model | {"path": p} for p in request.paths]}, "The command line")
    if not sweep:
        return flags
    changes = {name: getattr(flags.models[0], name) for name in of_model}
    models = tuple(model.model_copy(update=changes) for model in sweep.models)
    return sweep.model_copy(update={name: getattr(flags, name) for name in of_sweep} | {"models": models})


def _name_models(specs: Sequence[ModelSpec], file: Path | None) -> dict[str, ModelSpec]:
    """By the file's stem, with parent folders added where stems collide."""
    found: dict[str, ModelSpec] = {}
    for spec in specs:
        for path in model_files(spec.path):
            single = spec.model_copy(update={"path": path})
            found[repr(single)] = single  # a file that is named twice in the same way counts once
    models = list(found.values())
    depths = [1] * len(models)
    while True:
        places = defaultdict(list)
        for index, (model, depth) in enumerate(zip(models, depths, strict=True)):
            places[model.name or "/".join(model.path.with_suffix("").parts[1:][-depth:])].append(index)
        clashes = {name: indices for name, indices in places.items() if len(indices) > 1}
        if not clashes:
            return dict(zip(places, models, strict=True))
        for name, indices in clashes.items():
            deeper = [i for i in indices if not models[i].name and depths[i] < len(models[i].path.parts) - 1]
            if not deeper:
                raise UsageError(f"{file or models[indices[0]].path}: two models are named {name}. Give each a `name`.")
            for index in deeper:
                depths[index] += 1


def parse_options(texts: Texts) -> Options:
    """From `--option KEY=VALUE`, where the value is TOML or plain text."""
    layers = []
    for text in texts:
        if not (parts := re.fullmatch(r"\s*([\w-]+)\s*=(.+)", text)):
            raise UsageError(f"--option {text}: write it as KEY=VALUE, like workspace=2G.")
        try:
            value = tomllib.loads(f"value = {parts[2]}")["value"]
        except tomllib.TOMLDecodeError:
            value = parts[2].strip()
        layers.append(validate(Options, {parts[1].replace("-", "_"): value}, "--option"))
    return merge(*layers)


def _shapes(text: str, flag: str) -> dict[str, Shape]:
    try:
        return parse_shapes(text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}.") from None


def _profile(request: Request) -> dict[str, Range]:
    texts = {"min": request.min_shapes, "opt": request.opt_shapes, "max": request.max_shapes}
    levels = {level: _shapes(text, f"--{level}-shapes") if text else {} for level, text in texts.items()}
    profile = {}
    for name in (name for shapes in levels.values() for name in shapes):
        low, usual, high = (shapes.get(name) for shapes in levels.values())
        if usual is None and (low is None or high is None):
            raise UsageError(f"The profile of {name} is incomplete. Give it in --min-shapes and --max-shapes too.")
        usual = usual or high or ()
        profile[name] = Range(min=low or usual, opt=usual, max=high or usual)
    return profile
