"""The errors that users see."""

import contextlib
import signal
import sys
from collections.abc import Iterator

# What a bucket's client raises that is no OSError, by module. TensorFlow's other errors are not about files.
_OF_BUCKETS = {
    "tensorflow.python.framework.errors_impl": (
        "AbortedError",
        "DeadlineExceededError",
        "FailedPreconditionError",
        "NotFoundError",
        "PermissionDeniedError",
        "UnauthenticatedError",
        "UnavailableError",
    ),
    "gcsfs.retry": ("HttpError",),
    "google.auth.exceptions": ("GoogleAuthError",),
    "google.api_core.exceptions": ("GoogleAPIError",),
}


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
    """epath serves gs:// through TensorFlow or gcsfs, and passes on their errors. So does Orbax with Google's."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, tuple(_errors_of_buckets())):
            raise
        raise OSError(" ".join(str(error).split()).rstrip(".")) from error


def _errors_of_buckets() -> Iterator[type[Exception]]:
    """Of the clients that have been imported."""
    for module, names in _OF_BUCKETS.items():
        if module in sys.modules:
            yield from (getattr(sys.modules[module], name) for name in names)
