"""What `ssh HOST` would do. OpenSSH reads the configuration, because fabric ignores Include and misreads Match."""

import os
import pwd
import re
import shlex
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from matrix.errors import TargetError

_MAX_JUMPS = 8


@dataclass(frozen=True, kw_only=True)
class Hop:
    """One server, and the way to it."""

    name: str  # as the user wrote it
    command: str = field(compare=False)  # logs in to it by hand
    host: str
    port: int
    user: str
    key_name: str  # its name in known_hosts
    known_hosts: tuple[Path, ...]  # the user's files
    global_known_hosts: tuple[Path, ...]
    accepts_new_key: bool
    hashes_names: bool
    identities: tuple[Path, ...]
    certificates: tuple[Path, ...]
    identities_only: bool
    agent: str | None  # its socket
    may_ask: bool
    timeout: float | None
    proxy_command: str | None
    via: "Hop | None"


def resolve(destination: str, config: Path | None, jumps: str = "", depth: int = 0) -> Hop:
    if depth > _MAX_JUMPS:
        raise TargetError(f"ProxyJump goes round in a loop at {destination}. Give the jump host `ProxyJump none`.")
    command = ["ssh", *(["-F", str(config)] if config else []), *(["-J", jumps] if jumps else [])]
    values = _ask_openssh(command, destination)
    one = {key: found[0] for key, found in values.items() if found[0] != "none"}
    host, port = one["hostname"], int(one["port"])
    me = pwd.getpwuid(os.getuid())  # ssh takes ~ from here, not from HOME
    tokens = {
        "%": "%", "d": me.pw_dir, "h": host, "i": str(me.pw_uid), "k": one.get("hostkeyalias", host),
        "L": socket.gethostname().split(".")[0], "l": socket.gethostname(), "n": one.get("host", destination),
        "p": str(port), "r": one["user"], "u": me.pw_name,
    }  # fmt: skip

    def expand(text: str) -> str:
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    def paths(names: list[str]) -> tuple[Path, ...]:
        expanded = (os.path.expandvars(expand(re.sub("^~(?=/)", "%d", name))) for name in names)
        return tuple(Path(name) for name in expanded if name not in ("", "none"))

    agent = values.get("identityagent", ["SSH_AUTH_SOCK"])[0].replace("SSH_AUTH_SOCK", "", 1)
    earlier, _, last = one.get("proxyjump", "").rpartition(",")
    return Hop(
        name=destination,
        command=shlex.join([*command, destination]),
        host=host,
        port=port,
        user=one["user"],
        key_name=one.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        # These lists are printed with spaces between paths, which may hold spaces too.
        known_hosts=paths(re.split(" (?=[/~])", one.get("userknownhostsfile", ""))),
        global_known_hosts=paths(re.split(" (?=[/~])", one.get("globalknownhostsfile", ""))),
        accepts_new_key=one["stricthostkeychecking"] in ("false", "accept-new"),
        hashes_names=one["hashknownhosts"] == "yes",
        identities=paths(values.get("identityfile", [])),
        certificates=paths(values.get("certificatefile", [])),
        identities_only=one["identitiesonly"] == "yes",
        agent=next(map(str, paths([agent])), None) if agent not in ("", "$") else os.environ.get("SSH_AUTH_SOCK"),
        may_ask=one["batchmode"] == "no",
        timeout=float(one.get("connecttimeout", 0)) or None,
        proxy_command=expand(one["proxycommand"]) if "proxycommand" in one else None,
        via=resolve(_as_destination(last), config, earlier, depth + 1) if last else None,
    )


def _as_destination(jump: str) -> str:
    """A jump host may be written host:port, which ssh takes as a destination only in a URL."""
    return f"ssh://{jump}" if ":" in jump and not jump.startswith("ssh://") else jump


def _ask_openssh(command: list[str], destination: str) -> dict[str, list[str]]:
    try:
        done = subprocess.run(
            [*command, "-GT", "--", destination], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise TargetError("The ssh program, which reads your SSH settings, is missing. Install OpenSSH.") from error
    if done.returncode:
        raise TargetError(
            f"ssh cannot use {destination}: {done.stderr.strip()[-500:]}. Fix the target's `ssh` or its SSH settings."
        )
    values: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        values.setdefault(key, []).append(value)
    return values
