import json
import os
import signal
import subprocess
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from obstore.exceptions import PermissionDeniedError
from obstore.store import S3Store

from tests.support.servers import find_program
from tests.support.service import free_port, wait_until

SECRETS = {"LOGITD_API_KEYS": "one,two", "POSTGRES_PASSWORD": "p@ss/word", "S3_SECRET_KEY": "secret"}


@pytest.fixture
def config(run_tool):
    def run(*files, env=SECRETS):
        chosen = [f"--file=deploy/{name}" for name in ("compose.yaml", *files)]
        return run_tool(
            find_program("docker-compose"),
            *chosen,
            "--env-file=/dev/null",
            "config",
            "--format=json",
            env=env,
        )

    return run


def services(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_only_the_api_is_published_and_only_on_loopback(config):
    ports = {name: service["ports"] for name, service in services(config()).items() if "ports" in service}
    assert list(ports) == ["api"]
    assert [port["host_ip"] for port in ports["api"]] == ["127.0.0.1"]


def test_the_api_and_the_worker_share_the_database_and_the_store(config):
    stack = services(config())
    api, worker = stack["api"]["environment"], stack["worker"]["environment"]
    assert worker.items() < api.items()
    assert worker["PGPASSWORD"] == stack["postgres"]["environment"]["POSTGRES_PASSWORD"] == "p@ss/word"
    assert stack["objects"]["environment"].items() < worker.items()


def test_the_store_is_off_the_network_and_sends_no_telemetry(config):
    stack = services(config())
    assert stack["objects"]["network_mode"] == "none"
    assert "-master.telemetry=false" in stack["objects"]["command"]
    assert stack["worker"]["environment"]["AWS_ENDPOINT_URL"] == "http://s3:8333"
    [mount] = stack["s3"]["volumes"]
    assert (mount["source"], mount["target"], mount["read_only"]) == ("objects", "/data", True)


@pytest.mark.skipif(not psutil.LINUX, reason="listens on 127.0.0.2")
def test_the_store_offers_other_containers_one_port_which_checks_keys(config, tmp_path_factory):
    """Runs the three services' commands, with 127.0.0.2 for a container's address on the network."""
    stack, folder, port = services(config()), tmp_path_factory.mktemp("data"), free_port()
    weed, keys = find_program("weed"), stack["objects"]["environment"]
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    swaps = {"0.0.0.0": "127.0.0.2", ":8333": f":{port}", ":9333": ":{}.{}".format(*ports.values())}
    swaps |= {"/data": str(folder), "$$": "$"}

    def command(service):
        words = stack[service]["command"]
        for old, new in swaps.items():
            words = [word.replace(old, new) for word in words]
        return words

    def start(*words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = running.enter_context(psutil.Popen(words, env=keys, start_new_session=True, **quiet))
        running.callback(os.killpg, process.pid, signal.SIGKILL)
        return process

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/healthz", trust_env=False).is_success

    def client(secret):
        options = {"access_key_id": keys["AWS_ACCESS_KEY_ID"], "secret_access_key": secret}
        return S3Store("logitd", endpoint=url, client_options={"allow_http": True}, **options)

    url = f"http://127.0.0.2:{port}"
    assert {"-ip=127.0.0.1", "-master.telemetry=false"} <= set(command("objects"))
    assert ",bind=127.0.0.2," in " ".join(command("s3"))
    with ExitStack() as running:
        options = ports | {"master.electionTimeout": "1s", "volume.max": 8, "volume.minFreeSpace": "100MiB"}
        processes = [
            start(weed, *command("objects"), *(f"-{name}={value}" for name, value in options.items())),
            start(find_program("socat"), *command("s3")),
        ]
        wait_until(answers, interval=0.1)
        path = {"PATH": f"{weed.parent}:{os.defpath}"}
        subprocess.run([*stack["bucket"]["entrypoint"], *command("bucket")], env=path, check=True, timeout=60)

        sockets = [socket for process in processes for socket in process.net_connections()]
        listening = {socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN}
        assert [address for address in listening if address.ip != "127.0.0.1"] == [("127.0.0.2", port)]

        store, content = client(SECRETS["S3_SECRET_KEY"]), os.urandom(12 * 2**20)
        store.put("rows", content)
        assert bytes(store.get("rows").bytes()) == content
        for method, path in (("GET", "/"), ("GET", "/logitd/rows"), ("PUT", "/logitd/more")):
            assert httpx.request(method, url + path, trust_env=False).status_code == 403
        with pytest.raises(PermissionDeniedError):
            client("wrong").get("rows")


def test_the_gpu_variant_changes_only_the_worker(config):
    plain, gpu = services(config()), services(config("compose.gpu.yaml"))
    assert [name for name in gpu if gpu[name] != plain[name]] == ["worker"]
    assert gpu["worker"]["build"]["args"] == {"ACCELERATOR": "cuda"}
    assert gpu["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(config, secret):
    done = config(env={name: value for name, value in SECRETS.items() if name != secret})
    assert done.returncode != 0
    assert secret in done.stderr
