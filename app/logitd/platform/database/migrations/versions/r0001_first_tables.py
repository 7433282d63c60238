"""The first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("id", sa.String, primary_key=True),
        Column("created_at", sa.Double, nullable=False),
        Column("document", sa.JSON, nullable=False),
    )
    op.create_table(
        "models",
        Column("name", sa.String, primary_key=True),
        Column("last_version", sa.Integer, nullable=False),
        Column("revision", sa.Integer, nullable=False),
    )
    op.create_table(
        "versions",
        Column("name", sa.String, primary_key=True),
        Column("version", sa.Integer, primary_key=True),
        Column("created_at", sa.Double, nullable=False),
        Column("job_id", sa.String, unique=True),
        Column("summary", sa.JSON, nullable=False),
        Column("document", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "aliases",
        Column("name", sa.String, primary_key=True),
        Column("alias", sa.String, primary_key=True),
        Column("version", sa.Integer, nullable=False),
        Column("updated_at", sa.Double, nullable=False),
    )
    op.create_table(
        "alias_moves",
        Column("id", sa.Integer, primary_key=True),
        Column("name", sa.String, nullable=False, index=True),
        Column("alias", sa.String, nullable=False),
        Column("version", sa.Integer),
        Column("previous_version", sa.Integer),
        Column("note", sa.String),
        Column("forced", sa.Boolean, nullable=False),
        Column("moved_at", sa.Double, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("id", sa.String, primary_key=True),
        Column("status", sa.String, nullable=False, index=True),
        Column("name", sa.String, nullable=False),
        Column("version", sa.Integer),
        Column("spec", sa.LargeBinary, nullable=False),
        Column("dataset_id", sa.String),
        Column("has_inline", sa.Boolean, nullable=False),
        Column("idempotency_key", sa.String, unique=True),
        Column("body_hash", sa.String),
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
    op.create_table(
        "workers",
        Column("id", sa.String, primary_key=True),
        Column("seen_at", sa.Double, nullable=False),
    )
    op.create_table(
        "counters",
        Column("name", sa.String, primary_key=True),
        Column("value", sa.BigInteger, nullable=False),
    )
