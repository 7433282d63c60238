"""Real PostgreSQL and S3 servers on loopback, for as long as a `with` block lasts."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
from obstore.store import S3Store

from tests.support.service import free_port, wait_until

_ROOT = Path(__file__).parents[2]


def find_program(name):
    """Skips the test if the program is absent, except in CI."""
    folders = [
        os.environ["PATH"],
        _ROOT / ".tools/bin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1],
    ]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return Path(found).resolve()


@contextmanager
def frozen(process):
    """It and its children neither answer nor close their connections, as when a machine hangs."""
    parent = psutil.Process(process.pid)
    parent.suspend()
    family = [parent, *parent.children(recursive=True)]
    try:
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.suspend()
        yield
    finally:
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.resume()


class Postgres:
    def __init__(self):
        self.programs, self.port = find_program("initdb").parent, free_port()
        # PostgreSQL refuses to run as root.
        self._run_as = {"user": "nobody"} if os.geteuid() == 0 else {}

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="logitd-postgres-"))
        if self._run_as:
            shutil.chown(self._folder, **self._run_as)
        initdb = [self.programs / "initdb", "-U", "logitd", "-A", "trust", "-E", "UTF8", "--no-sync", "data"]
        subprocess.run(initdb, cwd=self._folder, check=True, capture_output=True, **self._run_as)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        command = [
            self.programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        self.process = subprocess.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL, **self._run_as)
        wait_until(self._answers)

    def stop(self):
        """Abruptly: the next start has to recover from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        """Its URL."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://logitd@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        assert self.process.poll() is None, "PostgreSQL ended"
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True


class ObjectStore:
    """SeaweedFS, with one bucket. Clients always get the endpoint and keys, so they look nowhere else."""

    def __init__(self):
        self._program, self._port = find_program("weed"), free_port()
        self._keys = {"accessKey": "logitd", "secretKey": secrets.token_hex(16)}
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self._keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": self._keys["secretKey"],
        }

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="logitd-s3-"))
        identity = {
            "name": "logitd",
            "credentials": [self._keys],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        options = {
            **ports,
            "s3.port": self._port,
            "s3.port.iceberg": 0,
            "s3.config": "s3.json",
            "s3.localSocket": self._folder / "s3.sock",
            "filer.localSocket": self._folder / "filer.sock",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self._folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.electionTimeout": "1s",
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
        }
        command = [self._program, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        self.process = subprocess.Popen(
            command, cwd=self._folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            wait_until(lambda: self._makes_bucket(ports["filer.port"]), interval=0.1)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._folder)

    def new_url(self):
        return f"s3://logitd/{secrets.token_hex(4)}"

    def client(self, url):
        config = {name.lower(): value for name, value in self.environment.items()}
        return S3Store.from_url(url, config=config, client_options={"allow_http": True})

    def keys(self, url):
        return {item["path"] for item in self.client(url).list().collect()}

    def _makes_bucket(self, filer_port):
        assert self.process.poll() is None, "SeaweedFS ended"
        with suppress(httpx.TransportError), httpx.Client(trust_env=False) as client:
            client.get(self.environment["AWS_ENDPOINT_URL"])
            return client.post(f"http://127.0.0.1:{filer_port}/buckets/logitd/").is_success
