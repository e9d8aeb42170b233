"""The errors that users see."""


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the fix, and needs no traceback."""


class Diverged(UserError):
    """A loss or a weight is no longer finite."""


class Preempted(Exception):
    """Training was told to stop, and has saved."""
