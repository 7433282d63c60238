"""A column for each word: its count times its inverse document frequency, in a row scaled to length 1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from logitfit.data import Floats
from logitfit.inputs.schema import TextFeature
from logitfit.terms.blocks import Block, Sparse
from logitfit.terms.expressions import Weighted
from logitfit.terms.term import Term
from logitfit.values.columns import TextColumn

MOST_WORDS, MOST_SHRUNKEN_WORDS = 200_000, 1200
_FEWEST_ROWS = 2


@dataclass(frozen=True, kw_only=True)
class TextTerm(Term):
    kind: Literal["text"] = "text"
    inputs: tuple[str]
    words: list[str]
    idf: list[float]
    column_means: list[float]
    shrunken: bool = False

    @staticmethod
    def learn(column: TextColumn, rows: Floats, most: int, shrunken: bool) -> TextTerm:
        """From the commonest words that recur. `rows` is how many each row counts as."""
        counts = column.counts
        frequencies = np.bincount(counts.indices, rows.repeat(np.diff(counts.indptr)), len(column.words))
        recurring = sorted(np.flatnonzero(frequencies >= _FEWEST_ROWS).tolist(), key=column.words.__getitem__)
        kept = np.array(recurring, int)[np.sort(np.argsort(-frequencies[recurring], kind="stable")[:most])]
        idf = np.log((1 + rows.sum()) / (1 + frequencies[kept])).clip(min=0) + 1
        words = [column.words[code] for code in kept.tolist()]
        term = TextTerm(
            inputs=(column.name,), words=words, idf=idf.tolist(), column_means=[], shrunken=shrunken
        )
        return replace(term, column_means=(rows / rows.sum() @ term.tf_idf(column)).tolist())

    @property
    def is_shrunken(self) -> bool:
        return self.shrunken

    def takes(self, features: Sequence[Any]) -> bool:
        is_whole = len(self._places) == len(self.words) == len(self.idf) == len(self.column_means)
        return isinstance(features[0], TextFeature) and is_whole and all(1 <= each < 1e3 for each in self.idf)

    def label(self, features: Sequence[Any]) -> str:
        return f"text({features[0].name})"

    def names(self, features: Sequence[Any]) -> list[str]:
        label = self.label(features)
        return [f"{label}[{word}]" for word in self.words]

    def means(self, features: Sequence[Any]) -> list[float]:
        return self.column_means

    def encode(self, features: Sequence[Any], values: Any, first: int) -> Iterable[Block]:
        return [Sparse(first, self.tf_idf(values[0]))] if self.words else []

    def lower(self, features: Sequence[Any], beta: Floats, means: Floats) -> Weighted:
        return Weighted(columns=self.tf_idf, weights=beta, gap=None, average=float(means @ beta))

    def tf_idf(self, column: TextColumn) -> csr_array:
        """Words that training did not keep are passed over."""
        places = np.array([self._places.get(word, -1) for word in column.words], np.int32)
        counts, found = column.counts, places[column.counts.indices]
        is_known = found >= 0
        starts, found = np.append(0, np.cumsum(is_known))[counts.indptr], found[is_known]
        matrix = csr_array(
            (counts.data[is_known] * self._idf[found], found, starts), (column.rows, len(self.words))
        )
        # In the order of the words, a row's sums are the same whatever rows come with it.
        matrix.sort_indices()
        matrix.data /= np.sqrt(matrix.power(2) @ np.ones(len(self.words))).repeat(np.diff(starts))
        return matrix

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    @cached_property
    def _idf(self) -> Floats:
        return np.array(self.idf)
