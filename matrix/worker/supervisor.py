"""Serves one controller's stream. It imports no runtime, so it outlives every crash and hang of its runner."""

import contextlib
import errno
import fcntl
import os
import queue
import shutil
import signal
import sys
import threading
import time
from typing import Iterator, NoReturn, Optional, Tuple

from . import children
from .environments import environment
from .frames import CHUNK, BadFrame, Channel, Message, over_files
from .outcomes import Problem
from .store import Store, limit_bytes

_SYSTEM_PYTHON = "/usr/bin/python3"  # the only one that sees JetPack's TensorRT
_F_SETPIPE_SZ = 1031
_PROBE_TIMEOUT_S = 600
_MAX_LOG_BYTES = 256 << 20
_FAILURES = ("failed", "crashed", "timeout")


class Supervisor:
    def __init__(self, channel: Channel, store: Store, code: str) -> None:
        self._channel, self._store, self._code = channel, store, code
        self._inbox: "queue.Queue[Tuple[Message, bytes]]" = queue.Queue(8)
        self._heard = time.monotonic()
        self._scratch = ""
        self._settings: Message = {}
        self._python = sys.executable
        self._packages: Optional[str] = None
        self._runner: Optional[children.Runner] = None

    def serve(self) -> None:
        self._settings = self._channel.receive()[0]
        for task in (self._listen, self._beat):
            threading.Thread(target=task, daemon=True).start()
        handlers = {"probe": self._probe, "job": self._job, "cache": self._cache}
        while True:
            request = self._inbox.get()[0]
            if request["kind"] == "data":  # the rest of a file that there was no room for
                continue
            try:
                self._scratch = self._scratch or self._store.scratch()
                reply = handlers[request["kind"]](request)
            except Problem as problem:
                reply = {"status": "error", "message": str(problem)}
            except OSError as error:
                reply = {"status": "error", "message": self._explain(error)}
            self._channel.send("done", reply=reply)

    def leave(self) -> NoReturn:
        children.kill_all()
        shutil.rmtree(self._scratch, ignore_errors=True)
        os._exit(0)

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError, BadFrame):
            while True:
                frame = self._channel.receive()
                if frame[0]["kind"] != "beat":
                    self._inbox.put(frame)
                self._heard = time.monotonic()
        self.leave()

    def _beat(self) -> None:
        """A cut connection may never close, so silence ends the worker too."""
        silence = self._settings["silence"]

        def watch() -> None:
            while time.monotonic() - self._heard < silence or self._inbox.full():
                time.sleep(min(silence / 4, 1))
            self.leave()

        threading.Thread(target=watch, daemon=True).start()  # apart, since a send can block
        with contextlib.suppress(OSError):
            while True:
                time.sleep(min(silence / 4, 5))
                self._channel.send("beat")
        self.leave()

    def _explain(self, error: OSError) -> str:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return (
                "The target's disk is full: {} has no space left. Free some, or move the cache with TRTMATRIX_CACHE "
                "in the target's env.".format(self._store.root)
            )
        return "The worker cannot work in {}: {}. Check that folder on the target.".format(self._store.root, error)

    def _cache(self, request: Message) -> Message:
        if request["clear"]:
            self._store.trim(0)
        return {"status": "ok", "folder": self._store.root, "usage": self._store.usage(), "limit": limit_bytes()}

    def _probe(self, _: Message) -> Message:
        self._store.trim(limit_bytes(), ["blobs", "environments"])
        packages = self._settings["packages"]
        if packages:
            self._packages = environment(self._store, packages, self._scratch, children.execute, self._say)
        reply = self._start_runner()
        if reply.get("missing") and not packages and os.path.exists(_SYSTEM_PYTHON) and self._python != _SYSTEM_PYTHON:
            own, self._python = self._python, _SYSTEM_PYTHON
            system = self._start_runner()
            if not system.get("missing") and not self._settings["python"]:
                return system
            self._python = own
            if not system.get("missing"):
                reply["message"] += ' The system\'s Python has it: set python = "{}".'.format(_SYSTEM_PYTHON)
        return reply

    def _say(self, text: str) -> None:
        self._channel.send("say", text=text)

    def _start_runner(self) -> Message:
        if self._runner:
            self._runner.stop()
        log = os.path.join(self._scratch, "start.txt")
        self._runner = children.Runner(self._python, self._code, self._packages, log)
        reply = self._runner.ask("probe", {"settings": self._settings}, _PROBE_TIMEOUT_S, self._forward)
        if reply["status"] != "ok":
            with open(log, "rb") as file:
                words = " ".join(file.read().decode(errors="replace").split())[-600:]
            message = reply.get("message", "The runner hung")
            if reply["status"] != "error":
                message += " while it loaded the runtime. Check that `import tensorrt` works in " + self._python + "."
            reply.update(status="error", message=message + (" It said: " + words if words else ""))
        return reply

    def _forward(self, event: Message) -> None:
        self._channel.send(**event)

    def _job(self, request: Message) -> Message:
        folder = os.path.join(self._scratch, "job")
        try:
            for name, (digest, size) in request["files"].items():
                # Bytes, since Python 3.6 without a locale cannot encode other paths than ASCII ones.
                path = os.path.join(folder, os.fsdecode(name.encode()))
                self._store.place(digest, size, path, lambda name=name: self._fetch(name))  # type: ignore[misc]
            result = self._confirmed(request["job"], folder)
            if result["status"] in _FAILURES and shutil.disk_usage(folder).free < 1 << 16:
                raise OSError(errno.ENOSPC, "")  # which the runtime would have reported as its own failure
            out = os.path.join(folder, "out")
            for name in sorted(os.listdir(out)):
                self._channel.send("file", name=name)
                self._channel.send_file(os.path.join(out, name))
            return result
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _fetch(self, name: str) -> Iterator[bytes]:
        self._channel.send("need", name=name)
        return iter(lambda: self._inbox.get()[1], b"")

    def _confirmed(self, job: Message, folder: str) -> Message:
        """A failure in a used runner may be an earlier job's doing, so it counts only if a fresh one repeats it."""
        result, used = self._attempt(job, folder)
        if used and result["status"] in _FAILURES and job["confirm"]:
            assert self._runner
            self._runner.stop()
            first_log = os.path.join(folder, "log.first-try.txt")
            os.rename(os.path.join(folder, "out", "log.txt"), first_log)
            result = self._attempt(job, folder)[0]
            if result["status"] not in _FAILURES:
                result["flaky"] = True
                shutil.move(first_log, os.path.join(folder, "out"))
        return result

    def _attempt(self, job: Message, folder: str) -> Tuple[Message, bool]:
        """The result, and whether its runner had served other jobs."""
        if not (self._runner and self._runner.alive and self._runner.plugins in (None, job["plugins"])):
            probe = self._start_runner()
            if probe["status"] != "ok":
                raise Problem(probe["message"])
        runner = self._runner
        assert runner
        used, runner.plugins = runner.plugins is not None, job["plugins"]
        out = os.path.join(folder, "out")
        shutil.rmtree(out, ignore_errors=True)
        os.makedirs(out)
        result: Message = {}

        def event(message: Message) -> None:
            if message["kind"] == "facts":  # kept here, so that a crash loses none
                result.update(message["facts"])
            else:
                result["stage"] = message.get("stage", result.get("stage"))
                self._forward(message)

        result.update(runner.ask("job", {"job": job, "folder": folder}, job["timeout"], event))
        if result["status"] == "timeout":
            result["message"] = "No answer after {:g} seconds".format(job["timeout"])
        # A CUDA error inside the runtime sticks to the process too, and shows only as a failure to run.
        if result.pop("spent", False) or (result["status"], result.get("stage")) == ("failed", "run"):
            runner.stop()
        _close_log(os.path.join(out, "log.txt"), result["message"] if result["status"] in _FAILURES[1:] else None)
        return result, used


def _close_log(path: str, last_words: Optional[str]) -> None:
    with open(path, "a+b") as log:
        if log.tell() > _MAX_LOG_BYTES:
            log.seek(-_MAX_LOG_BYTES // 16, os.SEEK_END)
            end = log.read()
            log.truncate(_MAX_LOG_BYTES - len(end))
            log.write(b"\n[trtmatrix] [W] The middle of this log was cut for its size\n" + end)
        if last_words:
            log.write("[trtmatrix] [E] {}\n".format(last_words).encode())


def serve(cache: str, code: str) -> None:
    channel = over_files(sys.stdin.buffer, open(os.dup(1), "wb"))  # noqa: SIM115 - lasts as long as the process
    with contextlib.suppress(OSError):  # a pipe's usual 64 KiB slows uploads
        fcntl.fcntl(0, _F_SETPIPE_SZ, CHUNK)
    os.dup2(2, 1)  # nothing else may write into the stream
    supervisor = Supervisor(channel, Store(cache), code)
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, lambda *_: supervisor.leave())
    with contextlib.suppress(EOFError, BrokenPipeError):
        supervisor.serve()
    supervisor.leave()
