"""MLServer, the peer for serving, in an environment of its own."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.service import free_port, wait_until

ENVIRONMENT = Path(__file__).parent.parent / ".tools" / "mlserver"
PACKAGES = ["mlserver==1.7.*", "mlserver-sklearn==1.7.*"]

# Fitted over there, since a joblib file loads only in the scikit-learn that wrote it.
FIT = """
import joblib, numpy, sklearn.linear_model
table = numpy.load("table.npz")
joblib.dump(sklearn.linear_model.LogisticRegression().fit(table["X"], table["y"]), "model.joblib")
"""


def install():
    if not (ENVIRONMENT / "bin" / "mlserver").exists():
        # It supports no newer Python.
        create = [
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "--channel",
            "conda-forge",
            "python=3.12",
            "pip",
        ]
        subprocess.run([*create, "--prefix", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "python", "-m", "pip", "install", "-q", *PACKAGES], check=True)


@contextmanager
def mlserver(folder):
    """Serves a model of `folder/table.npz` in one process, and gives the URL that scores it."""
    install()
    subprocess.run([ENVIRONMENT / "bin" / "python", "-c", FIT], cwd=folder, check=True)
    ports = {name: free_port() for name in ("http_port", "grpc_port", "metrics_port")}
    settings = {"host": "127.0.0.1", "parallel_workers": 0, "debug": False, **ports}
    model = {"name": "peer", "implementation": "mlserver_sklearn.SKLearnModel", "parameters": {"uri": "."}}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    url = f"http://127.0.0.1:{ports['http_port']}/v2/models/peer"
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("MLSERVER_", "OTEL_"))
    }

    def is_ready():
        assert process.poll() is None, (folder / "mlserver.log").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/ready", trust_env=False).is_success

    with (folder / "mlserver.log").open("w") as log:
        command = [ENVIRONMENT / "bin" / "mlserver", "start", "."]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_until(is_ready, interval=0.2)
        yield f"{url}/infer"
    finally:
        process.kill()
        process.wait()
