"""Opens one checked, logged-in connection."""

import contextlib
import logging
import socket
import subprocess
import tempfile
import threading
from typing import IO, Any

import fabric
import paramiko

from matrix.errors import TargetError
from matrix.transport.ssh.host_keys import HostKeys
from matrix.transport.ssh.login import Login, Secrets
from matrix.transport.ssh.settings import Hop

FAULTS = (OSError, EOFError, paramiko.SSHException)

_WINDOW = 16 << 20  # how much of a download may be under way, which sets its rate on a long link
_KEEPALIVE_S = 15
_UNANSWERED_MS = 120_000

# paramiko logs a traceback for each fault that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Session(paramiko.Transport):
    host_keys: HostKeys

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self.host_keys.ordered(tuple(super().preferred_keys))

    @property
    def preferred_ciphers(self) -> tuple[str, ...]:
        """GCM needs no separate MAC, and is the fastest."""
        return tuple(sorted(super().preferred_ciphers, key=lambda name: "gcm" not in name))


def connect(hop: Hop, secrets: Secrets, timeout: float, tunnel: paramiko.Channel | None) -> paramiko.Transport:
    """`tunnel` leads to the server from its jump host."""
    host_keys = HostKeys(hop)

    def session(sock: socket.socket, **options: Any) -> _Session:
        made = _Session(sock, default_window_size=_WINDOW, **options)
        made.host_keys = host_keys
        return made

    with tempfile.TemporaryFile() as complaints, contextlib.ExitStack() as undo:
        try:
            sock = tunnel or (_proxy(hop.proxy_command, complaints) if hop.proxy_command else _dial(hop, timeout))
            undo.callback(sock.close)
            connection = fabric.Connection(
                hop.host,
                user=hop.user,
                port=hop.port,
                config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),  # `hop` has the settings
                connect_timeout=None,
                connect_kwargs={
                    "sock": sock,
                    "transport_factory": session,
                    "auth_strategy": Login(hop, secrets),
                    "timeout": timeout,
                    "banner_timeout": timeout,
                },
            )
            undo.callback(connection.client.close)
            connection.client.set_missing_host_key_policy(host_keys)
            connection.open()
        except FAULTS as error:
            complaints.seek(0)
            raise unreachable(hop, error, complaints.read(500).decode(errors="replace").strip()) from error
        undo.pop_all()
    transport: paramiko.Transport = connection.transport
    transport.set_keepalive(_KEEPALIVE_S)
    return transport


def unreachable(hop: Hop, error: Exception, detail: str = "") -> TargetError:
    reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
    if isinstance(error, TimeoutError) or "banner" in reason or "No existing session" in reason:
        reason = "no SSH server answered"
    via = f" through {hop.via.name}" if hop.via else ""
    return TargetError(
        f"Cannot connect to {hop.name} ({hop.host} port {hop.port}){via}: {detail or reason}. "
        f"Check that it is on and that `{hop.command}` works.",
        retry=True,
    )


def _dial(hop: Hop, timeout: float) -> socket.socket:
    sock = socket.create_connection((hop.host, hop.port), timeout)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a message in two writes waits 40 ms
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # with keepalives, this ends waits that have no limit, such as a pull
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNANSWERED_MS)
    return sock


def _proxy(command: str, complaints: IO[bytes]) -> socket.socket:
    """Runs the user's ProxyCommand through a shell, as ssh does and paramiko does not."""
    ours, theirs = socket.socketpair()
    with theirs:
        end = theirs.fileno()
        proxy = subprocess.Popen(f"exec {command}", shell=True, stdin=end, stdout=end, stderr=complaints)
    threading.Thread(target=proxy.wait, daemon=True).start()
    return ours
