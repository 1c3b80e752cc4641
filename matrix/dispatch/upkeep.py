"""Shows and clears caches."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from matrix.dispatch.cache import Cache
from matrix.dispatch.fleet import Fleet
from matrix.dispatch.progress import Progress
from matrix.dispatch.replies import CacheUse, checked
from matrix.errors import TargetError, UsageError
from matrix.spec.inventory import TargetSpec


def own_cache(clear: bool) -> CacheUse:
    cache = Cache()
    if not cache.close(0 if clear else None):
        raise UsageError(f"Another trtmatrix is using {cache.store.root}. Clear it when that has finished.")
    return CacheUse(folder=cache.store.root, usage=cache.store.usage(), limit=cache.limit)


def target_caches(
    targets: Mapping[str, TargetSpec], names: Sequence[str], clear: bool, progress: Progress
) -> dict[str, CacheUse | str]:
    """By target; text says why one did not answer."""

    def ask(name: str) -> CacheUse | str:
        try:
            reply = fleet.stations[name].ask_alone("cache", clear=clear)
            return checked(CacheUse, reply) if reply.get("status") == "ok" else str(reply.get("message"))
        except TargetError as error:
            return str(error)

    with ThreadPoolExecutor(len(names)) as pool, Fleet(targets, progress) as fleet:
        return dict(zip(names, pool.map(ask, names), strict=True))
