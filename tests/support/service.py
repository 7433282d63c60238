"""Starts and stops real logitd processes, and talks to them."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import httpx
import psutil

# With no cached bytecode, every start would compile JAX and FastAPI from source again.
_NOT_INHERITED = ("LOGITD_", "AWS_", "PYTHONDONTWRITEBYTECODE")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, timeout=90, interval=0.02):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(interval)
    return value


def ok(reply, *statuses):
    assert reply.status_code in (statuses or (200,)), f"HTTP {reply.status_code}: {reply.text[:1000]}"
    return reply.json() if reply.content else None


def refused(reply, *words, status=422):
    """Assert a short problem that holds each of the words, and return its detail."""
    problem = ok(reply, status)
    assert reply.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status and len(reply.content) < 8000
    for word in words:
        assert word in problem["detail"], problem["detail"]
    return problem["detail"]


def _has_jax(process):
    return any("jaxlib" in part.path for part in process.memory_maps())


class Api(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)

    def submit(self, **request):
        return ok(self.post("/train", json=request), 200, 202)

    def finish(self, job):
        for _ in range(6):
            if job["status"] not in ("queued", "running"):
                return job
            job = ok(self.get(f"/jobs/{job['id']}", params={"wait": 30}))
        raise AssertionError(f"the job is still {job['status']}")

    def job(self, **request):
        """The ended job."""
        return self.finish(ok(self.post("/train?wait=30", json=request), 200, 202))

    def train(self, **request):
        """The new model."""
        job = self.job(**request)
        assert job["status"] == "succeeded", job["error"]
        return ok(self.get(f"/models/{job['model']}"))

    def upload(self, content, content_type="text/csv", **options):
        """The new data set."""
        headers = {"Content-Type": content_type}
        return ok(self.post("/datasets", content=content, headers=headers, params=options), 201)

    def predict(self, model, **request):
        return ok(self.post("/predict", json={"model": model, **request}))

    def items(self, path, **query):
        page = ok(self.get(path, params=query))
        rest = self.items(path, **{**query, "cursor": page["next"]}) if page["next"] else []
        return page["items"] + rest


class Process:
    """`logitd ARGUMENTS`. Keywords are settings: `max_rows=5` sets LOGITD_MAX_ROWS."""

    defaults: ClassVar = {"warm_up": False}

    def __init__(self, data_dir, *arguments, environment=None, **settings):
        self.data_dir, self.arguments = Path(data_dir), arguments
        self.data_dir.mkdir(parents=True, exist_ok=True)
        self.log_file = self.data_dir.with_name(f"{self.data_dir.name}-{time.time_ns()}.log")
        settings = {"data_dir": self.data_dir, **self.defaults, **settings}
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            **{f"LOGITD_{name.upper()}": str(value) for name, value in settings.items()},
            **(environment or {}),
        }
        self.process = None

    def launch(self):
        with self.log_file.open("ab") as log:
            command = [sys.executable, "-m", "logitd", *self.arguments]
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        return self

    def start(self):
        return self.launch()

    @property
    def log(self):
        return self.log_file.read_text()

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def helpers(self):
        return [child for child in self._spawned() if not _has_jax(child)]

    def worker(self):
        [worker] = wait_until(lambda: list(filter(_has_jax, self._spawned())))
        return worker

    def _spawned(self):
        return [child for child in self.family()[1:] if "spawn_main" in " ".join(child.cmdline())]

    def kill(self):
        """kill -9 the process and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def terminate(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Service(Process):
    """`logitd serve` on a free loopback port. As a context manager it is ready inside and gone after."""

    def __init__(self, data_dir, *arguments, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(data_dir, "serve", *arguments, port=self.port, **settings)
        self.api = Api(self.url, settings.get("api_keys", "").split(",")[0])

    def start(self):
        return self.launch().wait_until_ready()

    def wait_until_ready(self):
        try:
            wait_until(self._is_ready, interval=0.05)
        except BaseException:
            self.kill()
            raise
        return self

    def _is_ready(self):
        assert self.process.poll() is None, f"the service ended:\n{self.log}"
        with suppress(httpx.TransportError):
            return self.api.get("/health/ready").is_success

    def __exit__(self, *_):
        self.api.close()
        self.kill()
