"""Runs the real command against the lab's servers."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from matrix.model.builder import Builder
from tests.support import standin
from tests.support.lab import processes_with, wait_until
from tests.support.lab_ssh import Link


def write_model(path, op="Relu", width=8, seed=0):
    """Its file has about 4 * width**2 bytes."""
    b = Builder(seed=seed)
    b.output(b.node(op, b.linear(b.input("x", [1, width]), width, width)), [1, width])
    return b.save(path)


def has_fired(table):
    """Whether a stand-in's fault with `times` has begun."""
    return any(Path(table["env"]["PYTHONPATH"]).glob("fired-*"))


class Controller:
    """`trtmatrix run`, in the background."""

    def __init__(self, out, *arguments, env=None):
        self.out, self.log = out, out.with_suffix(".stderr")
        command = [sys.executable, "-m", "matrix", "run", *map(str, arguments), "--out", out]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=out.parent, stdout=log, stderr=log, env=env)

    def said(self):
        return self.log.read_text()

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None, self.said)
        assert condition(), self.said()

    def finish(self, expect=0):
        """The cells, by "model target"."""
        assert self.process.wait(120) == expect, self.said()
        assert "Traceback" not in self.said(), self.said()
        self.run = json.loads((self.out / "run.json").read_text())
        return {f"{cell['model']} {cell['target']}": cell for cell in self.run["cells"]}


class Lab(contextlib.ExitStack):
    """Leaving it checks that nothing of the test's is still running."""

    def __init__(self, folder, sshd):
        super().__init__()
        self.folder, self.sshd, self._runs = folder, sshd, 0
        self.callback(wait_until, lambda: not self.running(), lambda: f"{self.running()} to end", seconds=20)

    def running(self):
        return processes_with(f"TRTMATRIX_CACHE={self.folder}/")

    def model(self, name, op="Relu", **options):
        return write_model(self.folder / f"{name}.onnx", op, **options)

    def link(self, **options):
        return self.enter_context(Link(self.sshd.port, **options))

    def host(self, name="host", link=None, server=None):
        """The keys that lead to a host with a cache of its own, which is the folder of that name."""
        settings = [f"Port {link.port}"] if link else []
        config = (server or self.sshd).config(self.folder / f"ssh-{name}", *settings)
        return {"ssh": name, "ssh_config": str(config), "env": {"TRTMATRIX_CACHE": str(self.folder / name)}}

    def target(self, name="host", release="10.3", link=None, server=None, env=None, **keys):
        """A stand-in TensorRT on that host."""
        host = self.host(name, link, server)
        host["env"] |= env or {}
        return standin.target(self.folder / f"{name}-files", release, **host, **keys)

    def start(self, *arguments, targets, **options):
        self._runs += 1
        out = self.folder / f"run-{self._runs}"
        hosts = standin.inventory(self.folder, targets).rename(out.with_suffix(".toml"))
        self.last = Controller(out, *arguments, "--hosts", hosts, **options)
        self.callback(self.last.process.wait)
        self.callback(self.last.process.kill)
        return self.last

    def run(self, *arguments, targets, expect=0):
        return self.start(*arguments, targets=targets).finish(expect)


def statuses(cells):
    return {key: cell["status"] + " cached" * cell["cached"] for key, cell in cells.items()}
