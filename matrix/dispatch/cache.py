"""The controller's cache: folders by key, each with a manifest by which a damaged one is noticed and made again."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from matrix.errors import UsageError
from matrix.resources import PACKAGE
from matrix.results import codec
from matrix.worker.bootstrap import cache_folder
from matrix.worker.outcomes import Problem
from matrix.worker.store import Store, hold, limit_bytes

type Shelf = Literal["results", "prepared"]

_MANIFEST = "MANIFEST"
_REMEMBER_FROM_BYTES = 1 << 24  # smaller files are hashed as quickly as they are looked up
_TRIM_EVERY_S = 3600


@dataclass(frozen=True)
class Blob:
    path: Path
    sha256: str
    size: int


type Files = dict[str, Blob]  # by relative path


def digest(*parts: object) -> str:
    return hashlib.sha256(codec.dump(parts)).hexdigest()


def hashes(files: Files) -> dict[str, str]:
    return {name: files[name].sha256 for name in sorted(files)}


@cache
def code_digest() -> str:
    """Part of the key of whatever the controller computes, so that an upgrade judges again."""
    code = hashlib.sha256()
    for folder in ("analysis", "dispatch", "model", "results"):
        for path in sorted(path for path in (PACKAGE / folder).rglob("*") if path.suffix in (".py", ".toml")):
            code.update(path.read_bytes())
    return code.hexdigest()


def _blob(path: Path) -> Blob:
    with path.open("rb") as file:
        return Blob(path, hashlib.file_digest(file, "sha256").hexdigest(), file.tell())


class Cache:
    """Safe across threads and processes."""

    def __init__(self) -> None:
        self.store = Store(cache_folder())
        self._added = 0
        try:
            self.limit = limit_bytes()
            Path(self.store.root).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._shelves = {name: Path(self.store.folder(name)) for name in ("results", "prepared")}
            self._claim = hold(self.store.folder("results"), fcntl.LOCK_SH)  # nothing is evicted under a controller
            self._scratch = Path(self.store.scratch())
        except Problem as problem:
            raise UsageError(str(problem)) from None
        except OSError as error:
            raise UsageError(
                f"Cannot use the cache {self.store.root}: {error.strerror}. Set TRTMATRIX_CACHE to another folder."
            ) from None

    def scratch(self) -> Path:
        """A new folder, which lasts until `close` unless it is `put`."""
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def get(self, shelf: Shelf, key: str) -> Files | None:
        folder = self._shelves[shelf] / key
        with contextlib.suppress(OSError, ValueError, TypeError):
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            files = {name: _blob(folder / name) for name in manifest}
            if hashes(files) == manifest:
                os.utime(folder)
                return files
        return None

    def put(self, shelf: Shelf, key: str, folder: Path, contents: Files | None = None) -> Files:
        """Moves a scratch folder into the cache."""
        files, entry = contents or self.contents(folder), self._shelves[shelf] / key
        (folder / _MANIFEST).write_text(json.dumps(hashes(files)))
        with self.store.turn("put"):
            if entry.exists():
                if shelf == "prepared" and (theirs := self.get(shelf, key)):  # another controller was quicker
                    return theirs
                entry.rename(self.scratch() / "replaced")
            folder.rename(entry)
        self._added += sum(blob.size for blob in files.values())
        return {name: Blob(entry / name, blob.sha256, blob.size) for name, blob in files.items()}

    def prepared(self, key: object, make: Callable[[Path], object]) -> Files:
        """The files that `make` writes into a folder, made only if they are not there."""
        name = digest(code_digest(), key)
        if (files := self.get("prepared", name)) is None:
            make(folder := self.scratch())
            files = self.put("prepared", name, folder)
        return files

    def contents(self, folder: Path) -> Files:
        return {str(path.relative_to(folder)): _blob(path) for path in sorted(folder.rglob("*")) if path.is_file()}

    def blob(self, path: Path) -> Blob:
        """A user's file. A large one is hashed again only when it has been touched."""
        try:
            stat = path.stat()
            if stat.st_size < _REMEMBER_FROM_BYTES:
                return _blob(path)
            key = (str(path.absolute()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            note = self.prepared(key, lambda folder: (folder / "sha256").write_text(_blob(path).sha256))
            return Blob(path, note["sha256"].path.read_text(), stat.st_size)
        except OSError as error:
            raise UsageError(f"{error.filename or path}: {error.strerror}. Give a readable file.") from None

    def close(self, limit: int | None = None) -> bool:
        """Trims the cache when that is due, or to `limit`. False if another controller is using it."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        stamp = Path(self.store.folder("locks"), "trimmed")
        stale = not stamp.exists() or time.time() - stamp.stat().st_mtime > _TRIM_EVERY_S
        try:
            if limit is not None or self._added > self.limit / 100 or (self._added and stale):
                fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self.store.trim(self.limit if limit is None else limit)
                stamp.touch()
        except BlockingIOError:
            return False
        finally:
            os.close(self._claim)
        return True
