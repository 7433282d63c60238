import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.service import Service, free_port

pytestmark = pytest.mark.usefixtures("trained")


def test_models_and_versions_are_listed_and_shown(logitd, trained):
    assert "cli:1" in logitd("models").stdout
    assert "in-sample" in logitd("models", "cli").stdout
    assert [item["ref"] for item in json.loads(logitd("models", "cli", "--json").stdout)] == ["cli:1"]
    assert logitd("show", "cli:1").stdout == logitd("show", "cli", "--all").stdout == trained.stdout


def test_a_release_and_its_rollback(logitd, tmp_path):
    logitd("export", "cli", "-o", tmp_path / "cli.json")
    for version in (1, 2):
        assert f"released:{version}" in logitd("import", tmp_path / "cli.json", "--name", "released").stdout
        logitd("alias", "set", "released", "production", version, "--note", f"[red]try {version}")
    logitd("alias", "set", "released", "production", 1, "--expected-version", 1, status=1)
    assert (
        logitd("alias", "rollback", "released", "production").stdout
        == "released@production is now released:1.\n"
    )
    assert "[red]try 2" in logitd("alias", "list", "released").stdout
    assert logitd("show", "released").stdout.startswith("released:1")
    assert "force" in logitd("alias", "delete", "released", "production", status=1).stderr
    logitd("alias", "delete", "released", "production", "--force")
    assert logitd("show", "released").stdout.startswith("released:2")


def test_reports_and_exports_are_saved(api, logitd, tmp_path):
    for command, name, route in (("report", "r.html", "report"), ("export", "m.onnx", "export?format=onnx")):
        logitd(command, "cli", "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes() == api.get(f"/models/cli/{route}").content
    query = f"SELECT {logitd('export', 'cli', '--format', 'sql').stdout} FROM (SELECT 'red' AS colour)"
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(query).fetchone() == pytest.approx([0.75])


@pytest.mark.parametrize("ref", ["nowhere", "a b?c#d", "..", ""])
def test_an_unknown_model_is_a_message(logitd, ref):
    assert "no model" in logitd("show", ref, status=1).stderr


def test_a_service_that_is_not_there_is_a_message(logitd):
    assert "logitd serve" in logitd("models", "--url", f"127.0.0.1:{free_port()}", status=1).stderr
    assert "URL" in logitd("models", "--url", "http://127.0.0.1:port", status=1).stderr


def test_the_key_comes_from_an_option_or_a_variable(logitd, tmp_path):
    big = tmp_path / "big.csv"
    big.write_text("x,y\n" + "1,0\n" * 5_000_000)
    with Service(tmp_path / "data", "--no-worker", api_keys="sesame", max_upload_bytes=1000) as locked:
        assert "LOGITD_KEY" in logitd("train", big, "--target", "y", status=1, LOGITD_URL=locked.url).stderr
        assert logitd("models", "--json", "--key", "sesame", LOGITD_URL=locked.url).stdout == "[]\n"
        done = logitd("train", big, "--target", "y", "--url", locked.url, status=1, LOGITD_KEY="sesame")
        assert "LOGITD_MAX_UPLOAD_BYTES" in done.stderr


def test_the_client_imports_nothing_heavy():
    code = "import sys, logitd.cli.client_commands; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pyarrow", "pydantic", "fastapi", "sqlalchemy", "jax"} & set(modules.split())
