"""One job as a runtime sees it: what was asked, its files, and where its findings go."""

import json
import os
from typing import Any, Callable, Dict, List

from .frames import Channel, Message

Arrays = Dict[str, Any]


def log_error(text: str) -> None:
    os.write(2, "[trtmatrix] [E] {}\n".format(text).encode(errors="replace"))


class Job:
    """`spec` is the controller's `Job.wire`."""

    def __init__(self, spec: Message, folder: str, channel: Channel) -> None:
        self.spec = spec
        self.options: Message = spec["options"]
        self._folder, self._channel = folder, channel
        self._notices: List[Dict[str, str]] = []

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def read(self, name: str) -> bytes:
        with open(self.path(name), "rb") as file:
            return file.read()

    def output(self, name: str) -> str:
        """The path of a file that goes back to the controller."""
        return os.path.join(self._folder, "out", name)

    def write(self, name: str, data: Any) -> None:
        with open(self.output(name), "wb") as file:
            file.write(data)

    def write_json(self, name: str, document: object) -> None:
        self.write(name, json.dumps(document).encode())

    def stage(self, stage: str) -> None:
        self._channel.send("stage", stage=stage)

    def waiting(self, waiting: bool) -> None:
        """Time spent waiting for the GPU is no part of the timeout."""
        self._channel.send("waiting" if waiting else "resumed")

    def report(self, **facts: Any) -> None:
        """Fields of the controller's `Measurement`."""
        self._channel.send("facts", facts=facts)

    def notice(self, kind: str, message: str) -> None:
        self._notices.append({"kind": kind, "message": message})
        self.report(notices=self._notices)

    def arrays(self, files: Dict[str, str]) -> Arrays:
        import numpy

        return {name: numpy.load(self.path(file), allow_pickle=False) for name, file in files.items()}

    def run_cases(self, infer: Callable[[Arrays], Arrays]) -> None:
        """Runs every case twice. Keeps the outputs, and the second ones where they differ."""
        outputs, repeats = [], []
        for index, files in enumerate(self.spec["cases"]):
            self.report(case=index)
            inputs = self.arrays(files)
            first = infer(inputs)
            outputs.append(self._save(first, "output-{}".format(index)))
            changed = {name: array for name, array in infer(inputs).items() if not _same(array, first[name])}
            repeats.append(self._save(changed, "repeat-{}".format(index)))
        self.report(outputs=outputs, repeats=repeats, case=None)

    def _save(self, arrays: Arrays, prefix: str) -> Dict[str, str]:
        import numpy

        files = {name: "{}-{}.npy".format(prefix, number) for number, name in enumerate(arrays)}
        for name, file in files.items():
            numpy.save(self.output(file), arrays[name], allow_pickle=False)
        return files


def _same(one: Any, other: Any) -> bool:
    """Bit for bit, so that NaN equals NaN."""
    if one.shape != other.shape:
        return False
    bits = "u{}".format(one.dtype.itemsize)
    return bool((one.reshape(-1).view(bits) == other.reshape(-1).view(bits)).all())
