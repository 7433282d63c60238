"""Guesses what a long text holds from a few stretches of it, to tell what reading it will take."""

import pyarrow as pa

_STRETCHES, _STRETCH_BYTES = 16, 2**11


class Excerpt:
    def __init__(self, content: pa.Buffer) -> None:
        view, step = memoryview(content), max(_STRETCH_BYTES, -(-content.size // _STRETCHES))
        self.text = b"".join(view[start : start + _STRETCH_BYTES] for start in range(0, content.size, step))
        self.scale: float = content.size / max(1, len(self.text))

    def count(self, marks: bytes) -> float:
        """About how many bytes of the whole text are one of these."""
        return sum(map(self.text.count, marks)) * self.scale
