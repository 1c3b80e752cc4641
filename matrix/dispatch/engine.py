"""Runs tasks on targets side by side, taking from the cache what has not changed."""

import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from matrix.dispatch import measured as measuring
from matrix.dispatch.cache import Blob, Cache, code_digest, digest
from matrix.dispatch.fleet import Fleet
from matrix.dispatch.jobs import Job, NotPossible, make_job
from matrix.dispatch.judging import Outcome, judge, save_mismatch
from matrix.dispatch.measured import Measured
from matrix.dispatch.once import Once
from matrix.dispatch.plan import Task
from matrix.dispatch.references import reference_for
from matrix.dispatch.station import MAX_RUNNERS
from matrix.errors import TargetError, UsageError
from matrix.results import codec
from matrix.results.records import Cell
from matrix.worker.frames import Message


@dataclass(frozen=True, kw_only=True)
class Settings:
    timeout: float
    cache: bool = True  # take results from the cache; they go into it either way
    timing_cache: bool = False
    latency: bool = True
    confirm: bool = True  # repeat a used runner's failure in a fresh one
    arrays: bool = False  # every compared outcome has `observed`, even a cached pass


class Engine:
    """It keeps runners warm between tasks."""

    def __init__(self, fleet: Fleet, cache: Cache, settings: Settings) -> None:
        self.fleet, self.cache, self.settings = fleet, cache, settings
        self._once = Once()
        self._lock = threading.Lock()
        self._pools: dict[str | None, ThreadPoolExecutor] = {}

    def submit(self, task: Task) -> Future[Outcome]:
        """Never raises: trouble becomes a cell with the status `error`."""
        # Beyond a thread for each runner, one prepares the next cell and one judges the last.
        threads = (self.fleet[task.target].spec.runners or MAX_RUNNERS) + 2
        return self._pool(task.target, threads).submit(self._finish, task)

    def background[T](self, work: Callable[[], T]) -> Future[T]:
        return self._pool(None, 3).submit(work)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)

    def _pool(self, name: str | None, threads: int) -> ThreadPoolExecutor:
        with self._lock:
            return self._pools.setdefault(name, ThreadPoolExecutor(threads))

    def _finish(self, task: Task) -> Outcome:
        try:
            return self._outcome(task)
        except NotPossible as reason:
            return Outcome(task.cell("skipped", str(reason)))
        except (TargetError, UsageError) as error:
            return Outcome(task.cell("error", str(error)))
        except OSError as error:
            place = error.filename or self.cache.store.root
            return Outcome(task.cell("error", f"The controller cannot use {place}: {error.strerror}."))
        except Exception as error:  # it must not cost the other cells
            return Outcome(task.cell("error", f"trtmatrix broke on {error!r}. This is a bug: please report it."))

    def _outcome(self, task: Task) -> Outcome:
        job, key = self._job(task)
        model, spec = task.model, task.model.spec
        # A function or another target can change with no trace in this key, so those verdicts are made anew.
        lasting = not (task.fresh or spec.reference or self.settings.arrays or (spec.metric and spec.metric.file))
        verdict_key = digest(key, code_digest(), model.sha256, model.plan, spec.tolerances, spec.metric)
        if lasting and self.settings.cache and (files := self.cache.get("results", verdict_key)):
            cell = codec.load(Cell, files.pop("cell.json").path.read_bytes())
            return Outcome(replace(cell, cached=True), files={name: blob.path for name, blob in files.items()})
        if job.wire["cases"] and not spec.reference:
            self.background(lambda: model.reference(job.quantized_graph))  # while the target builds
        measured = self._measure(task, job, key)
        reference = reference_for(measured, job, self.fleet, self._measure_anew)
        outcome = judge(measured, job, self.fleet[task.target].probe, reference)
        if outcome.cell.status == "mismatch":
            return replace(outcome, files=outcome.files | save_mismatch(outcome, self.cache.scratch()))
        if lasting and measured.cacheable and not measured.facts.replayed_tactics:
            self._keep_verdict(verdict_key, outcome)
        return outcome

    def _keep_verdict(self, key: str, outcome: Outcome) -> None:
        folder = self.cache.scratch()
        (folder / "cell.json").write_bytes(codec.dump(outcome.cell))
        if outcome.layers:
            (folder / "layers.json").write_bytes(codec.dump(outcome.layers))
        for name, path in outcome.files.items():
            shutil.copyfile(path, folder / name)
        self.cache.put("results", key, folder)

    def _job(self, task: Task) -> tuple[Job, str]:
        station = self.fleet[task.target]
        if station.probe.status == "error":
            raise TargetError(station.probe.message)
        engine = self._engine_of(task.built_by) if task.built_by else None
        job = make_job(task, station.probe, self.cache, latency=self.settings.latency, engine=engine)
        if task.built_by:
            job.inherit(self._job(task.built_by)[0])
        return job, digest(task.key, self._once(task.target, station.fingerprint), job.digest())

    def _engine_of(self, builder: Task) -> Blob:
        built = self._measure_anew(builder)
        if built.facts.status == "error":
            raise TargetError(f"{builder.target} could not build the engine: {built.facts.message}")
        if "engine.plan" not in built.files:
            raise NotPossible(f"{builder.target} built no engine")
        return built.files["engine.plan"]

    def _measure_anew(self, task: Task) -> Measured:
        return self._measure(task, *self._job(task))

    def _measure(self, task: Task, job: Job, key: str) -> Measured:
        """Once, however many cells need it."""
        if task.fresh:
            return self._recall_or_measure(task, job, key)
        return replace(self._once(key, lambda: self._recall_or_measure(task, job, key)), task=task)

    def _recall_or_measure(self, task: Task, job: Job, key: str) -> Measured:
        settings, cache, station = self.settings, self.cache, self.fleet[task.target]
        replayed_key = digest(key, "replayed")
        for name in [key, *[replayed_key] * settings.timing_cache] * (settings.cache and not task.fresh):
            if measured := measuring.recall(task, name, cache):
                return measured
        tactics_key = digest("timing cache", station.fingerprint(), task.key, task.options.given())
        tactics = cache.get("results", tactics_key) if settings.timing_cache else None
        extras = {
            "timeout": settings.timeout,
            "confirm": settings.confirm,
            "timing_cache": tactics and job.attach("timing.cache", tactics["timing.cache"]),
        }
        measured = measuring.measure(task, job, station, cache, self._listener(task), extras)
        if path := measured.path("timing.cache"):
            shutil.copyfile(path, (folder := cache.scratch()) / path.name)
            cache.put("results", tactics_key, folder)
        # An unconfirmed failure is good enough to search by, but not to be shown as a cell's result.
        if not measured.cacheable or not (settings.confirm or task.fresh or measured.facts.status == "ok"):
            return measured
        return measuring.keep(measured, replayed_key if measured.facts.replayed_tactics else key, cache)

    def _listener(self, task: Task) -> Callable[[Message], None]:
        def listen(event: Message) -> None:
            if event["kind"] in ("stage", "waiting"):
                self.fleet.progress.stage(task.key, str(event.get("stage", "wait")))

        return listen
