"""Calls `compute`: in this process where it is the tests' own Python, and otherwise in a helper."""

import pickle
import subprocess
import sys
from pathlib import Path

from .settings import SETTINGS

_helper = None


def ask(function, *arguments):
    global _helper
    if sys.executable == SETTINGS["python"]:
        from . import compute

        return getattr(compute, function)(*arguments)
    if _helper is None:
        command = [SETTINGS["python"], "-I", str(Path(__file__).with_name("compute.py"))]
        _helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    pickle.dump((function, arguments), _helper.stdin, protocol=4)
    _helper.stdin.flush()
    return pickle.load(_helper.stdout)
