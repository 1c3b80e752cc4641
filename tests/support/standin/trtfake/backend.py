"""Calls `compute` in the process that made this stand-in, or in a helper where that cannot be reached."""

import pickle
import socket
import subprocess
from functools import lru_cache
from pathlib import Path

from . import HOME
from .settings import SETTINGS


@lru_cache(maxsize=1)
def _streams():
    try:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(Path(HOME, "server").read_text())
        return connection.makefile("rb"), connection.makefile("wb")
    except OSError:
        command = [SETTINGS["python"], "-I", str(Path(__file__).with_name("compute.py"))]
        helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return helper.stdout, helper.stdin


def ask(function, *arguments):
    reader, writer = _streams()
    pickle.dump((function, arguments), writer, protocol=4)
    writer.flush()
    reply = pickle.load(reader)
    assert "bug" not in reply, "the stand-in broke: " + reply["bug"]
    return reply
