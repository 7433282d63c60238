"""From upload to stored, through a running service, beside pyarrow's own read of the same file."""

import argparse
import http.client
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.timing import best_time, print_table
from logitfit.files.ingest import ingest
from logitfit.files.options import ReadOptions
from tests.support.service import Service

FORMATS: dict[str, tuple[Callable[..., None], Callable[[Path], pa.Table]]] = {
    "CSV": (csv.write_csv, csv.read_csv),
    "Parquet": (parquet.write_table, parquet.read_table),
}


def make_table(rows: int) -> pa.Table:
    """50 columns: 40 measures, 4 counts, 5 categories and the target."""
    random = np.random.default_rng(0)
    levels = pa.array([f"level {index}" for index in range(30)])
    columns = {f"measure{index}": random.normal(size=rows).round(6) for index in range(40)}
    columns |= {f"count{index}": random.poisson(20, rows) for index in range(4)}
    columns |= {f"category{index}": levels.take(random.integers(30, size=rows)) for index in range(5)}
    return pa.table(columns | {"y": random.integers(2, size=rows)})


def upload(service: Service, file: Path, ids: list[str]) -> None:
    """By sendfile, so that the client takes little of the cores that it shares with the service."""
    connection = http.client.HTTPConnection("127.0.0.1", service.port)
    connection.request("POST", "/datasets", headers={"Content-Length": str(file.stat().st_size)})
    with file.open("rb") as content:
        connection.sock.sendfile(content)
    ids.append(json.load(connection.getresponse())["id"])
    connection.close()


def write_durably(content: bytes, file: Path) -> None:
    with file.open("wb") as stream:
        stream.write(content)
        os.fsync(stream.fileno())
    file.unlink()


def measure(service: Service, folder: Path, sizes: list[int]) -> Iterator[list[str]]:
    file, stored = folder / "table", folder / "stored"
    for name, (write, read) in FORMATS.items():
        before = None
        for rows in sizes:
            write(make_table(rows), file)
            os.sync()
            ids: list[str] = []
            peer = best_time(partial(read, file), budget=4, most=3)
            ours = best_time(partial(upload, service, file, ids), budget=12, most=3)
            for dataset in ids:
                service.api.delete(f"/datasets/{dataset}")
            library = best_time(partial(ingest, file, stored, ReadOptions()), budget=4, most=3)
            disk = best_time(partial(write_durably, stored.read_bytes(), stored), most=2)
            yield [
                f"{name}, {rows:,} × 50, {file.stat().st_size / 1e6:.0f} MB",
                *(f"{seconds * 1000:,.0f} ms" for seconds in (ours, library, disk, peer)),
                f"{ours / peer:.1f}×",
                f"{ours / before:.1f}×" if before else "",
            ]
            before = ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    sizes = [10_000, 100_000] if parser.parse_args().quick else [100_000, 1_000_000]
    header = ["File", "Upload to stored", "Without HTTP or fsync", "A bare durable write of the result"]
    header += ["pyarrow's read", "Upload over pyarrow", "Over a tenth of the rows"]
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder) / "data", "--no-worker") as service:
        print_table(header, measure(service, Path(folder), sizes))


if __name__ == "__main__":
    main()
