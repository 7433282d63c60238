"""A waiting job's `weight_type` was stored even if its request had none. Stated, it splits counts."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    jobs = sa.table("jobs", sa.column("id"), sa.column("status"), sa.column("spec", sa.LargeBinary))
    connection = op.get_bind()
    for job in connection.execute(sa.select(jobs).where(jobs.c.status.in_(["queued", "running"]))).all():
        spec = json.loads(job.spec)
        if spec.get("weight_type") == "frequency":
            unstated = json.dumps(spec | {"weight_type": None}).encode()
            connection.execute(jobs.update().where(jobs.c.id == job.id).values(spec=unstated))
