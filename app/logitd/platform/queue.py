"""The API's end of the DBOS queues."""

from typing import Literal

import sqlalchemy as sa
from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

APPLICATION = "logitd"
# DBOS recovers only the workflows of its own version, so this must not follow the release.
APPLICATION_VERSION = "1"
WORKFLOW = "train"

# A worker runs one job from each lane at a time, so short jobs do not wait behind long ones.
Lane = Literal["short", "long"]
LANES: tuple[Lane, ...] = ("short", "long")


def workflow_ids(job_id: str) -> tuple[str, str]:
    return job_id, f"{job_id}-moved"


class JobQueue:
    def __init__(self, database: sa.Engine) -> None:
        self._client = DBOSClient(
            system_database_engine=database,
            serializer=DBOSPortableJSONSerializer(),
            application_name=APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )

    def enqueue(self, connection: sa.Connection, job_id: str, lane: Lane, moved: bool = False) -> None:
        """A job that has `moved` from the short lane has a second workflow."""
        options = EnqueueOptions(
            workflow_name=WORKFLOW,
            queue_name=lane,
            workflow_id=workflow_ids(job_id)[moved],
            app_version=APPLICATION_VERSION,
        )
        self._client.enqueue_in_transaction(connection, options, job_id, lane)
