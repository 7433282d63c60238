"""The tables as they stand. A change here needs a migration. Times are seconds since 1970."""

import secrets
import time
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Column, Table

type AnyRow = sa.Row[*tuple[Any, ...]]

metadata = sa.MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("id", sa.String, primary_key=True),
    Column("created_at", sa.Double, nullable=False),
    Column("document", sa.JSON, nullable=False),
)

# A name's row outlives its versions, so that their numbers are never reused.
models = Table(
    "models",
    metadata,
    Column("name", sa.String, primary_key=True),
    Column("last_version", sa.Integer, nullable=False),
    # Rises whenever a ref under this name may have changed its meaning.
    Column("revision", sa.Integer, nullable=False),
)

# The whole model is in its row, so a version exists whole or not at all.
versions = Table(
    "versions",
    metadata,
    Column("name", sa.String, primary_key=True),
    Column("version", sa.Integer, primary_key=True),
    Column("created_at", sa.Double, nullable=False),
    Column("job_id", sa.String, unique=True),
    Column("summary", sa.JSON, nullable=False),
    Column("document", sa.LargeBinary, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", sa.String, primary_key=True),
    Column("alias", sa.String, primary_key=True),
    Column("version", sa.Integer, nullable=False),
    Column("updated_at", sa.Double, nullable=False),
)

alias_moves = Table(
    "alias_moves",
    metadata,
    Column("id", sa.Integer, primary_key=True),
    Column("name", sa.String, nullable=False, index=True),
    Column("alias", sa.String, nullable=False),
    Column("version", sa.Integer),
    Column("previous_version", sa.Integer),
    Column("note", sa.String),
    Column("forced", sa.Boolean, nullable=False),
    Column("moved_at", sa.Double, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", sa.String, primary_key=True),
    Column("status", sa.String, nullable=False, index=True),
    Column("name", sa.String, nullable=False),
    Column("version", sa.Integer),
    Column("spec", sa.LargeBinary, nullable=False),
    Column("dataset_id", sa.String),
    Column("has_inline", sa.Boolean, nullable=False),
    Column("idempotency_key", sa.String, unique=True),
    Column("body_hash", sa.String),
    # Only the latest attempt may write to the job, which shuts out a worker that was taken for dead.
    Column("attempt", sa.Integer, nullable=False),
    Column("crashes", sa.Integer, nullable=False),
    Column("worker_id", sa.String),
    Column("progress", sa.JSON, nullable=False),
    Column("warnings", sa.JSON, nullable=False),
    Column("error", sa.JSON),
    Column("created_at", sa.Double, nullable=False),
    Column("started_at", sa.Double),
    Column("finished_at", sa.Double, index=True),
)
UNFINISHED = jobs.c.finished_at.is_(None)

workers = Table(
    "workers",
    metadata,
    Column("id", sa.String, primary_key=True),
    Column("seen_at", sa.Double, nullable=False),
)

# Totals that outlive the workers and jobs that they count, and `identity`, this database's random number.
counters = Table(
    "counters",
    metadata,
    Column("name", sa.String, primary_key=True),
    Column("value", sa.BigInteger, nullable=False),
)


def new_id() -> str:
    """A unique id that sorts by time."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"
