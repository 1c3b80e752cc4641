"""The first code on a target, given to `python -c`: fetches the worker unless it is cached, then serves."""

import hashlib
import importlib
import os
import sys


def drop_root() -> None:
    """In a container, becomes the host's user, so that the cache holds no files of root's."""
    ids = [int(part) for part in os.environ.get("TRTMATRIX_OWNER", "").split(":") if part]
    if ids and ids[0] and os.getuid() == 0:
        os.setgroups(ids[1:])
        os.setgid(ids[1])
        os.setuid(ids[0])
        os.environ["HOME"] = cache_folder()


def cache_folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.abspath(os.path.expanduser(os.environ.get("TRTMATRIX_CACHE") or os.path.join(base, "trtmatrix")))


def is_intact(path: str, digest: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest() == digest


def main(nonce: str, digest: str, size: str) -> None:
    drop_root()
    cache = cache_folder()
    path = os.path.join(cache, "workers", digest + ".zip")
    try:
        cached = is_intact(path, digest)
        os.write(1, "\n{} {}\n".format(nonce, "have" if cached else "need").encode())
        if not cached:
            code = sys.stdin.buffer.read(int(size))
            os.makedirs(cache, mode=0o700, exist_ok=True)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            partial = "{}.{}".format(path, nonce)
            with open(partial, "wb") as file:
                file.write(code)
            os.replace(partial, path)
    except OSError as error:
        sys.exit(
            "Cannot write to {}: {}. Free some space, or set TRTMATRIX_CACHE in env.".format(cache, error.strerror)
        )
    sys.path[0] = path  # in place of the working folder, whose files must not shadow modules
    importlib.import_module("trtmatrix_worker.supervisor").serve(cache, path)


if __name__ == "__main__":
    main(*sys.argv[2:])
