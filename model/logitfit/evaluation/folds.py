"""Which rows are held out from which fits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitfit.data import Bools, Floats, Ints
from logitfit.errors import InputError
from logitfit.features.columns import TrainingSet
from logitfit.options import Validation

_NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Splits:
    """Pairs of (rows to fit, rows held out), each made only when it is asked for."""

    fold_of_row: Ints
    count: int
    expanding: bool = False
    """Whether a fit sees only the folds before its own."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Ints, Ints]:
        fold = range(self.count)[index]
        held_out = self.fold_of_row == fold
        fitted = self.fold_of_row < fold if self.expanding else ~held_out
        return np.flatnonzero(fitted), np.flatnonzero(held_out)

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        return (self[fold] for fold in range(self.count))


def splits(training: TrainingSet, validation: Validation, seed: int) -> Splits:
    """Raises InputError unless every fit would have both labels and every fold some rows."""
    random = np.random.default_rng(seed)
    by_time = bool(validation.order_by) and training.order is not None
    if by_time and training.order is not None:
        fold_of_row = _by_time(training.order, validation)
    elif validation.group and training.group is not None:
        fold_of_row = _by_group(training.y, training.group, validation, random)
    else:
        fold_of_row = _by_label(training, validation, random)
    result = Splits(fold_of_row, validation.folds or 1, by_time)
    if validation.group or by_time:
        _check_labels(result, training, validation)
    return result


def _by_label(training: TrainingSet, validation: Validation, random: np.random.Generator) -> Ints:
    fold_of_row = np.empty(len(training), dtype=np.int8)
    dealt = 0
    for label, members in ((training.positive, training.y), (training.negative, ~training.y)):
        rows = np.flatnonzero(members)
        if len(rows) < (validation.folds or 2):
            remedy = f"use at most {len(rows)} folds" if len(rows) > 1 else "add rows or do not validate"
            wanted = f"{validation.folds} folds need" if validation.folds else "A hold-out needs"
            raise InputError(
                f"{wanted} at least {validation.folds or 2} rows of each label, "
                f"but only {len(rows)} have the label {str(label)[:80]!r}: {remedy}."
            )
        places = np.arange(len(rows))
        if validation.fraction:
            held_out = min(max(round(validation.fraction * len(rows)), 1), len(rows) - 1)
            folds = np.where(places < held_out, 0, _NEVER_HELD_OUT)
        else:
            folds = (places + dealt) % (validation.folds or 1)
        fold_of_row[rows] = random.permutation(folds)
        dealt += len(rows)
    return fold_of_row


def _by_group(y: Bools, group: Ints, validation: Validation, random: np.random.Generator) -> Ints:
    sizes = np.bincount(group)
    positives = np.bincount(group[y], minlength=len(sizes))
    present = random.permutation(np.flatnonzero(sizes))
    _require_distinct(len(present), validation.folds or 2, f"group column {validation.group!r}", validation)
    # 0 for a group of negatives alone, 1 for a mixed one, 2 for positives alone.
    kind = (positives > 0).astype(int) + (positives == sizes)
    fold_of_group = np.full(len(sizes), _NEVER_HELD_OUT, dtype=np.int8)
    if validation.fraction:
        # Spreading each kind evenly along the queue makes any first part of it a stratified sample.
        place = np.empty(len(present))
        for members in (kind[present] == each for each in range(3)):
            place[members] = (np.arange(members.sum()) + 0.5) / max(members.sum(), 1)
        queue = present[np.argsort(place, kind="stable")]
        last = np.abs(np.cumsum(sizes[queue])[:-1] - validation.fraction * len(y)).argmin()
        fold_of_group[queue[: last + 1]] = 0
    else:
        # Dealing like groups in turn evens out both the labels and the sizes of the folds.
        queue = present[np.lexsort((sizes[present], positives[present], kind[present]))]
        fold_of_group[queue] = np.arange(len(queue)) % (validation.folds or 1)
    return fold_of_group.take(group)


def _by_time(order: Floats, validation: Validation) -> Ints:
    times, rows, folds = np.sort(order), len(order), validation.folds or 1
    # Rows of one time are never parted, so a fold starts only where the time changes.
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1
    _require_distinct(len(changes) + 1, folds + 1, f"order_by column {validation.order_by!r}", validation)
    size = validation.fraction * rows if validation.fraction else rows // (folds + 1)
    starts, earliest = [], 0
    for remaining in range(folds, 0, -1):
        allowed = changes[earliest : len(changes) - remaining + 1]
        earliest += int(np.abs(allowed - (rows - remaining * size)).argmin()) + 1
        starts.append(times[changes[earliest - 1]])
    return (np.searchsorted(starts, order, side="right") - 1).astype(np.int8)


def _require_distinct(found: int, needed: int, column: str, validation: Validation) -> None:
    if found < needed:
        remedy = "use fewer folds" if needed - found <= (validation.folds or 0) - 2 else "use another column"
        raise InputError(
            f"This validation needs at least {needed} distinct values in the {column}, "
            f"which has {found}: {remedy}."
        )


def _check_labels(result: Splits, training: TrainingSet, validation: Validation) -> None:
    for label, members in ((training.positive, training.y), (training.negative, ~training.y)):
        folds = result.fold_of_row[members]
        first, last = int(folds.min()), int(folds.max())
        if first == _NEVER_HELD_OUT or (first != last and not result.expanding):
            continue
        if result.expanding:
            cause = f"The earliest rows by {validation.order_by!r} have no label {str(label)[:80]!r}"
            remedy = "use fewer folds or a smaller fraction, or drop order_by"
        else:
            cause = f"The groups of {validation.group!r} with the label {str(label)[:80]!r} are all held out"
            remedy = "use finer groups, or drop group"
        raise InputError(f"{cause}, so a validation fit would see one label only: {remedy}.")
