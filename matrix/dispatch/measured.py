"""A job's measurement with its files: taking it on a target, and keeping it."""

import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matrix.analysis.causes import Explanation, explain
from matrix.dispatch.cache import Cache, Files
from matrix.dispatch.connection import Listener
from matrix.dispatch.jobs import Job
from matrix.dispatch.plan import Task
from matrix.dispatch.replies import Measurement, checked
from matrix.dispatch.station import Station
from matrix.errors import TargetError, UsageError
from matrix.results import codec
from matrix.results.records import FAILURES
from matrix.results.store import now
from matrix.spec.secrets import Secrets

if TYPE_CHECKING:
    from matrix.model.tensors import Tensors

_RECORD = "MEASUREMENT.json"  # no target can send a file of this name
_MAX_JSON_BYTES = 1 << 30
_ALONE_FROM_BYTES = 1 << 28
_one_large_build: dict[str | None, threading.Lock] = {}  # by host
# The state of the machine can bring these about, and mending it changes no key.
_PASSING_CAUSES = {"out-of-memory", "cuda-error", "library-missing", "driver-mismatch"}


@dataclass(frozen=True)
class Measured:
    task: Task
    facts: Measurement
    files: Files
    cached: bool = False

    @cached_property
    def explanation(self) -> Explanation:
        log = self.path("log.txt")
        return explain(log or "", failed=self.facts.status in FAILURES, graph=self.task.model.facts.nodes)

    @property
    def cacheable(self) -> bool:
        facts = self.facts
        if facts.flaky or (facts.telemetry and facts.telemetry.throttled):
            return False
        return facts.status == "ok" or (facts.status == "failed" and self.explanation.cause not in _PASSING_CAUSES)

    def path(self, name: str) -> Path | None:
        return self.files[name].path if name in self.files else None

    def document(self, name: str) -> object:
        """None where a release writes no JSON, or broken JSON."""
        try:
            blob = self.files[name]
            return json.loads(blob.path.read_bytes(), strict=False) if blob.size < _MAX_JSON_BYTES else None
        except (KeyError, ValueError, RecursionError):
            return None

    def tensors(self, names: dict[str, str]) -> "Tensors":
        try:
            return self.task.model.arrays({name: self.files[file] for name, file in names.items()})
        except (KeyError, UsageError):
            raise TargetError("The target's reply was refused: an output is missing, or is not an array.") from None


def recall(task: Task, key: str, cache: Cache) -> Measured | None:
    files = cache.get("results", key)
    return Measured(task, codec.load(Measurement, files[_RECORD].path.read_bytes()), files, True) if files else None


def measure(
    task: Task, job: Job, station: Station, cache: Cache, listener: Listener, extras: dict[str, Any]
) -> Measured:
    folders: list[Path] = []

    def new_folder() -> Path:
        folders.append(cache.scratch())
        return folders[-1]

    # Several builds of a large model at once could exhaust the host's memory, and be blamed for it.
    large = sum(blob.size for name, blob in job.files.items() if name.startswith("model/")) > _ALONE_FROM_BYTES
    with _one_large_build.setdefault(station.spec.ssh, threading.Lock()) if large else nullcontext():
        reply = station.ask("job", listener, job.files, new_folder, fresh=task.fresh, job=job.wire | extras)
    facts = checked(Measurement, reply | {"measured_at": now()})
    if facts.status == "ok" and len(facts.outputs) not in (0, len(job.wire["cases"])):
        raise TargetError("The target's reply was refused: it has outputs for only some of the cases.")
    _hide_secrets(folders[-1], station.secrets)
    if station.probe.runtime == "trtexec":
        from matrix.dispatch.trtexec import completed

        facts = completed(facts, folders[-1])
    (folders[-1] / _RECORD).write_bytes(codec.dump(facts))
    return Measured(task, facts, cache.contents(folders[-1]))


def keep(measured: Measured, key: str, cache: Cache) -> Measured:
    return replace(measured, files=cache.put("results", key, measured.files[_RECORD].path.parent, measured.files))


def _hide_secrets(folder: Path, secrets: Secrets) -> None:
    for path in folder.iterdir() if secrets.values else ():
        if path.suffix in (".txt", ".json"):
            text = path.read_text(encoding="utf-8", errors="replace")
            path.write_text(secrets.hide(text), encoding="utf-8")
