"""Starts the logitd installed beside this Python, and uses its API, its commands and the main formats."""

import gzip
import json
import math
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import httpx
import pyarrow as pa
from pyarrow import csv, parquet

LOGITD = Path(sys.executable).with_name("logitd")
TABLE = pa.table({"x": [0] * 4 + [1] * 4, "y": [1, 0, 0, 0, 1, 1, 1, 0]})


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
    for path in ("/docs", "/openapi.json", "/metrics", "/v2/models/smoke"):
        api.get(path).raise_for_status()
    assert api.post("/predict", json={"model": "smoke", "X": [["one"]]}).status_code == 422


def write_workbook(file: Path) -> None:
    """The least that reads as xlsx, since logitd depends on nothing that writes one."""
    head = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in TABLE.column_names)
    rows = "".join("<row><c><v>{x}</v></c><c><v>{y}</v></c></row>".format(**row) for row in TABLE.to_pylist())
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="a" Type="{kind}/{{}}" Target="{{}}"/></Relationships>'
    sheets = '<sheets><sheet name="a" r:id="a"/></sheets>'
    parts = {
        "_rels/.rels": link.format("officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link.format("worksheet", "worksheets/sheet1.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}">{sheets}</workbook>',
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData><row>{head}</row>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(file, "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)


def write_tables(folder: Path) -> list[Path]:
    csv.write_csv(TABLE, folder / "rows.csv")
    (folder / "rows.csv.gz").write_bytes(gzip.compress((folder / "rows.csv").read_bytes()))
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, TABLE.to_pylist())))
    parquet.write_table(TABLE, folder / "rows.parquet")
    with pa.ipc.new_file(folder / "rows.arrow", TABLE.schema) as file:
        file.write_table(TABLE)
    write_workbook(folder / "rows.xlsx")
    return sorted(folder.glob("rows.*"))


def read_formats(api: httpx.Client, files: list[Path]) -> None:
    for file in files:
        dataset = api.post("/datasets", files={"file": file.read_bytes()}).json()
        assert dataset.get("rows") == len(TABLE), (file.name, dataset)
        scored = api.post("/predict", json={"model": "files", "dataset": dataset["id"]}).json()
        assert math.isclose(scored["probabilities"][-1], 0.75, abs_tol=1e-6), (file.name, scored)


def use_commands(url: str, folder: Path) -> None:
    def run(line: str) -> str:
        command = [LOGITD, *line.split(), "--url", url]
        return subprocess.run(command, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout

    assert "--target" in run("train --help")
    assert "files:1" in run("train rows.csv --target y --model files --features x")
    run("train rows.parquet --target y --penalty 0.01 --l1-ratio 1 --folds 2")
    run("alias set files production 1")
    assert "probability" in run("predict files rows.csv --interval 0.9 --explain")
    run("predict files rows.arrow -o scores.parquet")
    assert parquet.read_table(folder / "scores.parquet").num_rows == len(TABLE)
    run("report files -o report.html")
    for ending in ("onnx", "sql", "json"):
        run(f"export files -o model.{ending}")
    run("import model.json")
    assert "files" in run("models")


with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
command = [LOGITD, "serve", "--host", "127.0.0.1", "--port", str(port)]
with (
    tempfile.TemporaryDirectory() as folder,
    subprocess.Popen(command, cwd=folder) as server,
    httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90) as api,
):
    try:
        wait_until_ready(api, server)
        train_and_score(api)
        tables = write_tables(Path(folder))
        use_commands(f"http://127.0.0.1:{port}", Path(folder))
        read_formats(api, tables)
    finally:
        server.terminate()
print("logitd trained and scored.")
