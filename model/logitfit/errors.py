"""The library's exceptions. Each message names the cause and what to do about it."""


class LogitError(Exception):
    """The root of every error that the library raises on purpose."""


class InputError(LogitError, ValueError):
    """The data or the options cannot be used as they are."""


class TooLargeError(InputError):
    """The input is past a stated limit of size."""


class FitError(LogitError):
    """The fit ran and gave no model that can be trusted."""
