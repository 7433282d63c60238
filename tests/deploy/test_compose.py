import json

import pytest

from tests.support.servers import find_program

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
