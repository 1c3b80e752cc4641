"""The ways in which a job ends early."""


class Ended(Exception):
    status = "error"


class Problem(Ended):
    """The target is not fit for work, which says nothing about a model. The message names the remedy."""


class Failed(Ended):
    """The runtime refused the model. Its reasons are in the log."""

    status = "failed"


class Skipped(Ended):
    """The target cannot do what was asked. The message is the reason."""

    status = "skipped"
