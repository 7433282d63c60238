"""The rules of the budget. `tests.drills.memory` measures how well they hold."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from logitd.http.intake import Counted, Intake
from logitd.jobs import states
from logitd.platform.problems import Problem
from logitd.platform.processes import budget as budgets
from logitd.platform.processes import ledger as ledgers
from logitd.platform.processes.budget import Budget, patience
from logitd.platform.processes.helpers import Helpers
from logitd.platform.processes.ledger import WORKER_ROW, Ledger, Shortage, api_row
from logitd.platform.settings import GIB, MIB, Settings
from logitd.worker import fitting
from logitfit.base.memory import reserve
from tests.support.examples import TOY, TOY_CSV
from tests.support.service import Process, Service, ok, refused, wait_until

# Nothing is allocated, and beside such sizes what the processes really hold does not matter.
LIMIT, MOST = 120 * GIB, 70 * GIB


@pytest.fixture
def ledger():
    return Ledger(LIMIT, api_processes=1)


def test_a_claim_is_refused_only_while_another_process_holds_the_memory(ledger):
    worker, api = Budget(ledger, WORKER_ROW), Budget(ledger, api_row(0))
    with worker.claim(MOST, "A fit"):
        with pytest.raises(Shortage) as raised, api.claim():
            reserve(MOST, "A model")
        assert raised.value.size >= MOST and ledger.is_short
        with api.claim(MOST // 4, "A smaller model"):
            pass
    with api.claim(MOST, "A model"):
        assert api.row.ceiling >= MOST
    assert [row.ceiling for row in ledger.rows] == [0] * len(ledger.rows)


def test_a_tasks_steps_do_not_add_up(ledger):
    budget = Budget(ledger, WORKER_ROW)
    with budget.claim():
        for size in (MOST, MOST // 2, MOST):
            reserve(size, "A batch")
        assert MOST <= budget.row.ceiling < 1.1 * MOST


def test_two_tasks_that_each_hold_half_of_what_they_need_both_finish(ledger):
    budget, both_began = Budget(ledger, WORKER_ROW), threading.Barrier(2)

    def work(tries):
        reserve(MOST * 2 // 3, "Reading")
        tries.append(None)
        if len(tries) == 1:
            both_began.wait(30)
        reserve(MOST, "Fitting")
        return "done"

    with ThreadPoolExecutor(2) as lanes:
        results = [lanes.submit(budget.run, partial(work, []), patience()) for _ in "12"]
    assert [result.result() for result in results] == ["done", "done"] and budget.row.ceiling == 0


def test_a_helpers_task_waits_or_is_told_when_to_return_or_that_it_can_never_fit(
    ledger, tmp_path, monkeypatch
):
    helpers, worker = Helpers(Settings(data_dir=tmp_path), ledger, api_row(0) + 1), Budget(ledger, WORKER_ROW)

    async def scenario():
        with pytest.raises(
            Problem, match=r"Reading needs about 122,8\d\d MiB.*limit of 122,880 MiB"
        ) as never:
            await helpers.run(partial(reserve, LIMIT, "Reading"), try_here=True)
        with worker.claim(MOST, "A fit"):
            waiting = asyncio.create_task(helpers.run(partial(reserve, MOST, "Reading")))
            assert await helpers.run(partial(sum, [1, 2])) == 3
            assert not waiting.done()
        await waiting
        monkeypatch.setattr(budgets, "_PATIENCE_SECONDS", 0)
        with worker.claim(MOST, "A fit"), pytest.raises(Problem, match="other work holds") as later:
            await helpers.run(partial(reserve, MOST, "Reading"))
        assert (never.value.status, later.value.status, later.value.headers) == (
            413,
            429,
            {"Retry-After": "5"},
        )

    try:
        asyncio.run(scenario())
    finally:
        helpers.close()


def hoard():
    held = []
    while len(held) < 2000:
        held.append(b"x" * MIB)


def test_a_task_that_outgrows_its_estimate_is_stopped_and_refused(tmp_path):
    helpers = Helpers(Settings(data_dir=tmp_path), Ledger(512 * MIB, api_processes=1), api_row(0) + 1)
    try:
        with pytest.raises(Problem, match="limit of 512 MiB"):
            asyncio.run(helpers.run(hoard))
    finally:
        helpers.close()


def test_bodies_in_flight_share_a_part_of_the_limit():
    intake = Intake(Settings(memory_limit=48 * MIB))

    async def receive():
        return {"body": bytes(MIB), "more_body": True}

    async def scenario():
        first, second, third = (Counted(intake, receive, "/datasets", b"", 9 * MIB) for _ in "123")
        for body in (first, first, first, second):
            await body()
        with pytest.raises(Problem) as raised:
            await third()
        assert raised.value.status == 429
        first.release()
        await third()

    asyncio.run(scenario())


def test_jobs_that_are_waited_for_hold_no_room_for_bodies(tmp_path):
    body = json.dumps(TOY).ljust(MIB)
    with Service(tmp_path / "data", "--no-worker", memory_limit=GIB) as service, ExitStack() as polls:
        for count in range(1, 51):
            poll = polls.enter_context(socket.create_connection(("127.0.0.1", service.port)))
            head = f"POST /train?wait=600 HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MIB}\r\n\r\n"
            poll.sendall((head + body).encode())
            wait_until(lambda count=count: len(service.api.items("/jobs")) == count)


def test_long_options_do_not_come_back_into_the_api(api):
    request = {"model": "any", "X": [[1]], "keep": ["k" * 2 * MIB]}
    refused(api.post("/predict", json=request), "beside the rows", status=413)


def test_a_job_fails_once_only_scoring_is_in_its_way(monkeypatch):
    backend = SimpleNamespace(settings=Settings())
    ledger, job = Ledger(LIMIT, api_processes=1), SimpleNamespace(id="job", attempt=1)
    failures = []
    monkeypatch.setattr(fitting, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(fitting, "_fit", lambda *_: reserve(MOST, "Fitting"))
    monkeypatch.setattr(states, "report", lambda *_: True)
    monkeypatch.setattr(states, "fail", lambda *call: failures.append(call[2]))
    monkeypatch.setattr(ledgers, "resident", lambda pid: MOST if pid else 0)
    ledger.rows[api_row(0)].pid = 1
    fitting.run_attempt(backend, Budget(ledger, WORKER_ROW), states.Attempt(job), lambda: False)
    [problem] = failures
    assert problem.status == 413 and "more than scoring leaves" in problem.detail


def test_a_small_service_refuses_what_cannot_fit_and_goes_on(tmp_path):
    own_keys = {"data": [{f"k{row}": 1, "y": row % 2} for row in range(15_000)], "target": "y"}
    levels = [f"t{row % 2900}" for row in range(11_600)]
    wide = {"data": {"town": levels, "y": [0] * 5800 + [1] * 5800}, "target": "y", "features": ["town"]}
    with Service(tmp_path / "data", memory_limit="1GiB", warm_up=True, max_unpack_ratio=10**6) as service:
        api = service.api
        refused(api.post("/train", json=own_keys), "MiB of memory", "limit of 1,024 MiB", status=413)
        assert api.train(dataset=api.upload(TOY_CSV)["id"], target="y")["converged"]
        refused(api.post("/train", json=wide), "Fitting 11,600 rows of 2,899 terms", status=413)
        wait_until(lambda: "warmed up" in service.log)
        assert "restarting" not in service.log
    # An API cannot know the memory of a worker elsewhere.
    with (
        Service(tmp_path / "data", "--no-worker") as service,
        Process(service.data_dir, "worker", memory_limit=GIB),
    ):
        job = service.api.job(**wide)
        assert (job["error"]["status"], job["crashes"]) == (413, 0) and "1,024 MiB" in job["error"]["detail"]
        assert ok(service.api.post("/train?wait=60", json=TOY))["status"] == "succeeded"


def test_a_service_waits_for_its_worker_only_so_long(monkeypatch):
    ledger, now = ledgers.Ledger(2**30), ledgers.time.monotonic()
    assert not ledger.awaits_worker
    ledger.expect_worker(1000)
    assert ledger.awaits_worker
    with monkeypatch.context() as patch:
        patch.setattr(ledgers.time, "monotonic", lambda: now + 2000)
        assert not ledger.awaits_worker
    ledger.expect_worker(0)
    assert not ledger.awaits_worker
