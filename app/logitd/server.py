"""`logitd serve` and `logitd worker`. Imports are late, so that the API never loads JAX."""

import gc
import multiprocessing
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa
import structlog
import uvicorn

from logitd.http.access import is_loopback
from logitd.platform.database.disk import draw_on_reserve, keep_reserve
from logitd.platform.database.engine import create_engine
from logitd.platform.database.migrate import NewerDatabaseError, migrate
from logitd.platform.logs import configure_logs
from logitd.platform.processes.children import Supervised, limit_heaps, stop_with_parent, yield_the_cpu
from logitd.platform.processes.ledger import WORKER_ROW, Ledger
from logitd.platform.settings import Settings
from logitfit.base.machine import cores

# The API waits for its worker only so long, since one that cannot start must not stop scoring.
_WORKER_START_SECONDS = 10

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    limit_heaps(settings.memory_limit)
    configure_logs(settings)
    if not (is_loopback(settings.host) or settings.has_keys or settings.no_auth):
        raise SystemExit(
            f"Listening on {settings.host} with no keys would let anyone in. "
            "Set LOGITD_API_KEYS, or pass --no-auth if something else guards the service."
        )
    _prepare_database(settings)
    listener = _listen(settings)
    ledger, patience = (
        Ledger(settings.memory_limit, settings.api_processes),
        2 * settings.worker_timeout_seconds,
    )
    ledger.expect_worker(0 if settings.no_worker else _WORKER_START_SECONDS)
    children = [] if settings.no_worker else [Supervised(patience, run_worker, settings, ledger)]
    if settings.api_processes > 1:
        _share_metrics(settings, listener)
        children += [
            Supervised(patience, run_further_api, settings, ledger, index, listener)
            for index in range(1, settings.api_processes)
        ]

    def stop_children() -> None:
        for child in children:
            child.ask_to_stop()

    host, port = listener.getsockname()[:2]
    log.info("listening", docs=f"http://{f'[{host}]' if ':' in host else host}:{port}/docs")
    try:
        run_api(settings, ledger, 0, listener, stop_children)
    finally:
        stop_children()
        for child in children:
            child.wait(settings.drain_seconds)
    # Python would wait for every thread, and one may be in a call whose request is gone.
    os._exit(0)


def work(settings: Settings) -> None:
    limit_heaps(settings.memory_limit)
    configure_logs(settings)
    _prepare_database(settings)
    run_worker(settings, Ledger(settings.memory_limit))


def run_worker(settings: Settings, ledger: Ledger) -> None:
    _set_up_process(settings)
    if multiprocessing.parent_process():
        yield_the_cpu()
    # JAX would otherwise take three quarters of a card's memory at its first use.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from logitd.platform.backend import open_backend
    from logitd.platform.processes.budget import Budget
    from logitd.worker.runner import Worker

    gc.freeze()
    Worker(open_backend(settings), Budget(ledger, WORKER_ROW)).run()


def run_api(
    settings: Settings,
    ledger: Ledger,
    index: int,
    listener: socket.socket,
    on_stop: Callable[[], None] = lambda: None,
) -> None:
    _set_up_process(settings)
    from logitd.api import create_app
    from logitd.http.protocol import Protocol
    from logitd.services import open_services

    services = open_services(settings, ledger, index)
    Protocol.read_timeout = settings.read_timeout_seconds

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            services.waiters.drain()
            on_stop()
            await super().shutdown(sockets)

    config = uvicorn.Config(
        create_app(services),
        http=Protocol,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        # Longer than most load balancers keep an idle connection, so that they close it first.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.drain_seconds,
    )
    # Having drained, uvicorn raises the signal again for the handler that it found.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    # Left to the collector, the imported modules would cost some request a pause of tens of milliseconds.
    gc.freeze()
    with suppress(KeyboardInterrupt):
        Server(config).run([listener])


def run_further_api(settings: Settings, ledger: Ledger, index: int, listener: socket.socket) -> None:
    run_api(settings, ledger, index, listener)
    os._exit(0)


def _set_up_process(settings: Settings) -> None:
    configure_logs(settings)
    stop_with_parent(signal.SIGTERM)
    # Arrow and BLAS would start a thread for each of the host's cores, whatever the container may use.
    os.environ.setdefault("OMP_NUM_THREADS", str(cores()))


def _prepare_database(settings: Settings) -> None:
    try:
        draw_on_reserve(settings)
        database = create_engine(settings)
        while not _migrated(database):
            time.sleep(1)
    except NewerDatabaseError as error:
        raise SystemExit(str(error)) from None
    except OSError as error:
        raise SystemExit(f"Cannot use the data folder {settings.data_dir}: {error.strerror}.") from None
    database.dispose()
    keep_reserve(settings)


def _migrated(database: sa.Engine) -> bool:
    try:
        migrate(database)
    except sa.exc.OperationalError as error:
        log.warning("waiting for the database", cause=str(error.orig).partition("\n")[0])
        return False
    return True


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise SystemExit(
            f"Cannot listen on {settings.host}:{settings.port}: {reason}. Try another --port or --host."
        ) from None


def _share_metrics(settings: Settings, listener: socket.socket) -> None:
    """prometheus_client reads this variable when it is imported."""
    folder = settings.data_dir / "metrics" / f"{socket.gethostname()}-{listener.getsockname()[1]}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
