"""The SDK's client, talking through `docker system dial-stdio` on the host.

The host's own docker command thus picks the engine, by its context or DOCKER_HOST, and no second login is needed.
"""

import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Any

import docker
import requests.adapters
import urllib3.connection

from matrix.errors import TargetError
from matrix.transport.base import Process
from matrix.transport.containers.shell import Shell

FAULTS = (docker.errors.DockerException, OSError, urllib3.exceptions.HTTPError)

_CHUNK = 1 << 20
_REQUEST_S = 300  # a board can take minutes to set up a large image


class Engine(docker.APIClient):
    def __init__(self, shell: Shell) -> None:
        self._adapter = _Adapter(shell)
        self._host = shell.name
        try:
            super().__init__("unix:///unused", timeout=int(shell.patience) + 1)
        except docker.errors.DockerException as error:
            if isinstance(error.__cause__, TargetError):
                raise error.__cause__ from None
            raise self._unavailable(self._adapter.last_words() or str(error)) from error
        self.timeout = _REQUEST_S

    def mount(self, prefix: Any, adapter: Any) -> None:
        super().mount(prefix, self._adapter if prefix == "http+docker://" else adapter)

    def image(self, name: str) -> dict[str, Any] | None:
        """What `docker inspect` says of an image that the host has."""
        try:
            return dict(self.inspect_image(name))  # type: ignore[no-untyped-call]
        except docker.errors.ImageNotFound:
            return None

    def _unavailable(self, words: str) -> TargetError:
        if "permission denied" in words.lower():
            remedy = "Add the user to the docker group there: `sudo usermod -aG docker $USER`."
        elif "exit status 127" in words:
            remedy = "Install Docker there, or remove the target's `image`."
        else:
            return TargetError(
                f"Docker does not answer on {self._host}: {words}. Start it there: `sudo systemctl start docker`.",
                retry=True,
            )
        return TargetError(f"Cannot use Docker on {self._host}: {words}. {remedy}")


class _Adapter(requests.adapters.HTTPAdapter):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._dialled: list[Process] = []
        dialled = self._dialled

        class Connection(urllib3.connection.HTTPConnection):
            def connect(self) -> None:
                dialled.append(process := shell.start("exec docker system dial-stdio"))
                self.sock = _as_socket(process)

        self._pool = urllib3.HTTPConnectionPool("localhost", maxsize=2)
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> urllib3.HTTPConnectionPool:
        return self._pool

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        return request.path_url

    def close(self) -> None:
        for process in self._dialled:
            threading.Thread(target=process.close, daemon=True).start()

    def last_words(self) -> str:
        for process in self._dialled[-1:]:
            process.close()
            return process.last_words()
        return ""


def _as_socket(process: Process) -> socket.socket:
    """The SDK needs a real socket: it sets timeouts on it, and hands it over on attach."""
    ours, theirs = socket.socketpair()

    def pump(read: Callable[[int], bytes], write: Callable[[bytes], None], ending: int) -> None:
        with contextlib.suppress(OSError):
            while data := read(_CHUNK):
                write(data)
        with contextlib.suppress(OSError):
            ours.shutdown(ending)

    def send() -> None:
        pump(ours.recv, process.write, socket.SHUT_RD)
        process.close()

    def receive() -> None:
        with ours:
            pump(process.read, ours.sendall, socket.SHUT_RDWR)
            sender.join()

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    threading.Thread(target=receive, daemon=True).start()
    return theirs
