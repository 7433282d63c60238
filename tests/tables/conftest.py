import itertools

import pyarrow as pa
import pytest

from logitfit.base.limits import Limits
from logitfit.files.ingest import ingest
from logitfit.files.options import ReadOptions
from logitfit.files.stored import read_rows


@pytest.fixture
def stored(tmp_path):
    """Gives a file's rows as a job would get them."""
    numbers = itertools.count()

    def store(content, limits=None, **options):
        path = tmp_path / f"{next(numbers)}.arrow"
        content = content.encode() if isinstance(content, str) else content
        options["types"] = tuple(options.get("types", {}).items())
        ingest(content, path, ReadOptions(**options), limits or Limits())
        return read_rows(pa.py_buffer(path.read_bytes()))

    return store
