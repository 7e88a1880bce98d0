"""The exit statuses, and the error that gives the status of a wrong call."""

from netdsl.errors import Error

FAULT, WRONG_CALL, BUG, INTERRUPTED, PIPE_CLOSED = 1, 2, 70, 130, 141


class UsageError(Error):
    """A wrong call, as opposed to a fault in the user's files."""
