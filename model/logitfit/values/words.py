"""Splits text into lower-cased words: runs of letters and digits."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.values.columns import TextColumn
from logitfit.values.source import Source

_BETWEEN_WORDS = r"[^\pL\pN\pM_]+"
_BYTES_A_CHARACTER = 12
_WORDS_OF_PROSE, _TEXTS_LOOKED_AT = 4, 200


def text_column(source: Source) -> TextColumn:
    """A gap has no words."""
    texts, indices = (source := source.as_written()).distinct
    characters = np.bincount(indices, minlength=len(texts)) @ pc.binary_length(texts).to_numpy()
    reserve(_BYTES_A_CHARACTER * characters, f"Splitting {len(indices):,} texts into words")
    texts = pc.if_else(source.are_gaps(texts), pa.scalar("", texts.type), texts)
    # Splitting at spaces is quick, and leaves the slow steps only the distinct pieces to work on.
    pieces, by_text = _counted(pc.utf8_split_whitespace(texts))
    lowered = pc.utf8_lower(pc.utf8_normalize(pieces, "NFKC"))
    words, by_piece = _counted(pc.split_pattern_regex(lowered, _BETWEEN_WORDS))
    counts = csr_array(by_text @ by_piece)
    counts.sort_indices()
    return TextColumn(source.name, words.to_pylist(), counts[indices])


def _counted(lists: Any) -> tuple[pa.Array, csr_array]:
    """The distinct items, and how often each list has each. An empty one counts for nothing."""
    items = lists.flatten().dictionary_encode()
    codes, is_item = (
        items.indices.to_numpy(),
        pc.not_equal(items.dictionary, "").to_numpy(zero_copy_only=False),
    )
    shape = len(lists), len(items.dictionary)
    return items.dictionary, csr_array(
        (is_item.astype(np.float32)[codes], codes, lists.offsets.to_numpy()), shape
    )


def is_prose(source: Source) -> bool:
    """Rather than names or identifiers."""
    if source.facts.type != "text" or source.facts.problem:
        return False
    some = source.values.take(np.arange(0, len(source.values), len(source.values) // _TEXTS_LOOKED_AT + 1))
    lengths = [len(str(text).split()) for text in some.to_pylist() if text]
    return bool(lengths) and sum(lengths) >= _WORDS_OF_PROSE * len(lengths)
