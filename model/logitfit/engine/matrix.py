"""A part's standardised rows on the host, for products that are too rare to have programs of their own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.data import Floats, Ints
from logitfit.engine.design import WORK_PER_CALL, Design
from logitfit.engine.source import Part

_MOST_GROUP_CELLS = 1 << 23
_PART_CELLS = 1 << 19


class PartMatrix:
    """The rows are dense @ spread + entries, where the first dense column is the intercept's."""

    def __init__(self, design: Design, rows: slice | Ints) -> None:
        blocks, columns = design.blocks.take(rows), np.append(0, design.blocks.dense_columns)
        self.dense: Any = np.hstack([np.ones((blocks.rows, 1)), *(values for _, values in blocks.dense)])
        self.dense[:, 1:] -= design.centre[columns[1:]]
        self.dense[:, 1:] *= design.factor[columns[1:]]
        factor, self.entries = design.factor * ~design.blocks.is_dense, blocks.entries()
        self.entries.data = self.entries.data * factor[self.entries.indices]
        # A dense column that another has replaced goes nowhere, and the intercept centres the entries.
        kept, others = (
            np.flatnonzero(design.slots[columns] == np.arange(len(columns))),
            np.flatnonzero(factor),
        )
        values = np.append(np.ones(len(kept)), -(design.centre * factor)[others])
        where = np.append(kept, 0 * others), np.append(columns[kept], others)
        self.spread: Any = csr_array((values, where), (len(columns), design.size))


def host_work(design: Design, width: int) -> float:
    """As much as makes each part small enough to hold at this many values a row."""
    return design.rows * width / _PART_CELLS * WORK_PER_CALL / design.layout.speed


def quadratic_forms(part: Part, matrix: Floats) -> Floats:
    """x'Mx for each row x."""
    rows = PartMatrix(part.design, part.rows)
    half = rows.dense @ (rows.spread @ matrix)
    of_entries = 0
    if rows.entries.nnz:
        half += rows.entries @ matrix
        of_entries = rows.entries.multiply(half).sum(1)
    return np.asarray(np.einsum("ij,ij->i", half @ rows.spread.T, rows.dense) + of_entries)


def sums_by_group(design: Design, weight: Floats, group: Ints) -> Iterator[Floats]:
    """The sum of weight · row in each group, for some groups at a time."""
    order = np.argsort(group, kind="stable")
    width = 1 + design.dense_width + int(design.blocks.entries_per_row)
    at_once, step = max(1, _MOST_GROUP_CELLS // design.size), max(64, 4 * _PART_CELLS // width)
    starts = np.append(0, np.cumsum(np.bincount(group)))
    reserve(
        24 * (min(at_once, len(starts)) * design.size + min(step, design.rows) * width),
        "Summing the rows by group",
    )
    for first in range(0, len(starts) - 1, at_once):
        edges = starts[first : first + at_once + 1]
        sums = np.zeros((len(edges) - 1, design.size))
        for start in range(edges[0], edges[-1], step):
            design.checkpoint()
            rows = order[start : min(start + step, edges[-1])]
            found, own = PartMatrix(design, rows), group[rows] - group[rows[0]]
            by_group = csr_array((weight[rows], (own, np.arange(len(rows)))))
            here = sums[group[rows[0]] - first :][: own[-1] + 1]
            here += by_group @ found.dense @ found.spread + by_group @ found.entries
        yield sums
