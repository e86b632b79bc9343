"""The error that users are meant to read."""


class InputError(ValueError):
    """Bad input or settings. The message is one sentence that names the cause."""
