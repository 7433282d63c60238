"""The memory that a fit takes, told before it starts. Nothing here imports JAX.

`benchmarks/memory.py` checks the figures. Rare paths that need much more reserve it when they come to it.
"""

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.memory import reserve
from logitfit.base.sizes import (
    COMPILING_BYTES,
    LARGE_CELLS,
    METRICS_ROW_BYTES,
    TILE_ROWS,
    hessian_bytes,
    in_blocks,
)
from logitfit.base.threads import CORES
from logitfit.base.wording import counted
from logitfit.data import Matrix
from logitfit.fit.feasibility import in_batches, is_wide
from logitfit.inputs.schema import CategoryFeature
from logitfit.inputs.sizes import inputs_bytes
from logitfit.options import Spec
from logitfit.terms.encoding import Encoding
from logitfit.values.columns import NumberColumn, TextColumn, TrainingSet

_HUGE_PAGE = 2**21
# For each row: its weights and scores.
_ROW_BYTES = 40
# A fold of a penalty's path weights every row for its fit and for its test, on the host and on a device.
_PATH_ROW_BYTES = 34
_SHUFFLED_ROW_BYTES = 48
_HELD_OUT_ROW_BYTES = 40
_WORD_ENTRY_BYTES = 48
# The training profile holds two copies of up to this many of a dense matrix's rows.
_PROFILED_ROWS = 3000
# For each term: the vectors that describe it, and the Python objects that a fold's schema has for it.
_TERM_BYTES, _FOLD_TERM_BYTES = 160, 250
# A model's JSON is copied once as it is written.
_JSON_COPIES, _JSON_NUMBER_BYTES, _JSON_FEATURE_BYTES = 2, 22, 75


def reserve_fit(training: TrainingSet, spec: Spec, encoding: Encoding) -> None:
    shape = f"{counted(len(training), 'row')} of {counted(len(encoding), 'term')}"
    reserve(fit_bytes(training, spec, encoding), f"Fitting {shape}")


def fit_bytes(training: TrainingSet, spec: Spec, encoding: Encoding) -> int:
    """The peak of `train` once `check` has given this encoding, and of writing the model as JSON."""
    options, validation, inputs = spec.hyperparameters, spec.validation, training.inputs
    rows, terms, design = len(training), len(encoding), _design_bytes(training, encoding)
    design += rows * sum(each.term.row_bytes(each.features) for each in encoding.placed)
    turns = (
        options.estimator == "auto"
        and not (options.penalized or encoding.shrunken)
        and is_wide(training, terms)
    )
    has_path = options.penalty == "cv" or (turns and not options.uses_gd)
    path_folds = ((validation and validation.folds) or 5) if has_path else 0
    covariances = 0 if options.penalized or turns or options.covariance == "none" else terms**2 // 2

    # Each device's part of a long array ends in a huge page that is partly unused.
    long_arrays = 2 * (design >= _HUGE_PAGE) + (2 + 2 * path_folds) * (8 * rows >= _HUGE_PAGE)
    pages = long_arrays * CORES * _HUGE_PAGE
    held = COMPILING_BYTES + design + pages + rows * _ROW_BYTES + terms * _TERM_BYTES

    if terms <= MAX_HESSIAN_TERMS:
        solving = (
            hessian_bytes(terms) * (3 if options.estimator == "firth" else 2 if encoding.shrunken else 1)
            + covariances * 2 * 16
        )
        solving += 8 * terms**2 * path_folds
    else:
        solved = _solved_terms(training, encoding)
        solving = _solver_bytes(solved) + solved * path_folds * _TERM_BYTES
        solving += (design + inputs_bytes(inputs)) * (solved < terms)
        held += 3 * design * min(CORES * TILE_ROWS, rows // 2) // rows  # Each device works on a tile.
    if validation:
        solving += solving // 3  # The folds use again only part of what the first fit has freed.
    solving += rows * path_folds * _PATH_ROW_BYTES
    if in_batches(training, options):
        solving += training.observations() * _SHUFFLED_ROW_BYTES

    # A covariance is a Python float in the model, and four matrices that it came from are still held.
    finishing = rows * METRICS_ROW_BYTES + covariances * (32 + 4 * 16)
    finishing += _JSON_COPIES * (_json_bytes(training, encoding) + covariances * _JSON_NUMBER_BYTES)
    if isinstance(inputs, Matrix) and isinstance(inputs.values, np.ndarray):
        finishing += 16 * terms * min(rows, _PROFILED_ROWS)

    if validation:
        share = 1 - (validation.fraction or 1 / (validation.folds or 1))
        # A fold's design is kept for the next fit, so it is still there while the model is finished.
        held += int(share * design) + COMPILING_BYTES // 2 + pages + rows * _HELD_OUT_ROW_BYTES
        solving += inputs_bytes(inputs) + terms * _FOLD_TERM_BYTES + covariances * 2 * 16
    return held + max(solving, finishing)


def _solver_bytes(terms: int) -> int:
    """The last steps of L-BFGS, and the vectors that each thread's passes take and give."""
    return (350 + 650 * CORES) * terms


def _design_bytes(training: TrainingSet, encoding: Encoding) -> int:
    """The tiles, and the columns whose gaps are filled on the way to them."""
    inputs, rows = training.inputs, len(training)
    least = (
        4 if (inputs.values.size if isinstance(inputs, Matrix) else rows * len(inputs)) >= LARGE_CELLS else 8
    )
    if isinstance(inputs, Matrix):
        if isinstance(values := inputs.values, csr_array):
            return int(rows * 20 + values.nnz * (4 + max(least, values.dtype.itemsize)))
        return rows * in_blocks(values.shape[1]) * max(least, values.itemsize)
    sizes = [column.values.itemsize for column in inputs if isinstance(column, NumberColumn)]
    gaps = sum(
        feature.type != "category" and feature.missing_share > 0 for feature in encoding.schema.features
    )
    dense = in_blocks(len(sizes) + gaps) * (8 if gaps else max([least, *sizes]))
    entries = sum(column.counts.nnz for column in inputs if isinstance(column, TextColumn))
    return _WORD_ENTRY_BYTES * entries + rows * (dense + 12 * gaps + 4 * (len(inputs) - len(sizes)))


def _solved_terms(training: TrainingSet, encoding: Encoding) -> int:
    """A matrix's empty columns are left out if they are most of them. A sample of the means tells."""
    means = encoding.means
    sample = means[:: len(means) // 2048 | 1]
    # Hashed values of either sign cancel in some columns that are not empty.
    share = 1.2 * np.count_nonzero(sample) / len(sample)
    return int(len(means) * (share if isinstance(training.inputs, Matrix) and 0 < share < 0.5 else 1))


def _json_bytes(training: TrainingSet, encoding: Encoding) -> int:
    """Of the features and their coefficients. A few names stand for the rest."""
    features = encoding.schema.features
    some = features[:: len(features) // 16 + 1]
    size = len(features) * (_JSON_FEATURE_BYTES + sum(len(each.name) for each in some) // max(1, len(some)))
    for feature in () if isinstance(training.inputs, Matrix) else features:
        if isinstance(feature, CategoryFeature) and feature.levels:
            levels = feature.levels[:: len(feature.levels) // 8 + 1]
            size += len(feature.levels) * (_JSON_NUMBER_BYTES + sum(map(len, levels)) // len(levels))
    return size + len(encoding) * _JSON_NUMBER_BYTES
