"""The library's exceptions. Each message names the cause and what to do about it."""


class LogitError(Exception):
    """The root of every error that the library raises on purpose."""


class InputError(LogitError, ValueError):
    """The data or the options cannot be used as they are."""


class TooLargeError(InputError):
    """The input is past a stated limit of size."""


class DeviceError(LogitError):
    """A GPU failed, or is too small. The same fit may succeed on the CPU."""


class DeviceMemoryError(DeviceError, TooLargeError):
    """The fit needs more memory than the device has free."""


class FitError(LogitError):
    """The fit ran and gave no model that can be trusted."""


class NewerFormatError(LogitError):
    """What was stored cannot be read by this release."""

    def __str__(self) -> str:
        return f"{self.args[0]} was written by a later release of logitd: upgrade this one to use it."
