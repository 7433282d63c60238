"""Every option and limit. Each is read from the variable `LOGITD_<NAME>`."""

from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from logitfit.base.limits import Limits
from logitfit.base.machine import memory_bytes

MIB, GIB = 2**20, 2**30

Keys = Annotated[list[SecretStr], NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LOGITD_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_processes: PositiveInt = 1
    no_worker: bool = False
    data_dir: Path = Path("logitd-data")
    compile_cache_dir: Path | None = None
    database_url: SecretStr | None = None
    storage_url: str | None = Field(None, pattern="^s3://[^/]")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_keys: Keys = []
    predict_keys: Keys = []
    no_auth: bool = False

    memory_limit: ByteSize = Field(default_factory=lambda: ByteSize(memory_bytes()), gt=0)
    max_json_bytes: PositiveInt = 512 * MIB
    max_upload_bytes: PositiveInt = 16 * GIB
    max_unpacked_bytes: PositiveInt = Limits.unpacked_bytes
    max_unpack_ratio: PositiveInt = Limits.unpack_ratio
    max_json_depth: PositiveInt = Limits.json_depth
    max_rows: PositiveInt = Limits.rows
    max_columns: PositiveInt = Limits.columns
    max_sparse_columns: PositiveInt = Limits.sparse_columns
    max_levels: PositiveInt = Limits.levels
    max_terms: PositiveInt = 2_000_000
    max_epochs: PositiveInt = 10_000_000
    max_job_seconds: PositiveFloat = 6 * 3600
    max_queued_jobs: PositiveInt = 1000
    max_cached_models: PositiveInt = 256
    max_cached_model_bytes: PositiveInt = 512 * MIB
    max_cached_file_bytes: PositiveInt = 32 * GIB
    job_retention_seconds: PositiveFloat = 30 * 86400

    worker_timeout_seconds: PositiveFloat = 10
    orphan_grace_seconds: PositiveFloat = 3600
    read_timeout_seconds: PositiveFloat = 30
    drain_seconds: PositiveInt = 20
    warm_up: bool = True

    @field_validator("api_keys", "predict_keys", mode="before")
    @classmethod
    def _split_on_commas(cls, keys: object) -> object:
        return [key.strip() for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys

    @field_validator("database_url")
    @classmethod
    def _require_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        # The parser's own message could quote the password.
        with suppress(ArgumentError, ValueError):
            if not url or make_url(url.get_secret_value()).drivername.startswith("postgres"):
                return url
        raise ValueError("must be postgresql://user:password@host:port/database, or unset for SQLite")

    @field_validator("log_level", mode="before")
    @classmethod
    def _ignore_case(cls, level: str) -> str:
        return level.lower()

    @property
    def scratch_dir(self) -> Path:
        return self.data_dir.resolve() / "scratch"

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.predict_keys)

    @cached_property
    def input_limits(self) -> Limits:
        return Limits(**{limit.name: getattr(self, f"max_{limit.name}") for limit in fields(Limits)})
