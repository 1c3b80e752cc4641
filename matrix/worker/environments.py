"""Cached package environments, so that several TensorRT releases stand side by side."""

import contextlib
import fcntl
import glob
import hashlib
import importlib.util
import json
import os
import sys
from typing import Callable, List, Tuple

from .outcomes import Problem
from .store import Store, hold, size_of

Execute = Callable[[List[str]], Tuple[int, str]]  # runs a command; gives its exit status and output


def environment(store: Store, packages: List[str], scratch: str, execute: Execute, say: Callable[[str], None]) -> str:
    """A folder with the packages and NumPy, which is kept from eviction while this process lives."""
    identity = [sorted(packages), sys.version_info[:2], os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]
    stem = os.path.join(store.folder("environments"), key)
    with store.turn(key):
        for path in glob.glob(glob.escape(stem) + ".*"):
            with contextlib.suppress(FileNotFoundError):
                hold(path, fcntl.LOCK_SH)
                os.utime(path)
                return path
        say("installing " + ", ".join(packages))
        partial = os.path.join(scratch, "environment")
        status, output = execute(_installer(scratch, execute) + ["--target", partial, "--", "numpy"] + packages)
        if status:
            raise Problem(
                "Cannot install {} for Python {}.{}: {} Check the requirement, and that this host reaches a package "
                "index; or name another `python`.".format(", ".join(packages), *sys.version_info[:2], _gist(output))
            )
        hold(partial, fcntl.LOCK_SH)
        path = "{}.{}".format(stem, size_of(partial))
        os.rename(partial, path)
        return path


def _installer(scratch: str, execute: Execute) -> List[str]:
    python = sys.executable
    if importlib.util.find_spec("uv"):
        options = ["--quiet", "--system-certs", "--no-config", "--compile-bytecode", "--python", python]
        return [python, "-m", "uv", "pip", "install"] + options
    if not importlib.util.find_spec("pip"):
        if execute([python, "-m", "venv", os.path.join(scratch, "venv")])[0]:
            raise Problem("`packages` needs pip, and {} has none. Install python3-pip on the host.".format(python))
        python = os.path.join(scratch, "venv", "bin", "python")
    return [python, "-m", "pip", "install", "--quiet", "--no-cache-dir", "--disable-pip-version-check"]


def _gist(output: str) -> str:
    return " ".join(output.split())[-600:].rstrip(".") + "."
