"""The errors that users see."""

import contextlib
import signal
import sys
from collections.abc import Iterator

# TensorFlow's names for what a bucket may answer. Its other errors are not about files.
_OF_STORAGE = (
    "AbortedError",
    "DeadlineExceededError",
    "FailedPreconditionError",
    "NotFoundError",
    "PermissionDeniedError",
    "UnauthenticatedError",
    "UnavailableError",
)


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the fix, and needs no traceback."""


class Diverged(UserError):
    """A loss or a weight is no longer finite."""


class Preempted(Exception):
    """Training was told to stop, and has saved."""

    def __init__(self, step: int, by: signal.Signals) -> None:
        cause = "Ctrl-C" if by == signal.SIGINT else by.name
        super().__init__(f"Stopped by {cause}, after saving step {step:,}. Rerun the command to resume.")
        self.step, self.by = step, by


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Where TensorFlow is installed, epath serves gs:// through it, and passes on its errors, which are no OSError."""
    try:
        yield
    except Exception as error:
        tensorflow = sys.modules.get("tensorflow")
        if not tensorflow or not isinstance(error, tuple(getattr(tensorflow.errors, name) for name in _OF_STORAGE)):
            raise
        raise OSError(" ".join(str(error).split()).rstrip(".")) from error
