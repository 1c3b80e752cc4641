"""Everything that a command needs to run cells, opened and closed in the right order."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from matrix.dispatch.cache import Cache
from matrix.dispatch.fleet import Fleet
from matrix.dispatch.progress import Progress
from matrix.spec.request import Resolved

if TYPE_CHECKING:
    from matrix.dispatch.engine import Engine


@contextmanager
def session(resolved: Resolved, progress: Progress, cells: int, **settings: Any) -> Iterator["Engine"]:
    """Each target in use expects that many cells. `settings` are the engine's, beyond those of the sweep."""
    sweep = resolved.sweep
    with closing(Cache()) as cache, Fleet(resolved.targets, progress) as fleet:
        fleet.start(resolved.on, cells)
        from matrix.dispatch.engine import Engine, Settings  # while the targets load their runtimes

        chosen = Settings(timeout=sweep.timeout, cache=sweep.cache, timing_cache=sweep.timing_cache, **settings)
        with closing(Engine(fleet, cache, chosen)) as engine:
            yield engine
