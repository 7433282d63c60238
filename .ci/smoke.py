"""Starts the logitd installed beside this Python, and uses each part that needs a packaged file."""

import math
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx


def wait_until_ready(api: httpx.Client, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            api.get("/health/ready").raise_for_status()
            return
        except httpx.HTTPError:
            time.sleep(0.2)
    sys.exit("logitd serve did not become ready.")


def train_and_score(api: httpx.Client) -> None:
    examples = {"model": "smoke", "X": [[0]] * 4 + [[1]] * 4, "y": [1, 0, 0, 0, 1, 1, 1, 0]}
    job = api.post("/train?wait=60", json=examples).json()
    assert job["status"] == "succeeded", job
    scored = api.post("/predict", json={"model": "smoke", "X": [[1]]}).json()
    assert math.isclose(scored["probabilities"][0], 0.75, abs_tol=1e-6), scored
    for path in ("/docs", "/models/smoke/report", "/models/smoke/export?format=onnx"):
        api.get(path).raise_for_status()


with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
command = [Path(sys.executable).with_name("logitd"), "serve", "--host", "127.0.0.1", "--port", str(port)]
with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen(command, cwd=folder) as server,
    httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90) as api,
):
    try:
        wait_until_ready(api, server)
        train_and_score(api)
    finally:
        server.terminate()
print("logitd trained and scored.")
