"""One attempt at one job: load, fit, and record how it ended."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from dataclasses import replace

import sqlalchemy as sa
import structlog

from logitd.datasets.service import read_dataset
from logitd.jobs import states
from logitd.jobs.spec import stored_spec
from logitd.jobs.states import Attempt
from logitd.payloads.storage import load_examples
from logitd.platform.backend import Backend
from logitd.platform.checksums import content_of
from logitd.platform.problems import Problem, as_problem
from logitd.platform.processes.budget import Budget
from logitd.platform.processes.ledger import Shortage, mebibytes
from logitd.platform.storage import dataset_key, input_key
from logitd.registry.versions import pack
from logitfit.base.progress import Listener, Progress
from logitfit.data import Examples
from logitfit.engine import programs
from logitfit.model.records import Model
from logitfit.training import train

_REPORT_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_SHORT_JOB_SECONDS = 2
_QUIET_SECONDS = 60
_LOADING, _WAITING = Progress("loading", 0.0), Progress("waiting for memory", 0.0)


log = structlog.get_logger()


class _Lapsed(Exception):
    """The job was cancelled, or given to another worker."""


class _Outstayed(Exception):
    """The job is too slow for the short lane, where others are waiting."""


def run_attempt(backend: Backend, budget: Budget, attempt: Attempt, must_yield: Callable[[], bool]) -> None:
    listener = _Listener(backend, attempt, must_yield)
    quiet_since: float | None = None

    def work() -> None:
        model = _fit(backend, attempt, listener)
        packed, warnings = pack(model), model.warnings
        done = Progress("done", 1.0, model.iterations, model.history[-1].loss if model.history else None)
        del model  # Makes room for the database's copies of it.
        through_outages(lambda: states.succeed(backend, attempt, packed, warnings, done))

    def wait_for_memory(shortage: Shortage) -> None:
        nonlocal quiet_since
        listener(_WAITING)
        # With no other task to wait for, the memory is held by the models that are being served.
        if quiet_since is None or budget.ledger.has_claims:
            quiet_since = time.monotonic()
        elif time.monotonic() - quiet_since > _QUIET_SECONDS:
            raise Problem(
                413,
                f"{shortage.purpose} needs about {mebibytes(shortage.size)} of memory, more than scoring "
                f"leaves of {mebibytes(budget.ledger.limit)}. Send less, or raise LOGITD_MEMORY_LIMIT.",
            )

    try:
        budget.run(work, wait_for_memory)
    except _Lapsed:
        log.info("job abandoned", job=attempt.job.id)
    except _Outstayed:
        log.info("job moved to the long lane", job=attempt.job.id)
        # DBOS refuses to enqueue in a transaction from a workflow's context.
        Context().run(through_outages, lambda: states.move_to_long_lane(backend, attempt), (503, 507))
    except Exception as error:
        problem = as_problem(error) or Problem(
            500, "The fit failed unexpectedly. The worker's log has the cause."
        )
        if problem.status >= 500:
            log.error("job failed", job=attempt.job.id, exc_info=error)
        through_outages(lambda: states.fail(backend, attempt, problem), (503, 507))


def through_outages[T](action: Callable[[], T], statuses: tuple[int, ...] = (503,)) -> T:
    """Repeat the action until the database or the object store is back."""
    while True:
        try:
            return action()
        except Exception as error:
            if (problem := as_problem(error)) is None or problem.status not in statuses:
                raise
            log.warning("waiting to retry", cause=problem.detail)
            time.sleep(_RETRY_SECONDS)


def _fit(backend: Backend, attempt: Attempt, listener: Listener) -> Model:
    job, started = attempt.job, time.monotonic()

    def load() -> Examples:
        listener(_LOADING)
        return _load(backend, attempt)

    examples = through_outages(load)
    loading = time.monotonic() - started
    model = train(examples, stored_spec(job.spec), listener, backend.settings.input_limits)
    queued = max(job.started_at - job.created_at, 0.0)
    total = queued + time.monotonic() - started
    return replace(
        model, timings=replace(model.timings, queued=queued, load=loading + model.timings.load, total=total)
    )


def _load(backend: Backend, attempt: Attempt) -> Examples:
    job, storage = attempt.job, backend.storage
    stored = read_dataset(storage.checked_path(dataset_key(job.dataset_id))) if job.dataset_id else None
    if stored is not None and not job.has_inline:
        return Examples(stored)
    return load_examples(content_of(storage.checked_path(input_key(job.id))), stored)


class _Listener:
    """Records progress now and then, and stops the fit when its time is up or the job is no longer ours."""

    def __init__(self, backend: Backend, attempt: Attempt, must_yield: Callable[[], bool]) -> None:
        self._backend, self._attempt, self._must_yield = backend, attempt, must_yield
        self._started = self._reported = time.monotonic()
        # Only fitting counts against the short lane: not compiling, loading, or waiting for anything.
        self._fitting_seconds = 0.0
        self._resumed: float | None = None

    def __call__(self, progress: Progress) -> None:
        limit = self._backend.settings.max_job_seconds
        if time.monotonic() - self._started > limit:
            detail = f"The job ran past the limit of {limit:g} seconds."
            raise Problem(422, f"{detail} Ask for less work, or raise LOGITD_MAX_JOB_SECONDS.")
        if self._resumed is not None:
            self._fitting_seconds += _time_less_compiling() - self._resumed
        if time.monotonic() - self._reported >= _REPORT_SECONDS:
            self._report(progress)
        self._resumed = None if progress is _LOADING or progress is _WAITING else _time_less_compiling()

    def _report(self, progress: Progress) -> None:
        if progress.loss is not None and not math.isfinite(progress.loss):
            progress = replace(progress, loss=None)
        with suppress(sa.exc.SQLAlchemyError):
            if not states.report(self._backend, self._attempt, progress):
                raise _Lapsed
            if self._fitting_seconds > _SHORT_JOB_SECONDS and self._must_yield():
                raise _Outstayed
        self._reported = time.monotonic()


def _time_less_compiling() -> float:
    return time.monotonic() - programs.compile_seconds()
