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
from logitfit.data import Floats
from logitfit.scoring.explanations import NO_REASON
from logitfit.scoring.scorer import ScoreOptions, Scores

_HELD_BYTES = 2**22


def write_json(
    batches: Iterable[Scores], served: Served, options: ScoreOptions, output: IO[bytes], scratch: Path
) -> None:
    """Each list gathers in a file of its own, since a batch adds to all of them."""
    head = served.head(options.threshold)
    if options.explain:
        head["baseline"] = served.scorer.baseline
    with ExitStack() as stack:
        lists: dict[tuple[bool, str], IO[bytes]] = {}
        for scores in batches:
            head["warnings"] = scores.warnings
            kept = (((True, name), _dump(_values(scores.kept[name]))) for name in scores.kept)
            for key, text in (*(((False, name), text) for name, text in _fields(scores, served)), *kept):
                if key not in lists:
                    lists[key] = stack.enter_context(SpooledTemporaryFile(_HELD_BYTES, dir=str(scratch)))
                if len(text) > len(b"[]"):
                    lists[key].writelines([b"," if lists[key].tell() else b"", text[1:-1]])
        output.write(orjson.dumps(head)[:-1])
        for is_kept, opening in ((False, b","), (True, b',"keep":{')):
            for index, name in enumerate(name for kept, name in lists if kept == is_kept):
                output.write(b"%b%b:[" % (b"," if index else opening, orjson.dumps(name)))
                lists[is_kept, name].seek(0)
                shutil.copyfileobj(lists[is_kept, name], output)
                output.write(b"]")
        output.write(b"}}" if options.keep else b"}")


def _fields(scores: Scores, served: Served) -> Iterator[tuple[str, bytes]]:
    def numbers(values: Floats) -> bytes:
        return _dump(values if scores.unscored is None else np.where(scores.unscored, np.nan, values))

    def objects(values: list[Any]) -> bytes:
        for row in () if scores.unscored is None else np.flatnonzero(scores.unscored):
            values[row] = None
        return _dump(values)

    names = served.scorer.names if scores.contributions is not None or scores.reasons is not None else []
    yield "probabilities", numbers(scores.probabilities)
    yield "labels", objects(served.labels(scores.is_positive))
    if scores.bounds:
        yield from zip(("ci_low", "ci_high"), map(numbers, scores.bounds), strict=True)
    if scores.contributions is not None:
        yield "contributions", objects([dict(zip(names, row)) for row in scores.contributions.tolist()])  # noqa: B905
    if scores.reasons is not None:
        yield (
            "reasons",
            objects([[names[i] for i in row if i != NO_REASON] for row in scores.reasons.tolist()]),
        )


def _values(column: pa.ChunkedArray) -> list[Any]:
    # Python's own types cannot hold nanoseconds or every year that Arrow can.
    values: list[Any] = (
        column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
    ).to_pylist()
    return values


def _dump(values: object) -> bytes:
    return orjson.dumps(values, default=str, option=orjson.OPT_SERIALIZE_NUMPY)
