"""The error that users see."""


class UserError(ValueError):
    """A mistake that the user can fix. The message names the cause and the fix, and needs no traceback."""
