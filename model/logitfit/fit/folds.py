"""Which rows are held out from which fits. A count is shared out as the rows that it stands for would be."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitfit.data import Bools, Floats, Ints
from logitfit.errors import InputError
from logitfit.options import Validation
from logitfit.values.columns import Subset, TrainingSet

_NEVER_HELD_OUT = -1
# Past this many observations of a label, chance alone evens out the folds, so they are not listed one by one.
_MOST_DEALT = 1 << 21


@dataclass(frozen=True)
class _Pieces:
    """Each piece of a count: its row, and how many observations it holds."""

    rows: Ints
    sizes: Ints


@dataclass(frozen=True)
class Splits:
    """Pairs of (the part to fit, the part held out), each made only when it is asked for."""

    training: TrainingSet
    fold_of: Ints
    """For each piece, or each row if rows stay whole."""
    count: int
    expanding: bool = False
    """Whether a fit sees only the folds before its own."""
    pieces: _Pieces | None = None

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Subset, Subset]]:
        for fold in range(self.count):
            held_out = self.fold_of == fold
            yield self._part(self.fold_of < fold if self.expanding else ~held_out), self._part(held_out)

    def _part(self, chosen: Bools) -> Subset:
        weight, counts = self.training.weight, self.training.counts
        if self.pieces is None or weight is None or counts is None:
            rows = np.flatnonzero(chosen)
            return Subset(rows, None if weight is None else weight[rows])
        sizes = np.bincount(self.pieces.rows[chosen], self.pieces.sizes[chosen])
        rows = np.flatnonzero(sizes)
        return Subset(rows, sizes[rows] * (weight[rows] / counts[rows]))


def splits(training: TrainingSet, validation: Validation, seed: int) -> Splits:
    """Raises InputError unless every fit would have both labels and every fold some rows."""
    random = np.random.default_rng(seed)
    if validation.order_by and training.order is not None:
        fold_of_row = _by_time(training.order, training.counts, validation)
    elif validation.group and training.group is not None:
        fold_of_row = _by_group(training, training.group, validation, random)
    else:
        return _by_label(training, validation, random)
    result = Splits(training, fold_of_row, validation.folds or 1, bool(validation.order_by))
    _check_labels(result, training, validation)
    return result


def _by_label(training: TrainingSet, validation: Validation, random: np.random.Generator) -> Splits:
    counts, dealt = training.counts, 0
    fold_of_row = np.empty(len(training), dtype=np.int8)
    pieces: list[tuple[Ints, Ints, Ints]] = []
    for label, members in ((training.positive, training.y), (training.negative, ~training.y)):
        rows, size = np.flatnonzero(members), training.observations(members)
        if size < (validation.folds or 2):
            remedy = f"use at most {size} folds" if size > 1 else "add rows or do not validate"
            wanted = f"{validation.folds} folds need" if validation.folds else "A hold-out needs"
            raise InputError(
                f"{wanted} at least {validation.folds or 2} rows of each label, "
                f"but only {size} have the label {str(label)[:80]!r}: {remedy}."
            )
        if counts is None:
            fold_of_row[rows] = _deal(size, dealt, validation, random)
        elif size <= max(_MOST_DEALT, len(rows) * (validation.folds or 2)):
            folds = _deal(size, dealt, validation, random)
            pieces.append((rows.repeat(counts[rows]), np.ones(size, dtype=np.int8), folds))
        else:
            pieces.append(_draw(rows, counts[rows], validation, random))
        dealt += size % (validation.folds or 1)
    if counts is None:
        return Splits(training, fold_of_row, validation.folds or 1)
    rows, sizes, folds = map(np.concatenate, zip(*pieces, strict=True))
    return Splits(training, folds, validation.folds or 1, pieces=_Pieces(rows, sizes))


def _deal(size: int, dealt: int, validation: Validation, random: np.random.Generator) -> Ints:
    places = np.arange(size)
    if validation.fraction:
        held_out = min(max(round(validation.fraction * size), 1), size - 1)
        folds = np.where(places < held_out, 0, _NEVER_HELD_OUT)
    else:
        folds = (places + dealt) % (validation.folds or 1)
    return random.permutation(folds.astype(np.int8))


def _draw(
    rows: Ints, counts: Ints, validation: Validation, random: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """The rows, sizes and folds of the pieces, with each observation's fold left to chance."""
    folds = np.arange(validation.folds or 1, dtype=np.int8)
    chances = np.full(len(folds), 1 / len(folds))
    if validation.fraction:
        # Neither side may be so small that chance could leave it empty.
        fraction = np.clip(validation.fraction, 50 / _MOST_DEALT, 1 - 50 / _MOST_DEALT)
        folds, chances = np.array([0, _NEVER_HELD_OUT], dtype=np.int8), np.array([fraction, 1 - fraction])
    return rows.repeat(len(folds)), random.multinomial(counts, chances).ravel(), np.tile(folds, len(rows))


def _by_group(
    training: TrainingSet, group: Ints, validation: Validation, random: np.random.Generator
) -> Ints:
    y, counts = training.y, training.counts
    sizes = np.bincount(group, counts)
    positives = np.bincount(group[y], None if counts is None else counts[y], len(sizes))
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
        last = np.abs(np.cumsum(sizes[queue])[:-1] - validation.fraction * sizes.sum()).argmin()
        fold_of_group[queue[: last + 1]] = 0
    else:
        # Dealing like groups in turn evens out both the labels and the sizes of the folds.
        queue = present[np.lexsort((sizes[present], positives[present], kind[present]))]
        fold_of_group[queue] = np.arange(len(queue)) % (validation.folds or 1)
    return fold_of_group.take(group)


def _by_time(order: Floats, counts: Ints | None, validation: Validation) -> Ints:
    (times, sizes), folds = np.unique(order, return_counts=True), validation.folds or 1
    running = np.cumsum(sizes if counts is None else np.bincount(np.searchsorted(times, order), counts))
    # Rows of one time are never parted, so a fold starts only where the time changes.
    changes, rows = running[:-1], running[-1]
    _require_distinct(len(changes) + 1, folds + 1, f"order_by column {validation.order_by!r}", validation)
    size = validation.fraction * rows if validation.fraction else rows // (folds + 1)
    starts, earliest = [], 0
    for remaining in range(folds, 0, -1):
        allowed = changes[earliest : len(changes) - remaining + 1]
        earliest += int(np.abs(allowed - (rows - remaining * size)).argmin()) + 1
        starts.append(times[earliest])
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
        folds = result.fold_of[members]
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
