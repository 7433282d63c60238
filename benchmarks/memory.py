"""What the library reserves, beside the anonymous memory that it then takes. Linux only.

Each case runs in a fresh process, which is sampled from outside.
"""

import argparse
import gzip
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import orjson
import pyarrow as pa
from pyarrow import csv, feather, parquet
from scipy import sparse

from benchmarks.timing import print_table
from logitfit.base.memory import accounted
from logitfit.data import Examples, Matrix, Rows
from logitfit.files.formats import read_batches
from logitfit.files.ingest import ingest
from logitfit.files.options import NO_OPTIONS
from logitfit.files.stored import read_rows, write_rows
from logitfit.fit.feasibility import check
from logitfit.inputs.prepare import prepare
from logitfit.metrics.evaluate import EvaluationOptions, evaluate
from logitfit.options import Hyperparameters, Spec, Validation
from logitfit.scoring.scorer import ScoreOptions, Scorer

Work = Callable[[], object]
Case = Callable[[Path], Callable[[], Work]]
"""Writes its files to a folder. What it gives is called in the fresh process, to load the work to measure."""


def table(rows: int, numbers: int = 0, counts: int = 0, texts: int = 0, levels: int = 30) -> pa.Table:
    """With `levels` at 0, no two texts are the same."""
    random = np.random.default_rng(0)
    columns: dict[str, Any] = {
        f"number{index}": random.normal(size=rows).round(6) for index in range(numbers)
    }
    columns |= {f"count{index}": random.integers(4, size=rows) for index in range(counts)}
    words = pa.array([f"some text {index:x}" for index in range((levels or rows) if texts else 0)])
    for index in range(texts):
        codes = random.integers(levels, size=rows) if levels else random.permutation(rows)
        columns[f"text{index}"] = words.take(codes)
    return pa.table(columns | {"y": random.integers(2, size=rows)})


def matrix(rows: int, columns: int, each: int = 0) -> Matrix:
    """Sparse if it is told how many entries `each` row has."""
    random = np.random.default_rng(0)
    if not each:
        return Matrix(random.normal(size=(rows, columns)))
    places = random.integers(columns, size=rows * each, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * each
    values = sparse.csr_array((random.random(rows * each), places, starts), shape=(rows, columns))
    values.sum_duplicates()
    return Matrix(values)


def write_workbook(rows: pa.Table, file: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [rows.column_names, *zip(*rows.to_pydict().values(), strict=True)]:
        sheet.append(row)
    book.save(file)


def write_recoded(recode: Callable[[bytes], bytes], rows: pa.Table, file: Path) -> None:
    csv.write_csv(rows, file)
    file.write_bytes(recode(file.read_bytes()))


def write_npz(rows: Matrix, file: Path) -> None:
    with file.open("wb") as stream:
        sparse.save_npz(stream, rows.values, compressed=False)


WRITERS: dict[str, Callable[[Any, Path], object]] = {
    "CSV": csv.write_csv,
    "UTF-16 CSV": partial(write_recoded, lambda text: text.decode().encode("utf-16")),
    "gzip CSV": partial(write_recoded, partial(gzip.compress, compresslevel=1)),
    "Parquet": parquet.write_table,
    "Arrow": partial(feather.write_feather, compression="zstd"),
    "JSON": lambda rows, file: file.write_bytes(orjson.dumps(rows.to_pylist())),
    "JSON Lines": lambda rows, file: file.write_bytes(b"\n".join(map(orjson.dumps, rows.to_pylist()))),
    "xlsx": write_workbook,
    "npz": write_npz,
}


def uploading(file: Path) -> Work:
    return partial(ingest, file, file.with_name("ingested"), NO_OPTIONS)


def streaming(file: Path) -> Work:
    return lambda: sum(1 for _ in read_batches(file, NO_OPTIONS))


def examples_in(file: Path) -> Examples:
    rows = read_rows(file)
    is_matrix = isinstance(rows, Matrix)
    return Examples(rows, np.random.default_rng(1).random(rows.values.shape[0]) < 0.5 if is_matrix else None)


def admitting(file: Path, spec: Spec) -> Work:
    examples = examples_in(file)
    return lambda: check(prepare(examples, spec), spec)


def fitting(file: Path, spec: Spec) -> Work:
    import jax

    from logitd.registry.versions import pack
    from logitfit.training import train

    examples = examples_in(file)
    jax.devices()
    return lambda: pack(train(examples, spec))


def scoring(file: Path, options: ScoreOptions | None) -> Work:
    model, examples = pickle.loads(file.with_name("model").read_bytes()), examples_in(file)
    scorer = Scorer(model)
    if options is None:
        return partial(evaluate, model, scorer, examples, EvaluationOptions())
    return lambda: sum(1 for _ in scorer.score([examples.rows], options))


def reading(load: Callable[[Path], Work], kind: str, make: Callable[[], Rows]) -> Case:
    def write(folder: Path) -> Callable[[], Work]:
        WRITERS[kind](make(), folder / "file")
        return partial(load, folder / "file")

    return write


def store(rows: Rows, folder: Path, **options: Any) -> tuple[Path, Spec]:
    """As an upload would, along with the request to train on it."""
    file = folder / "stored"
    if isinstance(rows, Matrix):
        write_rows(rows, file)
    else:
        write_rows(rows, folder / "file")
        ingest(folder / "file", file, NO_OPTIONS)
    validation = Validation(folds=options.pop("folds")) if "folds" in options else None
    target = None if isinstance(rows, Matrix) else "y"
    return file, Spec(target=target, validation=validation, hyperparameters=Hyperparameters(**options))


def training(load: Callable[[Path, Spec], Work], make: Callable[[], Rows], **options: Any) -> Case:
    return lambda folder: partial(load, *store(make(), folder, **options))


def serving(make: Callable[[int], Rows], rows: int, asked: ScoreOptions | None, **options: Any) -> Case:
    def write(folder: Path) -> Callable[[], Work]:
        from logitfit.training import train

        file, spec = store(make(min(rows, 30_000)), folder, **options)
        (folder / "model").write_bytes(pickle.dumps(train(examples_in(file), spec)))
        return partial(scoring, store(make(rows), folder)[0], asked)

    return write


upload, stream = partial(reading, uploading), partial(reading, streaming)
admit, fit = partial(training, admitting), partial(training, fitting)

CASES: dict[str, Case] = {
    "Upload CSV, 300,000 × 50": upload("CSV", lambda: table(300_000, 40, 4, 5)),
    "Upload CSV, 2,000,000 × 10 digits": upload("CSV", lambda: table(2_000_000, counts=9)),
    "Upload CSV, 1,000,000 × 3 distinct texts": upload("CSV", lambda: table(1_000_000, texts=3, levels=0)),
    "Upload CSV, 1,000 × 5,000": upload("CSV", lambda: table(1000, 5000)),
    "Upload UTF-16 CSV, 200,000 × 30": upload("UTF-16 CSV", lambda: table(200_000, 20, 4, 5)),
    "Upload Parquet, 500,000 × 50": upload("Parquet", lambda: table(500_000, 40, 4, 5)),
    "Upload Parquet, 3,000,000 × 10 digits": upload("Parquet", lambda: table(3_000_000, counts=9)),
    "Upload Parquet, 1,000,000 × 3 distinct texts": upload(
        "Parquet", lambda: table(1_000_000, texts=3, levels=0)
    ),
    "Upload Arrow, 500,000 × 50": upload("Arrow", lambda: table(500_000, 40, 4, 5)),
    "Upload JSON, 100,000 × 20": upload("JSON", lambda: table(100_000, 10, 4, 5)),
    "Upload JSON Lines, 200,000 × 20": upload("JSON Lines", lambda: table(200_000, 10, 4, 5)),
    "Upload xlsx, 30,000 × 20": upload("xlsx", lambda: table(30_000, 10, 4, 5)),
    "Upload npz, 10,000,000 entries": upload("npz", lambda: matrix(200_000, 50_000, 50)),
    "Stream CSV, 300,000 × 50": stream("CSV", lambda: table(300_000, 40, 4, 5)),
    "Stream Parquet, 500,000 × 50": stream("Parquet", lambda: table(500_000, 40, 4, 5)),
    "Admit 5,000,000 × 4, 5 folds": admit(lambda: table(5_000_000, 2, 0, 1), folds=5),
    "Admit 20,000 × 2²⁰ sparse": admit(lambda: matrix(20_000, 2**20, 10), penalty=0.01),
    "Fit 1,000 × 10": fit(lambda: table(1000, 10)),
    "Fit 1,000,000 × 50": fit(lambda: table(1_000_000, 50)),
    "Fit 300,000 × 50, 3 folds": fit(lambda: table(300_000, 50), folds=3),
    "Fit 1,000,000 × 8, cv": fit(lambda: table(1_000_000, 8), penalty="cv"),
    "Fit 100,000 rows, 2,000 levels": fit(lambda: table(100_000, 5, texts=1, levels=2000)),
    "Fit 20,000 × 2²⁰ sparse, ridge": fit(lambda: matrix(20_000, 2**20, 10), penalty=0.01),
    "Evaluate 10,000,000 rows": serving(lambda rows: table(rows, 2), 10_000_000, None),
    "Intervals, 1,500 terms": serving(
        lambda rows: table(rows, 5, texts=3, levels=500), 100_000, ScoreOptions(interval=0.95)
    ),
}


def resident(process: int | str = "self") -> int:
    """0 for a process that has ended."""
    found = Path(f"/proc/{process}/status").read_text().partition("RssAnon:")[2].split()
    return int(found[0]) * 1024 if found else 0


def run_here(file: Path) -> None:
    """Writes down the time of each claim, and the memory that it claims in all."""
    work = pickle.loads(file.read_bytes())()
    pa.array([0])  # Arrow imports pandas, where it is installed, on first use.
    claims = [(time.monotonic(), resident(), 0, "")]
    with accounted(lambda size, purpose: claims.append((time.monotonic(), resident(), size, purpose))):
        work()
    file.write_text(json.dumps(claims))


def measure(load: Callable[[], Work], file: Path) -> tuple[float, float, float]:
    """In MiB above the start: the highest claim, the peak, and the most that was held before its claim."""
    file.write_bytes(pickle.dumps(load))
    command, samples = [sys.executable, "-m", "benchmarks.memory", "--run", str(file)], []
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            samples.append((resident(process.pid), time.monotonic()))
            time.sleep(0.002)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    claims = json.loads(file.read_text())
    (began, start, *_), times = claims[0], [claim[0] for claim in claims]
    claimed = np.maximum.accumulate([held + size for _, held, size, _ in claims])
    held, when = np.array([sample for sample in samples if sample[1] > began]).T
    ahead = held - claimed[np.searchsorted(times, when) - 1]
    return (claimed[-1] - start) / 2**20, (held.max() - start) / 2**20, max(ahead.max(), 0) / 2**20


def compare(cases: dict[str, Case]) -> Iterator[list[str]]:
    for name, write in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            reserved, peak, ahead = measure(write(Path(folder)), Path(folder) / "case")
        yield [name, f"{reserved:,.0f}", f"{peak:,.0f}", f"{reserved / peak:.2f}", f"{ahead:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the cases")
    parser.add_argument("--run", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        run_here(arguments.run)
    elif sys.platform == "linux":
        cases = dict(list(CASES.items())[:: 5 if arguments.quick else 1])
        print_table(
            ["Case", "Reserved, MiB", "Peak, MiB", "Ratio", "Most held unreserved, MiB"], compare(cases)
        )


if __name__ == "__main__":
    main()
