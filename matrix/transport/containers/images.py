"""Finds an image on a host, pulling it if need be."""

import re
import time
from typing import Any

from docker.errors import APIError

from matrix.errors import TargetError
from matrix.transport.base import Say
from matrix.transport.containers.engine import Engine
from matrix.transport.containers.shell import Shell

_PROGRESS_S = 5
_NEEDS_LOGIN = "denied|unauthorized|authentication|no basic auth|forbidden|toomanyrequests"
_REMEDIES = {
    "no space left": "Free some space there; `docker image prune -a` removes unused images.",
    "not yet valid": "That host's clock is probably wrong: set its date.",
    "no matching manifest": "The image is not made for that host's processor: choose another tag.",
    _NEEDS_LOGIN: "Check the image's name, and run `docker login` on that host if it is private.",
    "not found|unknown|invalid reference": "Check the image's name and tag.",
}


def find(engine: Engine, shell: Shell, name: str, say: Say) -> dict[str, Any]:
    if image := engine.image(name):
        return image
    say(f"Pulling {name} on {shell.name}")
    trouble = _pull(engine, name, lambda progress: say(f"Pulling {name} on {shell.name}: {progress}"))
    if re.search(_NEEDS_LOGIN, trouble, re.IGNORECASE):
        _pull_with_hosts_login(shell, name)
    if image := engine.image(name):
        return image
    remedy = next((text for sign, text in _REMEDIES.items() if re.search(sign, trouble, re.IGNORECASE)), None)
    raise TargetError(
        f"The image {name} is not on {shell.name} and cannot be pulled: {trouble}. "
        + (remedy or "Check that the host can reach the registry, or copy the image with `docker save`."),
        retry=not remedy,
    )


def digest(image: dict[str, Any]) -> str:
    """The registry's digest, with which anyone can pull the same bytes; a local build has only its id."""
    return str(min(image.get("RepoDigests") or [image["Id"]])).rpartition("@")[2]


def _pull(engine: Engine, name: str, say: Say) -> str:
    """Returns what went wrong. The pull is anonymous: the controller's registry logins are not a target's to see."""
    sizes: dict[str, int] = {}
    fetched: dict[str, int] = {}
    due = 0.0
    try:
        for event in engine.pull(name, stream=True, decode=True, auth_config={}):
            if "error" in event:
                return str(event["error"])
            layer, detail = event.get("id", ""), event.get("progressDetail") or {}
            if event.get("status") == "Downloading":
                fetched[layer], sizes[layer] = detail.get("current", 0), detail.get("total", 0)
            elif event.get("status") == "Download complete":
                fetched[layer] = sizes.get(layer, 0)
            if detail and time.monotonic() > due:
                due = time.monotonic() + _PROGRESS_S
                done, total = sum(fetched.values()), sum(sizes.values())
                say(f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB" + (", unpacking" if done >= total else ""))
    except APIError as error:
        return str(error.explanation)
    return ""


def _pull_with_hosts_login(shell: Shell, name: str) -> None:
    process = shell.start('exec docker pull -- "$1"', name)
    while process.read(1 << 16):
        pass
    process.close()
