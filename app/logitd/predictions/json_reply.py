"""Scores as one JSON object of lists, written batch by batch."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa

from logitd.predictions.served import Served
from logitfit.data import Bools, Floats
from logitfit.scoring.explanations import NO_REASON
from logitfit.scoring.scorer import ScoreOptions, Scores

_HELD_BYTES = 2**20


class _Lists:
    """JSON lists that grow side by side, each in a file of its own once it is long."""

    def __init__(self, files: ExitStack, scratch: Path) -> None:
        self._files, self._scratch = files, str(scratch)
        self._items: dict[str, IO[bytes]] = {}

    def extend(self, name: str, text: bytes) -> None:
        if name not in self._items:
            spool = SpooledTemporaryFile(_HELD_BYTES, dir=self._scratch)  # noqa: SIM115
            self._items[name] = self._files.enter_context(spool)
        if text != b"[]":
            items = self._items[name]
            items.writelines([b"," if items.tell() else b"", memoryview(text)[1:-1]])

    def write_members(self, output: IO[bytes]) -> None:
        for index, (name, items) in enumerate(self._items.items()):
            output.write(b"%b%b:[" % (b"," if index else b"", orjson.dumps(name)))
            items.seek(0)
            shutil.copyfileobj(items, output)
            output.write(b"]")


def write_json(
    batches: Iterable[Scores], served: Served, options: ScoreOptions, output: IO[bytes], scratch: Path
) -> None:
    head = served.head(options.threshold)
    if options.explain:
        head["baseline"] = served.scorer.baseline
    with ExitStack() as files:
        results, kept = _Lists(files, scratch), _Lists(files, scratch)
        for scores in batches:
            head["warnings"] = scores.warnings
            for name, text in _fields(scores, served):
                results.extend(name, text)
            for name, column in scores.kept.items():
                kept.extend(name, _dump(_values(column)))
        output.write(orjson.dumps(head)[:-1] + b",")
        results.write_members(output)
        if options.keep:
            output.write(b',"keep":{')
            kept.write_members(output)
            output.write(b"}")
        output.write(b"}")


def _fields(scores: Scores, served: Served) -> Iterator[tuple[str, bytes]]:
    def numbers(values: Floats) -> bytes:
        return _dump(values if scores.unscored is None else np.where(scores.unscored, np.nan, values))

    yield "probabilities", numbers(scores.probabilities)
    yield "labels", _nulled(served.labels(scores.is_positive), scores.unscored)
    if scores.points is not None:
        yield "points", numbers(scores.points)
    if scores.bounds:
        yield from zip(("ci_low", "ci_high"), map(numbers, scores.bounds), strict=True)
    if scores.contributions is not None:
        yield "contributions", _objects(served.scorer.names, scores.contributions, scores.unscored)
    if scores.reasons is not None:
        names = served.scorer.names
        reasons = [[names[index] for index in row if index != NO_REASON] for row in scores.reasons.tolist()]
        yield "reasons", _nulled(reasons, scores.unscored)


def _objects(names: list[str], values: Floats, unscored: Bools | None) -> bytes:
    """An object for each row."""
    if unscored is not None or not values.size:
        return _nulled([dict(zip(names, row, strict=True)) for row in values.tolist()], unscored)
    # Putting the keys between numbers that are already text takes half the time of building dicts.
    first, *others = (orjson.dumps(name) + b":" for name in names)
    between = (*(b"," + key for key in others), b"},{" + first) * len(values)
    template = b"".join([b"[{%b", memoryview(_dump(values.ravel()).replace(b",", b"%b"))[1:-1], b"}]"])
    return template % (first, *between[:-1])


def _nulled(values: list[Any], unscored: Bools | None) -> bytes:
    for row in () if unscored is None else np.flatnonzero(unscored):
        values[row] = None
    return _dump(values)


def _values(column: pa.ChunkedArray) -> object:
    if column.type in (pa.int64(), pa.float64()) and not column.null_count:
        return column.to_numpy()
    # Python's own types cannot hold nanoseconds or every year that Arrow can.
    return (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()


def _dump(values: object) -> bytes:
    return orjson.dumps(values, default=str, option=orjson.OPT_SERIALIZE_NUMPY)
