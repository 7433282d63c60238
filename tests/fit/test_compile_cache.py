import subprocess
import sys

import pytest

PROGRAMS = """
import resource, sys
from pathlib import Path
import jax, numpy
from logitfit.engine import runtime

folder, count, most_bytes = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
if most_bytes >= 0:  # A write past this size fails as on a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
runtime.configure(folder)
for factor in range(2, 2 + count):
    assert jax.jit(lambda x: x * factor)(numpy.ones(1)).item() == factor
print(events.count("/jax/compilation_cache/cache_hits"))
"""


def cache_hits(folder, programs, most_bytes=-1):
    """In a new process, where any warning is an error unless the disk is full."""
    warnings = "error" if most_bytes < 0 else "ignore"
    command = [sys.executable, "-B", "-W", warnings, "-c", PROGRAMS, folder, str(programs), str(most_bytes)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_damaged_entries_are_written_afresh_and_sound_ones_kept(tmp_path):
    assert cache_hits(tmp_path, 4) == 0
    empty, cut, zeroed, _ = tmp_path.glob("*-cache")
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-20])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    assert cache_hits(tmp_path, 4) == 1
    assert cache_hits(tmp_path, 4) == 4


def test_entries_with_no_time_stop_no_later_write(tmp_path):
    for name in ("one-cache", "another-cache"):
        (tmp_path / name).write_bytes(b"half")
    assert [cache_hits(tmp_path, 2), cache_hits(tmp_path, 2)] == [0, 2]


@pytest.mark.parametrize("most_bytes", [0, 100])
def test_a_full_disk_stops_nothing_and_leaves_no_lasting_harm(tmp_path, most_bytes):
    assert cache_hits(tmp_path, 2, most_bytes) == 0
    assert [file.stat().st_size for file in tmp_path.glob("*-cache")] == [most_bytes] * 2
    assert [cache_hits(tmp_path, 2), cache_hits(tmp_path, 2)] == [0, 2]


def test_a_folder_that_cannot_be_made_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert cache_hits(tmp_path / "file/compiled", 1, most_bytes=0) == 0
