from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from logitd.registry.refs import MAX_VERSION


class Rollback(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    note: str | None = Field(None, max_length=2000, pattern=r"^[^\x00]*$")
    """Why, for the history."""
    expected_version: int | None = Field(None, ge=0, le=MAX_VERSION)
    """Refuse unless the alias now points at this version. 0 means that it must not exist."""


class Move(Rollback):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 1, "note": "First release"}]})

    version: int = Field(ge=1, le=MAX_VERSION, strict=True)
    force: bool = False
    """Move even if the version reads rows differently or has other labels."""


class PastMove(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    version: int | None
    """Null where the alias was deleted."""
    previous_version: int | None
    note: str | None
    forced: bool
    moved_at: datetime


class Alias(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    alias: str
    version: int
    ref: str
    updated_at: datetime
    history: list[PastMove]
    """The latest moves, newest first."""
