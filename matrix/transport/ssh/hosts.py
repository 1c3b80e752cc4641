"""Shares SSH connections between the targets of a host."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import paramiko

from matrix.errors import TargetError
from matrix.transport.base import Process, Transport
from matrix.transport.ssh.connect import FAULTS, connect, unreachable
from matrix.transport.ssh.login import Secrets
from matrix.transport.ssh.process import SshProcess, command_line
from matrix.transport.ssh.settings import Hop, resolve

_CONNECT_S = 15


@dataclass
class _Link:
    transport: paramiko.Transport
    sessions: list[paramiko.Channel] = field(default_factory=list)
    capacity: int = 1000  # until the server refuses one; 0 once it has stopped answering


class _Host:
    def __init__(self, hop: Hop, secrets: Secrets, via: "_Host | None") -> None:
        self._hop, self._secrets, self._via = hop, secrets, via
        self._lock = threading.Lock()
        self._links: list[_Link] = []
        self._failure: TargetError | None = None

    def start(self, line: str, patience: float) -> Process:
        link, channel = self._open(lambda transport, limit: transport.open_session(timeout=limit), patience)
        watchdog = threading.Timer(patience, link.transport.close)  # exec_command has no limit of its own
        watchdog.daemon = True
        watchdog.start()
        try:
            channel.exec_command(line)
        except FAULTS as error:
            self._release(link, channel, answering=False)
            raise unreachable(self._hop, error) from error
        finally:
            watchdog.cancel()
        return SshProcess(channel, functools.partial(self._release, link, channel))

    def tunnel(self, to: Hop, patience: float) -> paramiko.Channel:
        def forward(transport: paramiko.Transport, limit: float) -> paramiko.Channel:
            try:
                return transport.open_channel("direct-tcpip", (to.host, to.port), ("127.0.0.1", 0), timeout=limit)
            except paramiko.ChannelException as error:
                raise unreachable(to, error, error.text) from error

        return self._open(forward, patience)[1]

    def close(self) -> None:
        for link in self._links:
            link.transport.close()

    def _open(
        self, request: Callable[[paramiko.Transport, float], paramiko.Channel], patience: float
    ) -> tuple[_Link, paramiko.Channel]:
        timeout = self._hop.timeout or min(patience, _CONNECT_S)
        earlier = self._failure
        with self._lock:
            # Those who waited for an attempt share its fate, and a refused login is not tried again.
            if self._failure and (self._failure is not earlier or not self._failure.retry):
                raise TargetError(str(self._failure), retry=self._failure.retry)
            self._links = [link for link in self._links if link.transport.is_active()]
            for link in self._links:
                if len(link.sessions) < link.capacity:
                    try:
                        link.sessions.append(channel := request(link.transport, timeout))
                        return link, channel
                    except paramiko.ChannelException:  # sshd's MaxSessions, 10 by default
                        link.capacity = len(link.sessions)
                    except FAULTS:
                        link.capacity = 0
            link = self._connect(timeout)
            try:
                link.sessions.append(channel := request(link.transport, timeout))
            except FAULTS as error:
                link.transport.close()
                raise unreachable(self._hop, error) from error
            return link, channel

    def _connect(self, timeout: float) -> _Link:
        try:
            tunnel = self._via.tunnel(self._hop, timeout) if self._via else None
            self._links.append(_Link(connect(self._hop, self._secrets, timeout, tunnel)))
        except TargetError as error:
            self._failure = error
            raise
        return self._links[-1]

    def _release(self, link: _Link, channel: paramiko.Channel, answering: bool) -> None:
        link.sessions.remove(channel)
        if not answering:
            link.capacity = 0
        if not link.capacity and not link.sessions:
            link.transport.close()


class Hosts:
    def __init__(self) -> None:
        self._secrets = Secrets()
        self._hosts: dict[Hop, _Host] = {}
        self._resolve = functools.cache(resolve)

    def start(self, destination: str, config: Path | None, line: str, patience: float) -> Process:
        return self._host(self._resolve(destination, config)).start(line, patience)

    def close(self) -> None:
        for host in reversed(list(self._hosts.values())):  # jump hosts last
            host.close()

    def _host(self, hop: Hop) -> _Host:
        return self._hosts.setdefault(hop, _Host(hop, self._secrets, self._host(hop.via) if hop.via else None))


@dataclass(frozen=True)
class Ssh(Transport):
    hosts: Hosts
    destination: str
    config: Path | None
    patience: float  # seconds

    def start(self, command: Sequence[str]) -> Process:
        return self.hosts.start(self.destination, self.config, command_line(command), self.patience)
