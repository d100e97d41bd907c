"""The error that a user can mend."""


class ShortlistError(Exception):
    """Bad input, config or state. The message is one line that names the cause and the mend.

    The command line prints it with no traceback, and the gateway sends it as a problem
    document with `code` and `status`.
    """

    def __init__(self, message: str, code: str = "invalid_request", status: int = 422) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
