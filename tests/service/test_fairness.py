"""One caller against the rest."""

import asyncio
import io
import socket
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from logitd.platform.backend import open_backend
from logitd.platform.database.migrate import migrate
from logitd.platform.queue import JobQueue
from logitd.platform.settings import Settings
from logitd.platform.waiting import Waiters
from logitd.worker import fitting
from logitfit.base.progress import Progress
from tests.support.examples import ENDLESS, TOY
from tests.support.service import Service, ok, wait_until

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="reads memory maps")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Has the model `toy`, and is quick to close a silent connection."""
    with Service(tmp_path_factory.mktemp("fair") / "data", read_timeout_seconds=1) as service:
        service.api.train(**TOY, model="toy")
        yield service


@pytest.fixture
def stuck_request(own):
    """Sends a request, and gives its connection and its helper, which is frozen as if hard at work."""
    content = parquet()

    def send():
        score_parquet(own.api)
        [helper] = [each for each in own.helpers() if each.status() != psutil.STATUS_STOPPED][:1]
        helper.suspend()
        head = (
            b"POST /predict?model=toy HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-parquet\r\n"
        )
        connection = connect(own, head + b"Content-Length: %d\r\n\r\n" % len(content) + content)
        # The request is in that helper once another one answers.
        ok(own.api.get("/models/toy"))
        score_parquet(own.api)
        return connections.enter_context(connection), helper

    with ExitStack() as connections:
        yield send


def parquet():
    """Long enough for the service to pause its reading."""
    pq.write_table(pa.table({"x0": np.random.default_rng(0).random(30_000)}), buffer := io.BytesIO())
    return buffer.getvalue()


def score_parquet(api):
    ok(api.post("/predict?model=toy", content=parquet(), headers={"Content-Type": "application/x-parquet"}))


def connect(service, sent):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=60)
    connection.sendall(sent)
    return connection


def read_to_the_end(connection):
    with connection, connection.makefile("rb") as reply, suppress(ConnectionResetError):
        return reply.read()
    return b""


def test_work_stops_when_its_caller_hangs_up(own, stuck_request):
    connection, helper = stuck_request()
    connection.close()
    wait_until(lambda: not helper.is_running())
    assert '"status": 499' in own.log and '"level": "error"' not in own.log


def test_a_helpers_death_fails_only_its_own_request(own, stuck_request):
    (first, doomed), (second, other) = stuck_request(), stuck_request()
    doomed.kill()
    assert first.recv(12) == b"HTTP/1.1 503"
    other.resume()
    assert second.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /models HTTP/1.1\r\nHo",
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
        b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n200000\r\n"
        + b"a" * 2**20
        + b"aa",
        b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\nGET /hea",
        b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n",
    ],
    ids=["silent", "half a head", "half a body", "half an upload", "half a second head", "answered early"],
)
def test_a_connection_that_stalls_is_closed(own, sent):
    read_to_the_end(connect(own, sent))
    wait_until(lambda: not list((own.data_dir / "scratch").iterdir()))


def test_a_head_that_trickles_in_is_closed(own):
    def is_closed():
        try:
            connection.send(b"a")
        except OSError:
            return True

    with connect(own, b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n\r\nGET /") as connection:
        wait_until(is_closed, interval=0.1)


def test_a_long_poll_is_not_taken_for_a_stalled_connection(own):
    job = own.api.submit(**ENDLESS)
    assert ok(own.api.get(f"/jobs/{job['id']}?wait=2"))["status"] == "running"
    ok(own.api.post(f"/jobs/{job['id']}/cancel"))


def test_all_long_polls_share_one_query(backend):
    migrate(backend.database)
    statements, waiters = [], Waiters()
    sa.event.listen(backend.database, "before_cursor_execute", lambda *call: statements.append(call[2]))

    async def scenario():
        with ExitStack() as polls:
            events = [polls.enter_context(waiters.watch(f"job-{number}")) for number in range(500)]
            watching = asyncio.create_task(waiters.keep_watch(backend.database))
            await events[0].wait()
            watching.cancel()
            assert all(event.is_set() for event in events)

    asyncio.run(scenario())
    assert len(statements) == 1


def test_a_job_that_outstays_the_short_lane_moves_and_blocks_no_small_job(tmp_path):
    with Service(tmp_path / "data", "--no-worker") as service:
        slow = service.api.submit(**ENDLESS)
    with (
        closing(open_backend(Settings(data_dir=tmp_path / "data"))) as backend,
        backend.database.begin() as connection,
    ):
        for table in ("workflow_input", "workflow_status"):
            connection.exec_driver_sql(f"DELETE FROM {table}")
        JobQueue(backend.database).enqueue(connection, slow["id"], "short")
    with Service(tmp_path / "data") as service:
        api = service.api
        wait_until(lambda: '"lane": "short"' in service.log)
        assert api.job(**TOY)["status"] == "succeeded"
        wait_until(lambda: f'"job": "{slow["id"]}", "attempt": 2, "lane": "long"' in service.log)
        assert ok(api.get(f"/jobs/{slow['id']}"))["crashes"] == 0


def test_only_time_spent_fitting_counts_against_the_short_lane(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def slow_report(*_):
        clock.now += 10
        return True

    monkeypatch.setattr(fitting.states, "report", slow_report)
    listener = fitting._Listener(SimpleNamespace(settings=Settings()), None, lambda: True)
    step = Progress("fitting", 0.5)
    for progress, then in [(fitting._LOADING, 60), (fitting._WAITING, 60), (step, 1), (step, 1.5)]:
        listener(progress)
        clock.now += then
    with pytest.raises(fitting._Outstayed):
        listener(step)


def test_many_small_fits_make_a_long_job(own):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    options = {"validation": {"folds": 100}, "hyperparameters": {"penalty": "cv"}}
    job = own.api.submit(X=rows.tolist(), y=[0, 1] * 100, **options)
    wait_until(lambda: f'"job": "{job["id"]}", "attempt": 1, "lane": "long"' in own.log)
    ok(own.api.post(f"/jobs/{job['id']}/cancel"))


def test_abandoned_work_does_not_delay_a_stop(tmp_path):
    with Service(tmp_path / "data", "--no-worker", drain_seconds=600) as service:
        ok(service.api.post("/datasets", content=parquet()), 201)
        service.helpers()[0].suspend()
        content = parquet()
        with connect(
            service,
            b"POST /datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(content)
            + content,
        ):
            wait_until(lambda: list((service.data_dir / "scratch").iterdir()))
        assert service.terminate() == 0
