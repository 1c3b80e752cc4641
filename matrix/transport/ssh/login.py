"""Logs in with an agent's keys, key files or a password, asking on the terminal where it must."""

import atexit
import contextlib
import getpass
import socket
import termios
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob, UnknownKeyType

from matrix.errors import TargetError
from matrix.transport.ssh.settings import Hop

_TRIES = 3
_TYPING_S = 600
_terminal = threading.RLock()  # one question at a time


class Refused(TargetError):
    """The server is the right one, but let nobody in."""


class Secrets:
    """What the user typed, held in memory until the run ends so that a second connection need not ask again."""

    def __init__(self) -> None:
        self.keys: dict[Path, paramiko.PKey | None] = {}
        self.passwords: dict[Hop, str] = {}


class Login:
    """paramiko takes this as its `auth_strategy`."""

    def __init__(self, hop: Hop, secrets: Secrets) -> None:
        self._hop = hop
        self._secrets = secrets
        self._methods = ["none"]  # those that the server would take next
        self._unasked = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        hop = self._hop
        self._try(transport, lambda: transport.auth_none(hop.user))
        with contextlib.ExitStack() as stack:
            keys = self._keys(_agent_keys(hop.agent, stack))
            while "publickey" in self._methods and (key := next(keys, None)):
                self._try(transport, lambda: transport.auth_publickey(hop.user, key))
        for _ in range(_TRIES):
            if {"password", "keyboard-interactive"} & set(self._methods):
                self._by_password(transport)
        if not transport.is_authenticated():
            unasked = " A password or passphrase cannot be asked for without a terminal." if self._unasked else ""
            raise Refused(
                f"{hop.name} refused the login as {hop.user}.{unasked} Load your key with `ssh-add`, or install it "
                f"with `ssh-copy-id`, until `{hop.command}` works."
            )

    def _try(self, transport: paramiko.Transport, attempt: Callable[[], list[str]]) -> bool:
        if not transport.is_active():  # the server tired of waiting for a question's turn
            raise EOFError
        try:
            self._methods = attempt()
        except paramiko.BadAuthenticationType as error:
            self._methods = error.allowed_types
            return False
        except paramiko.SSHException as error:
            if "timeout" in str(error) or (self._methods == ["none"] and not transport.is_active()):
                raise
            if not transport.is_active():  # too many tries
                self._methods = []
            return False
        return True

    def _keys(self, in_agent: list[paramiko.AgentKey]) -> Iterator[paramiko.PKey]:
        """A server allows about six tries, so the keys named for this host come first, and questions last."""
        locked = []
        for file in self._hop.identities:
            public = _public_half(file)
            if held := [key for key in in_agent if key.get_base64() == public]:
                in_agent = [key for key in in_agent if key.get_base64() != public]
                yield from self._certified(held[0], file)
                continue
            try:
                yield from self._certified(self._secrets.keys.get(file) or paramiko.PKey.from_path(file), file)
            except (TypeError, paramiko.PasswordRequiredException):
                locked.append(file)
            except (OSError, ValueError, paramiko.SSHException, UnknownKeyType):
                continue
        if not self._hop.identities_only:
            yield from in_agent
        for file in locked:
            if key := self._unlock(file):
                yield from self._certified(key, file)

    def _certified(self, key: paramiko.PKey, file: Path) -> Iterator[paramiko.PKey]:
        """The key with each certificate that may be for it, and then bare."""
        for certificate in (*self._hop.certificates, Path(f"{file}-cert.pub")):
            with contextlib.suppress(OSError, ValueError):
                yield _presenting(key, PublicBlob.from_file(str(certificate)))
        yield _presenting(key, None)

    def _unlock(self, file: Path) -> paramiko.PKey | None:
        with _terminal:
            for _ in range(0 if file in self._secrets.keys else _TRIES):
                passphrase = self._ask(f"Passphrase for {file}: ")
                if not passphrase:
                    break
                with contextlib.suppress(ValueError, paramiko.SSHException, UnknownKeyType):
                    self._secrets.keys[file] = paramiko.PKey.from_path(file, passphrase.encode())  # type: ignore[arg-type]
                    break
            return self._secrets.keys.get(file) if self._unasked else self._secrets.keys.setdefault(file, None)

    def _by_password(self, transport: paramiko.Transport) -> None:
        hop, typed = self._hop, []

        def answer(prompt: str) -> str:
            if "password" not in prompt.lower():  # a one-time code is no use twice
                return self._ask(f"({hop.name}) {prompt}")
            typed.append(self._secrets.passwords.pop(hop, "") or self._ask(f"({hop.name}) {prompt}"))
            return typed[-1]

        def converse(title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
            return [answer(f"{instructions} {prompt}".lstrip()) for prompt, _ in prompts]

        if hop not in self._secrets.passwords and not self._can_ask():
            return
        if "keyboard-interactive" in self._methods:
            transport.auth_timeout = _TYPING_S  # the user types while the server's answer is awaited
            accepted = self._try(transport, lambda: transport.auth_interactive(hop.user, converse))
            if accepted or typed:
                self._secrets.passwords |= {hop: typed[-1]} if accepted and typed else {}
                return
        if "password" in self._methods:
            password = answer(f"Password for {hop.user}: ")
            if self._try(transport, lambda: transport.auth_password(hop.user, password)):
                self._secrets.passwords[hop] = password

    def _can_ask(self) -> bool:
        self._unasked = not (self._hop.may_ask and _guard_terminal())
        return not self._unasked

    def _ask(self, prompt: str) -> str:
        with _terminal, contextlib.suppress(EOFError):
            if self._can_ask():
                return getpass.getpass("".join(filter(str.isprintable, prompt)))
        return ""


def _guard_terminal() -> bool:
    """Whether there is a terminal. Its echo is restored at exit, since Ctrl-C abandons a thread's question."""
    try:
        with _terminal:
            terminal = Path("/dev/tty").open("rb", buffering=0)  # noqa: SIM115 - needed until exit
            atexit.register(termios.tcsetattr, terminal, termios.TCSANOW, termios.tcgetattr(terminal))
    except (OSError, termios.error):
        return False
    return True


def _public_half(file: Path) -> str | None:
    """An IdentityFile may itself be a public key, to pick one of an agent's."""
    try:
        return Path(f"{str(file).removesuffix('.pub')}.pub").read_text().split()[1]
    except (OSError, ValueError, IndexError):
        return None


def _presenting(key: paramiko.PKey, certificate: PublicBlob | None) -> paramiko.PKey:
    twin = object.__new__(type(key))  # a copy, since hosts share unlocked keys
    vars(twin).update(vars(key), public_blob=certificate)
    return twin


def _agent_keys(path: str | None, stack: contextlib.ExitStack) -> list[paramiko.AgentKey]:
    agent = AgentSSH()  # paramiko.Agent knows only SSH_AUTH_SOCK, not IdentityAgent
    with contextlib.suppress(OSError, paramiko.SSHException):
        if path:
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(path)
            agent._connect(connection)  # type: ignore[attr-defined]
    for key in agent.get_keys():
        if "-cert-" in key.name:
            vars(key)["inner_key"] = None  # or paramiko would present the bare key
    return list(agent.get_keys())
