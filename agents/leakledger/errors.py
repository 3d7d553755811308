"""The error that a user can act on."""


class UserError(Exception):
    """Shown as one line with no traceback: what happened, to what, and the next step."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status
