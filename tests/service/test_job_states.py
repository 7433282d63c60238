"""In any order of claims, cancels, hand-backs and stale results, a job ends exactly once."""

import sqlalchemy as sa
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from logitd.jobs import states
from logitd.platform.database.migrate import migrate
from logitd.platform.database.tables import counters, jobs, new_id, versions
from logitd.platform.problems import Problem
from logitd.registry.versions import Packed
from logitfit.base.progress import Progress

WORKERS = st.sampled_from("abc")


class JobLife(RuleBasedStateMachine):
    attempts = Bundle("attempts")

    def __init__(self, backend):
        super().__init__()
        self.backend, self.id = backend, new_id()
        self.status, self.holder, self.crashes = "queued", None, 0
        blank = {"spec": b"", "has_inline": False, "attempt": 0, "crashes": 0, "progress": {}, "warnings": []}
        with backend.database.begin() as connection:
            connection.execute(counters.delete())
            connection.execute(
                jobs.insert().values(id=self.id, name="m", status="queued", created_at=0, **blank)
            )

    def holds(self, attempt):
        return self.status == "running" and attempt is self.holder

    @rule(target=attempts, worker=WORKERS)
    def claim(self, worker):
        attempt = states.claim(self.backend, self.id, worker)
        if self.status not in states.ENDINGS:
            self.crashes += self.status == "running" and self.holder.job.worker_id != worker
            self.status, self.holder = "failed" if self.crashes == 3 else "running", attempt
        assert (attempt is None) == (self.status in states.ENDINGS)
        return attempt or multiple()

    @rule(attempt=attempts)
    def report(self, attempt):
        assert states.report(self.backend, attempt, Progress("fitting", 0.5)) == self.holds(attempt)

    @rule(attempt=attempts)
    def succeed(self, attempt):
        states.succeed(self.backend, attempt, Packed({}, b"{}"), [], Progress("done", 1))
        self.status = "succeeded" if self.holds(attempt) else self.status

    @rule(attempt=attempts)
    def fail(self, attempt):
        states.fail(self.backend, attempt, Problem(422, "No fit."))
        self.status = "failed" if self.holds(attempt) else self.status

    @rule()
    def cancel(self):
        states.cancel(self.backend, self.id)
        self.status = self.status if self.status in states.ENDINGS else "cancelled"

    @rule(worker=WORKERS)
    def hand_back(self, worker):
        with self.backend.database.begin() as connection:
            states.hand_back(connection, worker)
        if self.status == "running" and self.holder.job.worker_id == worker:
            self.status = "queued"

    @invariant()
    def the_records_agree(self):
        with self.backend.database.connect() as connection:
            job = connection.execute(jobs.select().filter_by(id=self.id)).one()
            published = connection.scalars(sa.select(versions.c.version).filter_by(job_id=self.id)).all()
            counted = connection.execute(counters.select()).all()
        assert (job.status, job.crashes) == (self.status, self.crashes)
        assert published == ([job.version] if self.status == "succeeded" else [])
        assert counted == ([(self.status, 1)] if self.status in states.ENDINGS else [])


def test_a_job_ends_exactly_once(backend):
    migrate(backend.database)
    run_state_machine_as_test(
        lambda: JobLife(backend), settings=settings(max_examples=40, stateful_step_count=10)
    )
