"""The base of the plain data that callers send and that models store."""

from typing import Any, ClassVar

Label = bool | int | float | str


class Record:
    """Lets the service validate and document a dataclass, while the library imports no pydantic."""

    __slots__ = ()
    __pydantic_config__: ClassVar[Any] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "use_attribute_docstrings": True,
    }
