"""The errors that users see."""

import signal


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
