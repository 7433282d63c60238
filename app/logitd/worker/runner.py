"""The worker: takes jobs from DBOS, keeps a heartbeat, and hands its jobs back when told to stop."""

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

import sqlalchemy as sa
import structlog
from dbos import DBOS, DBOSPortableJSONSerializer

from logitd.jobs import states
from logitd.platform import roster
from logitd.platform.backend import Backend
from logitd.platform.database.counters import increase
from logitd.platform.database.tables import new_id
from logitd.platform.processes.budget import Budget
from logitd.platform.queue import APPLICATION, APPLICATION_VERSION, LANES, WORKFLOW
from logitd.platform.settings import MIB
from logitd.worker import upkeep
from logitd.worker.fitting import run_attempt, through_outages
from logitd.worker.programs import give_all_back, most_when_idle, warm_up
from logitfit.engine import programs, runtime

_TIDY_SECONDS = 60
_IDLE_SECONDS = 1.0
# Until then, the next job may reuse the pages of the last.
_KEEP_MEMORY_SECONDS = 10
# What XLA keeps once it has compiled anything.
_COMPILER_BYTES = 80 * MIB
# DBOS frees a job's slot a moment after the job returns, so the lane is woken a few times.
_WAKE_DELAYS = (0.004, 0.008, 0.03, 0.1)

log = structlog.get_logger()


class Worker:
    def __init__(self, backend: Backend, budget: Budget) -> None:
        self._backend, self._budget, self._id = backend, budget, new_id()
        self._short_jobs_wait = False
        self._is_lean = True
        self._exit_code = 0
        self._stopping = threading.Event()
        # Taken for good at the stop, after which nothing may claim a job, end a workflow or beat.
        self._on_duty = threading.Lock()
        self._lanes: dict[str, threading.Lock] = {lane: threading.Lock() for lane in LANES}
        self._freed_lanes: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._running: list[str] = []
        self._last_busy = time.monotonic()
        self._compiles_counted = 0
        self._pulse = roster.Pulse(backend.settings.worker_timeout_seconds)

    def run(self) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        settings = self._backend.settings
        programs.keep_in(settings.compile_cache_dir or settings.data_dir / "compiled")
        runtime.cards()  # Starts JAX, whose memory counts as the worker's own.
        self._budget.enter(_COMPILER_BYTES)
        if settings.warm_up:
            arguments = (self._budget, lambda: bool(self._running))
            threading.Thread(target=warm_up, args=arguments, daemon=True).start()
        through_outages(lambda: roster.lock_for_life(settings, self._id), (507,))
        through_outages(self._beat, (503, 507))
        beat_seconds = min(1.0, settings.worker_timeout_seconds / 5)
        self._repeat(self._beat, beat_seconds)
        self._repeat((settings.data_dir / "worker-alive").touch, 5)
        through_outages(self._launch_queues, (503, 507))
        self._repeat(self._take_over, beat_seconds)
        self._repeat(self._wake_freed_lane, 0)
        self._repeat(self._watch_short_lane, _IDLE_SECONDS / 2)
        self._repeat(self._keep_lean, _IDLE_SECONDS)
        self._repeat(lambda: upkeep.tidy(self._backend), min(_TIDY_SECONDS, settings.orphan_grace_seconds))
        log.info("worker started", worker=self._id, pid=os.getpid())
        self._budget.ledger.expect_worker(0)
        while not self._stopping.wait(0.2):
            pass
        self._stop()

    def _launch_queues(self) -> None:
        database = self._backend.database
        # A launch that an outage cut short cannot be resumed.
        DBOS.destroy(destroy_registry=True)
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._id,
                "system_database_url": database.url.render_as_string(hide_password=False),
                "system_database_engine": database,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )

        # Crashes are counted on the job, where a clean hand-back can be told from one.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        def run_job(job_id: str, lane: str) -> None:
            self._work_on(job_id, lane)

        DBOS.launch()
        for lane in LANES:
            DBOS.register_queue(lane, worker_concurrency=1, polling_interval_sec=0.5)
        self._backend.signals.listen(queued=DBOS.wake_queue)

    def _work_on(self, job_id: str, lane: str) -> None:
        def claim() -> states.Attempt | None:
            with self._on_duty:
                return states.claim(self._backend, job_id, self._id)

        self._running.append(job_id)
        try:
            with self._turn(job_id, lane):
                if attempt := through_outages(claim, (503, 507)):
                    log.info("job started", job=job_id, attempt=attempt.job.attempt, lane=lane)
                    run_attempt(
                        self._backend,
                        self._budget,
                        attempt,
                        lambda: lane == "short" and self._short_jobs_wait,
                    )
        finally:
            with self._on_duty:
                self._last_busy, self._is_lean = time.monotonic(), False
                self._running.remove(job_id)
                self._freed_lanes.put(lane)
                # Only a new process can use the card again. A job beside this one first ends on the CPU.
                if not (self._running or runtime.cards_answer()):
                    log.error("stopping, since a GPU no longer answers")
                    self._exit_code = 1
                    self._stopping.set()

    @contextmanager
    def _turn(self, job_id: str, lane: str) -> Iterator[None]:
        """A job's last try has the worker to itself, so that it never fails for another job's crash."""
        alone = through_outages(lambda: states.is_on_its_last_try(self._backend, job_id, self._id))
        with ExitStack() as held:
            for name in LANES if alone else [lane]:
                held.enter_context(self._lanes[name])
            yield

    def _wake_freed_lane(self) -> None:
        lane = self._freed_lanes.get()
        for delay in _WAKE_DELAYS:
            time.sleep(delay)
            # A wake costs a few milliseconds, which a job that has taken the lane meanwhile would feel.
            if not self._lanes[lane].locked():
                DBOS.wake_queue(lane)
            if not self._freed_lanes.empty():
                return

    def _beat(self) -> None:
        began, compiles = time.monotonic(), programs.compile_count()
        with self._on_duty, self._backend.database.begin() as connection:
            roster.beat(connection, self._id)
            if compiles > self._compiles_counted:
                increase(connection, "compiles", compiles - self._compiles_counted)
        self._compiles_counted = compiles
        self._pulse.record(began)

    def _take_over(self) -> None:
        if upkeep.take_over_from_the_dead(self._backend, self._pulse):
            for lane in LANES:
                DBOS.wake_queue(lane)

    def _watch_short_lane(self) -> None:
        self._short_jobs_wait = self._lanes["short"].locked() and upkeep.has_waiting_jobs("short")

    def _keep_lean(self) -> None:
        is_idle = not self._running and time.monotonic() - self._last_busy > _KEEP_MEMORY_SECONDS
        is_short, row = self._budget.ledger.is_short, self._budget.row
        if (is_idle and not self._is_lean) or is_short:
            self._is_lean = is_idle
            # Programs come back from the cache on disk, so they may not crowd out other work.
            if give_all_back() > (row.rest if is_short else most_when_idle(self._budget)) and not row.ceiling:
                programs.forget()
                give_all_back()

    def _repeat(self, chore: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    chore()
                except Exception:
                    log.warning("upkeep failed, and will be tried again", exc_info=True)
                self._stopping.wait(seconds)

        threading.Thread(target=loop, daemon=True).start()

    def _stop(self) -> NoReturn:
        """Leave the workflows pending: with this worker off the roster, the next one takes them at once."""
        self._on_duty.acquire(timeout=10)
        with suppress(sa.exc.SQLAlchemyError), self._backend.database.begin() as connection:
            states.hand_back(connection, self._id)
            roster.leave(connection, self._id)
        log.info("worker stopped", worker=self._id, handed_back=sorted(self._running))
        # A fit in compiled code cannot be interrupted, and there is nothing left to save.
        os._exit(self._exit_code)
