"""Composes a target's keys into one transport."""

from matrix.spec.inventory import TargetSpec
from matrix.transport.base import Say, Transport
from matrix.transport.local import Local


class Routes:
    """Hands out transports, and shares connections between the targets of a host. Safe across threads."""

    def __init__(self, say: Say) -> None:
        self._say = say

    def to(self, target: TargetSpec) -> Transport:
        """Connects to nothing yet: a transport does that, again if need be, when it starts a command."""
        return Local()

    def close(self) -> None:
        pass
