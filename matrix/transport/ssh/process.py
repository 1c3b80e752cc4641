"""A command on an SSH channel."""

import contextlib
import re
import shlex
import threading
from collections.abc import Callable, Sequence

import paramiko

from matrix.transport.base import Process
from matrix.transport.ssh.connect import FAULTS

_GRACE_S = 3
_PACKET = (32 << 10) - 64  # the most that OpenSSH takes at once


def command_line(command: Sequence[str]) -> str:
    """A line that means the same to every login shell: csh and fish quote differently from sh."""
    script = f"exec {shlex.join(command)}".encode()
    escaped = re.sub(rb"[^\w ./=-]", lambda match: b"\\%03o" % match[0][0], script).decode()
    return f"""exec sh -c 'eval "$(printf "{escaped}")"'"""


class SshProcess(Process):
    def __init__(self, channel: paramiko.Channel, release: Callable[[bool], None]) -> None:
        """`release` is told, once, whether the host was still answering at the end."""
        self._channel = channel
        self._release = release
        self._stderr = b""
        self._ending = ""
        self._closing = threading.Lock()
        # Unread stderr would fill the channel's window and stop stdout too.
        self._listener = threading.Thread(target=self._keep_stderr, daemon=True)
        self._listener.start()

    def read(self, size: int) -> bytes:
        try:
            return self._channel.recv(size)
        except FAULTS:
            return b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                sent = self._channel.send(bytes(rest[:_PACKET]))
                if not sent:
                    raise EOFError
                rest = rest[sent:]
        except (EOFError, paramiko.SSHException) as error:
            raise BrokenPipeError("the stream is closed") from error

    def close(self) -> None:
        with self._closing:
            if self._ending:
                return
            channel, transport = self._channel, self._channel.get_transport()
            # On a jammed connection even the end of stdin cannot be sent, so this must not wait for it.
            farewell = threading.Thread(target=self._say_farewell, daemon=True)
            farewell.start()
            farewell.join(_GRACE_S + 1)
            if farewell.is_alive():
                transport.close()
            self._listener.join(1)
            if channel.exit_status >= 0:
                self._ending = f"exit status {channel.exit_status}"
            elif not transport.is_active():
                self._ending = "the SSH connection was lost"
            else:
                self._ending = "ended by a signal" if channel.eof_received else "it did not end when asked"
            self._release(bool(channel.eof_received))

    def last_words(self) -> str:
        return f"{self._stderr.decode(errors='replace').strip()} ({self._ending})".strip()

    def _keep_stderr(self) -> None:
        with contextlib.suppress(*FAULTS):
            while data := self._channel.recv_stderr(1 << 16):
                self._stderr = (self._stderr + data)[-4000:]

    def _say_farewell(self) -> None:
        with contextlib.suppress(*FAULTS):
            self._channel.shutdown_write()
            self._channel.status_event.wait(_GRACE_S)
            self._channel.close()
