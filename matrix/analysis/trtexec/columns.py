"""Imported engines as a matrix: a column for each device and release, and a row for each model and build."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import NamedTuple

from matrix.analysis.layers import precisions_used, read_layers
from matrix.analysis.trtexec import command
from matrix.analysis.trtexec.log import TrtexecRun
from matrix.analysis.trtexec.pairing import Engine
from matrix.results.records import Cell, CellKey, Layer, Notice, Target

_JETSON = re.compile(r"\b(?:Orin|Xavier|Tegra|Thor)\b")
_FILE_FLAG = re.compile(r"onnx|deploy|uff|model|export\w+|saveEngine|loadEngine")


class Names(NamedTuple):
    """What the user calls things, where the files should not decide."""

    model: str | None = None
    precision: str | None = None
    target: str | None = None


class Imported(NamedTuple):
    engine: Engine
    cell: Cell
    layers: list[Layer]


def arrange(engines: Sequence[Engine], given: Names) -> tuple[list[Target], list[Imported]]:
    layers = [_layers(engine) for engine in engines]
    targets: dict[str, Target] = {}
    placed: dict[CellKey, Imported] = {}
    for engine, own, model in zip(engines, layers, _models(engines, layers), strict=True):
        run, used = engine.run, precisions_used(own)
        precision = given.precision or (run and run.precision) or _lowest(used)
        variant = command.variant(run.flags if run else {})
        for name in _column_names(engine, given.target):
            target = _target(name, run)
            key = CellKey(given.model or model, precision, variant, name)
            repeat = key in placed and (given.target or placed[key].engine.path == engine.path)
            if targets.get(name, target) == target and (repeat or key not in placed):
                break
        repeats = (key._replace(variant=f"{variant} #{number}") for number in count(2))
        while key in placed:
            key = next(repeats)
        targets[name] = target
        placed[key] = Imported(
            engine, replace(_cell(key, engine), layer_count=len(own) or None, precisions_used=used), own
        )
    return list(targets.values()), list(placed.values())


def _layers(engine: Engine) -> list[Layer]:
    run = engine.run
    times = engine.times or (run.layer_times if run else None)
    return read_layers(inspector=engine.layers, log=run.layer_log if run else None, times=times)


def _lowest(used: dict[str, int]) -> str:
    """Where no command states the precision, the layers do."""
    return next((name for name in (*command.PRECISIONS, "fp32") if name in used), "unknown")


def _models(engines: Sequence[Engine], layers: Sequence[list[Layer]]) -> list[str]:
    """A layer file does not name its model. Engines with mostly the same nodes get one name, so that they compare."""
    stated = [engine.run.model.rsplit(".", 1)[0] if engine.run and engine.run.model else None for engine in engines]
    nodes = [{node for layer in own for node in layer.nodes} for own in layers]
    families: list[list[int]] = []
    for index in sorted(range(len(engines)), key=lambda index: not stated[index]):
        kin = (f for f in families if 2 * len(nodes[index] & nodes[f[0]]) > len(nodes[index] | nodes[f[0]]))
        if not stated[index] and (family := next(kin, None)):
            family.append(index)
        else:
            families.append([index])
    names: dict[int, str] = {}
    for family in families:
        labels = [engines[index].label for index in family]
        words = zip(*(re.findall(r"[\W_]*[^\W_]+", label) for label in labels), strict=False)
        shared = "".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words))
        names |= dict.fromkeys(family, stated[family[0]] or shared or labels[0])
    return [names[index] for index in range(len(engines))]


def _column_names(engine: Engine, given: str | None) -> Iterator[str]:
    """Such as "orin-10.3.0", and then with the file's name, for another machine of that kind or a repeat."""
    run = engine.run
    name = given or engine.label
    if run and (run.device or run.version) and not given:
        device = re.sub(r"^(?:NVIDIA |GeForce |Tesla )+| Generation$", "", run.device or "trtexec")
        name = "-".join(filter(None, (*re.findall(r"\w+", device.lower()), run.version)))
    yield name
    if name != engine.label:
        name = f"{name}-{engine.label}"
        yield name
    yield from (f"{name}-{number}" for number in count(2))


def _target(name: str, run: TrtexecRun | None) -> Target:
    if not run:
        return Target(name=name, runtime="trtexec")
    return Target(
        name=name,
        runtime="tensorrt-rtx" if run.rtx else "trtexec",
        version=run.version,
        device=run.device,
        compute_capability=run.compute_capability,
        jetson=bool(_JETSON.search(run.device or "")),
        environment=run.hardware,
    )


def _cell(key: CellKey, engine: Engine) -> Cell:
    cell = Cell(**key._asdict(), status="built", message=f"Imported from {engine.label}; accuracy was not checked.")
    if not (run := engine.run):
        return cell
    why, notices = run.explanation, run.explanation.notices
    if cache := engine.calibration:
        message = f"The calibration cache is {cache.header}, with scales for {cache.tensors} tensors."
        notices += (Notice(kind="calibration-cache", message=message),)
    return replace(
        cell,
        status=run.status,
        stage=run.stage,
        cause=None if run.status == "error" else why.cause,
        nodes=why.nodes,
        message=why.message or cell.message,
        evidence=why.evidence,
        next_step=why.next_step,
        notices=notices,
        latency_ms=run.latency_ms,
        timing=run.timing,
        calibration="cache" if "calib" in run.flags else None,
        options={name: value or True for name, value in run.flags.items() if not _FILE_FLAG.fullmatch(name)},
        build_s=run.build_s,
        engine_bytes=run.engine_bytes,
        memory_bytes=run.memory_bytes,
        command=run.command,
    )
