"""What a worker replies. Both records are validated on arrival."""

import json
from dataclasses import dataclass, field
from typing import Literal

from matrix.errors import TargetError
from matrix.results import codec
from matrix.results.records import Notice, Stage, Telemetry, Timing


@dataclass(frozen=True, kw_only=True)
class Probe:
    status: Literal["ok", "error"]
    message: str = ""
    runtime: str | None = None
    version: str | None = None
    device: str | None = None
    compute_capability: str | None = None
    jetson: bool = False
    environment: dict[str, str] = field(default_factory=dict)
    strongly_typed: bool = False  # takes precisions from the graph alone
    runs: bool = False  # can run what it builds


@dataclass(frozen=True, kw_only=True)
class Measurement:
    status: Literal["ok", "failed", "crashed", "timeout", "skipped", "error"]
    stage: Stage | None = None
    case: int | None = None  # the case that was running when it ended
    message: str = ""
    flaky: bool = False
    notices: tuple[Notice, ...] = ()
    outputs: tuple[dict[str, str], ...] = ()  # for each case, file names by output
    repeats: tuple[dict[str, str], ...] = ()  # the outputs that changed in a second run
    latency_ms: float | None = None
    timing: Timing | None = None
    telemetry: Telemetry | None = None
    build_s: float | None = None
    engine_bytes: int | None = None
    memory_bytes: int | None = None
    workspace_bytes: int | None = None
    replayed_tactics: bool = False
    measured_at: str | None = None  # set by the controller: a board's clock may be wrong


@dataclass(frozen=True, kw_only=True)
class CacheUse:
    folder: str
    usage: dict[str, int]
    limit: int


def checked[T](kind: type[T], reply: object) -> T:
    try:
        return codec.load(kind, json.dumps(reply, allow_nan=False).encode())
    except ValueError as error:
        raise TargetError(f"The target's reply was refused: {' '.join(str(error).split())[:300]}") from None
