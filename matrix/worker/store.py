"""A host's cache: files by hash, package environments and scratch folders, shared by all its workers."""

import contextlib
import errno
import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from typing import Callable, Dict, Iterable, Iterator, List, Set, Tuple

from .frames import CHUNK
from .outcomes import Problem

# What each folder holds may be deleted unless someone holds its lock. The controller keeps its own in the same way.
FOLDERS = ("blobs", "environments", "results", "prepared")
LIMIT_VARIABLE = "TRTMATRIX_CACHE_GB"
DEFAULT_LIMIT_GB = 20
_SPARE_BYTES = 64 << 20  # for logs and outputs


def hold(path: str, mode: int) -> int:
    """Locks a file or a folder until the descriptor is closed. Raises FileNotFoundError if it has been evicted."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise FileNotFoundError(errno.ENOENT, "It has been replaced", path)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def size_of(path: str) -> int:
    if not os.path.isdir(path):
        return os.path.getsize(path)
    return sum(os.lstat(os.path.join(folder, name)).st_size for folder, _, names in os.walk(path) for name in names)


def limit_bytes() -> int:
    given = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    if not re.match(r"\d+(\.\d+)?$", given):
        raise Problem("{} is {!r}. Set it to a number of gigabytes.".format(LIMIT_VARIABLE, given))
    return int(float(given) * 2**30)


class Store:
    def __init__(self, root: str) -> None:
        self.root = root
        self._checked: Set[str] = set()

    def folder(self, name: str) -> str:
        path = os.path.join(self.root, name)
        os.makedirs(path, exist_ok=True)
        return path

    def scratch(self) -> str:
        """A folder that lasts while this process does. Those of processes that were killed go now."""
        parent = self.folder("scratch")
        with self.turn("scratch"):
            for name in os.listdir(parent):
                _evict(os.path.join(parent, name))
            path = tempfile.mkdtemp(dir=parent)
            hold(path, fcntl.LOCK_SH)
        return path

    @contextlib.contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """One worker at a time, so that a file goes to a host once."""
        with open(os.path.join(self.folder("locks"), name), "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def place(self, digest: str, size: int, path: str, fetch: Callable[[], Iterable[bytes]]) -> None:
        """Puts the file with this hash at `path`, fetching it if it is missing or corrupt."""
        blob = os.path.join(self.folder("blobs"), digest)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with self.turn(digest[:2]):
            with contextlib.suppress(FileNotFoundError):
                os.link(blob, path)  # which also outlasts an eviction
                if os.path.getsize(path) == size and (digest in self._checked or _hash_of(path) == digest):
                    self._checked.add(digest)
                    os.utime(blob)
                    return
                os.unlink(path)
                os.unlink(blob)
            self._make_room(size)
            _receive(fetch(), path, digest)
            os.link(path, blob)
            self._checked.add(digest)

    def usage(self) -> Dict[str, int]:
        sizes = dict.fromkeys(FOLDERS, 0)
        for _, size, path in self._entries(FOLDERS):
            sizes[os.path.basename(os.path.dirname(path))] += size
        return sizes

    def trim(self, limit: int, folders: Iterable[str] = FOLDERS) -> None:
        """Deletes what was used longest ago, and is not in use, until the rest fits."""
        entries = sorted(self._entries(folders))
        total = sum(size for _, size, _ in entries)
        for _, size, path in entries:
            if total > limit and _evict(path):
                total -= size

    def _entries(self, folders: Iterable[str]) -> List[Tuple[float, int, str]]:
        entries = []
        for folder in map(self.folder, folders):
            for name in os.listdir(folder):
                path = os.path.join(folder, name)
                with contextlib.suppress(FileNotFoundError):
                    noted = re.search(r"\.(\d+)$", name)  # an environment has too many files to walk each time
                    entries.append((os.path.getmtime(path), int(noted.group(1)) if noted else size_of(path), path))
        return entries

    def _make_room(self, size: int) -> None:
        short = size + _SPARE_BYTES - shutil.disk_usage(self.root).free
        if short > 0:
            self.trim(self.usage()["blobs"] - short, ["blobs"])
            if shutil.disk_usage(self.root).free < size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _evict(path: str) -> bool:
    try:
        descriptor = hold(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    try:
        if os.path.isdir(path):
            # Renamed first, so that an interrupted deletion leaves nothing that looks whole.
            doomed = os.path.join(os.path.dirname(path), "evicted-" + os.urandom(8).hex())
            os.rename(path, doomed)
            shutil.rmtree(doomed, ignore_errors=True)
        else:
            os.unlink(path)
    finally:
        os.close(descriptor)
    return True


def _hash_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(CHUNK), b""):
            digest.update(chunk)
    return digest.hexdigest()


def _receive(chunks: Iterable[bytes], path: str, expected: str) -> None:
    digest = hashlib.sha256()
    with open(path, "wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != expected:
        raise Problem("A file arrived with other bytes than were hashed: it changed during the run. Run again.")
