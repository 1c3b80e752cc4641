"""The Pythons of old and Arm targets. Each is fetched once; `python -m tests.support.lab_pythons` does it ahead."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest

from tests.support.lab import program, sh

CACHE = Path.home() / ".cache/trtmatrix-tests"


def python36():
    """JetPack 4's Python and NumPy."""

    def make(folder):
        installed = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3.6*/bin/python")
        python = next(installed, None) or program("python3.6", "Python 3.6, as with pyenv")
        sh(python, "-m", "venv", folder)
        sh(folder / "bin/pip", "install", "--only-binary=:all:", "numpy==1.13.3")

    return _cached("python3.6", make) / "bin/python"


def python_aarch64():
    """Debian's Python and NumPy for arm64, behind a script that runs them in qemu."""
    qemu = program("qemu-aarch64-static", "qemu-user-static")

    def make(root):
        state = root / "apt"
        for name in ("lists", "archives"):
            (state / name / "partial").mkdir(parents=True)
        (state / "status").touch()
        settings = {"APT::Architecture": "arm64", "APT::Architectures": "arm64", "Dir::Cache": state}
        settings |= {"Dir::State::Lists": state / "lists", "Dir::State::status": state / "status"}
        apt = [program("apt-get", "apt"), "-qqy", *(f"-o{key}={value}" for key, value in settings.items())]
        sh(*apt, "update")
        sh(*apt, "install", "--download-only", "--no-install-recommends", "python3", "python3-numpy")
        for package in state.glob("archives/*.deb"):
            sh("dpkg", "-x", package, root)
        shutil.rmtree(state)
        for name in ("blas", "lapack"):
            (root / f"usr/lib/aarch64-linux-gnu/lib{name}.so.3").symlink_to(f"{name}/lib{name}.so.3")
        for hook in root.glob("usr/lib/python3*/sitecustomize.py"):
            hook.unlink()  # a link out of the root
        # -0 makes sys.executable this script, so that child processes are emulated too.
        script = root / "usr/bin/python-in-qemu"
        script.write_text(f'#!/bin/sh\nexec {qemu} -0 "$0" -L {root} {root}/usr/bin/python3 "$@"\n')
        script.chmod(0o755)
        sh(script, "-Ec", "import numpy, hashlib, json, queue, shutil, subprocess, tempfile")  # writes .pyc files

    return _cached("aarch64", make) / "usr/bin/python-in-qemu"


def _cached(name, make):
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            try:
                make(folder)
            except AssertionError as error:
                pytest.skip(f"cannot fetch {name}: {str(error)[-300:]}")
            (folder / "complete").touch()
    return folder


if __name__ == "__main__":
    print(python36(), python_aarch64(), sep="\n")
