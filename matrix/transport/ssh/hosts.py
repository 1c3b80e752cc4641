"""Shares SSH connections between the targets of a host."""

import contextlib
import functools
import subprocess
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import paramiko

from matrix.errors import TargetError
from matrix.transport.base import Process, Transport, watchdog
from matrix.transport.local import Local
from matrix.transport.ssh.connect import FAULTS, connect, unreachable
from matrix.transport.ssh.login import Refused, Secrets
from matrix.transport.ssh.process import SshProcess, command_line
from matrix.transport.ssh.settings import Hop, resolve

_CONNECT_S = 15
_UNATTENDED = ("-Tax", "-oBatchMode=yes", "-oClearAllForwardings=yes", "-oRemoteCommand=none", "-oConnectTimeout=15")


@dataclass
class _Link:
    transport: paramiko.Transport
    sessions: list[paramiko.Channel] = field(default_factory=list)
    capacity: int = 1000  # until the server refuses one; 0 once it has stopped answering

    def open_session(self, timeout: float) -> paramiko.Channel:
        self.sessions.append(channel := self.transport.open_session(timeout=timeout))
        return channel


class _Host:
    def __init__(self, hop: Hop, secrets: Secrets, via: "_Host | None") -> None:
        self._hop, self._secrets, self._via = hop, secrets, via
        self._lock = threading.Lock()
        self._links: list[_Link] = []
        self._failure: TargetError | None = None

    def start(self, line: str, patience: float) -> Process:
        link, channel = self._session(self._hop.timeout or min(patience, _CONNECT_S))
        try:
            with watchdog(patience, link.transport.close):  # exec_command has no limit of its own
                channel.exec_command(line)
        except FAULTS as error:
            self._release(link, channel, answering=False)
            raise unreachable(self._hop, error) from error
        return SshProcess(channel, functools.partial(self._release, link, channel))

    def tunnel(self, to: Hop, timeout: float) -> paramiko.Channel:
        with self._turn():
            link = self._links[-1] if self._links else self._connect(timeout)
        try:  # outside the turn, so that a dead host does not hold up others behind this one
            return link.transport.open_channel("direct-tcpip", (to.host, to.port), ("127.0.0.1", 0), timeout=timeout)
        except FAULTS as error:
            raise unreachable(to, error, getattr(error, "text", "")) from error

    def close(self) -> None:
        for link in self._links:
            link.transport.close()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        earlier = self._failure
        with self._lock:
            # Those who waited for an attempt share its fate, and a refused login is not tried again.
            if self._failure and (self._failure is not earlier or not self._failure.retry):
                raise self._failure
            self._links = [link for link in self._links if link.transport.is_active()]
            yield

    def _session(self, timeout: float) -> tuple[_Link, paramiko.Channel]:
        with self._turn():
            for link in self._links:
                if len(link.sessions) < link.capacity:
                    try:
                        return link, link.open_session(timeout)
                    except paramiko.ChannelException:  # sshd's MaxSessions, 10 by default
                        link.capacity = len(link.sessions)
                    except FAULTS:
                        link.capacity = 0
            link = self._connect(timeout)
            try:
                return link, link.open_session(timeout)
            except FAULTS as error:
                link.transport.close()
                raise unreachable(self._hop, error) from error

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


def _lets_openssh_in(ssh: Sequence[str]) -> bool:
    nothing = subprocess.DEVNULL
    return not subprocess.call([*ssh, "true"], stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True)


class Hosts:
    def __init__(self) -> None:
        self._secrets = Secrets()
        self._hosts: dict[Hop, _Host] = {}
        self._resolve = functools.cache(resolve)
        self._lets_openssh_in = functools.cache(_lets_openssh_in)

    def start(self, destination: str, config: Path | None, line: str, patience: float) -> Process:
        hop = self._resolve(destination, config)
        try:
            return self._host(hop).start(line, patience)
        except Refused:
            # OpenSSH has ways in that paramiko lacks: Kerberos, security keys and an open ControlMaster.
            ssh = ("ssh", *(("-F", str(config)) if config else ()), *_UNATTENDED, "--", destination)
            if not self._lets_openssh_in(ssh):
                raise
            return Local().start([*ssh, line])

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
