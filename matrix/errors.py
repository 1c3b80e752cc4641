"""The two kinds of trouble that are not a model's result."""


class UsageError(Exception):
    """Bad input. The message names the file, the cause and the remedy; the command exits 2."""


class TargetError(Exception):
    """Infrastructure trouble, which says nothing about a model. The message names the cause and the remedy."""

    def __init__(self, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry  # whether another attempt could go better
