"""What this stand-in was set up to be, and its journal."""

import hashlib
import json
import os
import time
from pathlib import Path

from . import HOME

SETTINGS = json.loads(Path(HOME, "settings.json").read_text())
VERSION = SETTINGS["version"]
RTX = SETTINGS["rtx"]
NUMBERS = tuple(int(part) for part in VERSION.split("."))
VERSION_NUMBER = NUMBERS[0] * (10000 if NUMBERS[0] >= 10 else 1000) + NUMBERS[1] * 100 + NUMBERS[2]
# The TensorRT release that it behaves like.
RELEASE = ((10, 16) if NUMBERS < (1, 5) else (11, 4)) if RTX else NUMBERS[:2]
DEVICE = SETTINGS["device"]
CAPABILITY = tuple(DEVICE["capability"])


def record(kind, **facts):
    with Path(HOME, "events.jsonl").open("a") as file:
        file.write(json.dumps(dict(facts, kind=kind, pid=os.getpid(), time=time.time())) + "\n")


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()
