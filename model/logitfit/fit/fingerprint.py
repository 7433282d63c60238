"""Identifies the data that a model was fitted on."""

from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from logitfit.base.threads import map_large
from logitfit.data import Matrix
from logitfit.model.records import DataSummary
from logitfit.values.columns import TrainingSet


def summarise(training: TrainingSet) -> DataSummary:
    arrays: list[NDArray[Any]] = [v for v in (training.y, training.weight, training.offset) if v is not None]
    labels: list[object] = [training.positive, training.negative]
    if isinstance(training.inputs, Matrix):
        values = training.inputs.values
        labels += [values.shape, training.inputs.names and list(training.inputs.names)]
        if isinstance(values, np.ndarray):
            arrays += np.array_split(values, 8)
        else:
            arrays += [values.data, values.indices, values.indptr]
    else:
        for column in training.inputs:
            labels += [
                column.name,
                *(vars(column)[name] for name in ("levels", "words") if name in vars(column)),
            ]
            arrays += column.arrays
    digests = map_large(_digest, arrays, sum(array.size for array in arrays))
    return DataSummary(
        hash=f"xxh3:{xxhash.xxh3_128_hexdigest(repr(labels).encode() + b''.join(digests))}",
        rows=len(training) + sum(training.dropped.values()),
        rows_used=len(training),
        rows_dropped=training.dropped,
        positives=int(np.count_nonzero(training.y)),
        total_weight=training.total_weight,
    )


def _digest(array: NDArray[Any]) -> bytes:
    return xxhash.xxh3_128_digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
