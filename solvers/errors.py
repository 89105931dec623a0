"""The error that every layer raises for input the user can correct."""


class InputError(ValueError):
    """Bad data or settings. The message is one line and names the cause."""
