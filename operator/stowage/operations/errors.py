"""The ways in which an operation fails. A call that the API server refuses raises `ApiError` instead."""

from stowage.errors import StowageError


class InvalidInput(StowageError):
    """An argument or a file is malformed."""


class NotFound(StowageError):
    """The thing that was named does not exist."""


class Ambiguous(StowageError):
    """The name matches more than one thing."""


class Forbidden(StowageError):
    """The user may not read something that the operation needs."""


class Refused(StowageError):
    """The request cannot be carried out in the cluster's present state."""


class Changed(Refused):
    """The cluster is no longer as it was when the change was planned."""


class Unfinished(StowageError):
    """The operation failed after it had stored something."""


class TimedOut(StowageError):
    """The change is stored, but the operation stopped waiting for its result."""


class NotInstalled(StowageError):
    def __init__(self) -> None:
        super().__init__(
            "Stowage's CRDs are not installed in this cluster; install the Helm chart, or run `stowage crds apply`"
        )
