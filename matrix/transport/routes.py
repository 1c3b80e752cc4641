"""Composes a target's keys into one transport."""

import threading
from typing import TYPE_CHECKING

from matrix.errors import TargetError
from matrix.spec.inventory import TargetSpec
from matrix.transport.base import Say, Transport
from matrix.transport.launcher import Launcher
from matrix.transport.local import Local

if TYPE_CHECKING:
    from matrix.transport.ssh.hosts import Hosts


class Routes:
    """Hands out transports, and shares connections between the targets of a host. Safe across threads."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._lock = threading.Lock()
        self._hosts: Hosts | None = None

    def to(self, target: TargetSpec) -> Transport:
        """Connects to nothing yet: a transport does that, again if need be, when it starts a command."""
        try:
            with self._lock:
                transport = self._to_host(target)
                if target.image:
                    from matrix.transport.containers.docker import Docker

                    transport = Docker(transport, target, self._say)
        except ModuleNotFoundError as error:
            raise TargetError(f"This target needs {error.name}: run `pip install fabric docker` here.") from error
        return Launcher(transport, target.launcher) if target.launcher else transport

    def close(self) -> None:
        if self._hosts:
            self._hosts.close()

    def _to_host(self, target: TargetSpec) -> Transport:
        if not target.ssh:
            return Local()
        from matrix.transport.ssh.hosts import Hosts, Ssh

        self._hosts = self._hosts or Hosts()
        return Ssh(self._hosts, target.ssh, target.ssh_config, patience=target.silence)
