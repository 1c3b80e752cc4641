"""The main job: plan, dispatch, store and report."""

import time
from pathlib import Path

from matrix import __version__
from matrix.dispatch.progress import Progress
from matrix.dispatch.session import session
from matrix.results.records import Run
from matrix.results.store import REPORT_FILE, RunWriter, StoredRun, check_free, new_folder, now
from matrix.spec.request import Resolved


def run_sweep(resolved: Resolved, out: Path | None, progress: Progress) -> StoredRun:
    """After Ctrl-C it still stores the run, marked as interrupted, with the cells that finished."""
    started, started_at = time.monotonic(), now()
    folder = out or resolved.sweep.out or new_folder()
    check_free(folder)
    with session(resolved, progress, resolved.size // len(resolved.on)) as engine:
        from matrix.dispatch.collector import Collector
        from matrix.dispatch.plan import expand

        tasks = expand(resolved, engine.cache)
        collector = Collector(resolved, engine, tasks, RunWriter(folder))
        try:
            collector.collect()
            interrupted = False
        except KeyboardInterrupt:
            collector.salvage()
            interrupted = True
        run = Run(
            tool_version=__version__,
            started_at=started_at,
            duration_s=round(time.monotonic() - started, 3),
            interrupted=interrupted,
            seed=resolved.sweep.seed,
            timeout_s=resolved.sweep.timeout,
            sources=tuple(map(str, resolved.sources)),
            targets=collector.targets(),
            models=tuple(collector.models.values()),
            cells=tuple(collector.cells[task.key] for task in tasks),
        )
        stored = collector.writer.finish(run)
    from matrix.report.html import write_report

    write_report([stored], folder / REPORT_FILE)
    return stored
