import mmap
import sys

import pytest

from logitfit.engine import memory

MIB = 2**20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Other systems need not zero dropped pages.")


@pytest.mark.parametrize(("platform", "extra"), [("linux", 0x4000), ("darwin", 0)])
def test_linuxs_flag_is_passed_only_on_linux(monkeypatch, platform, extra):
    calls = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(mmap, "MAP_NORESERVE", 0x4000, raising=False)
        patch.setattr(mmap, "mmap", lambda file, size, flags: calls.append(flags) or bytearray(size))
        memory.zeroed(64, 64)
    assert calls == [mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | extra]


@on_linux
def test_release_drops_the_spare_buffer():
    memory.recycled(32 * MIB, 32 * MIB)[0] = 1
    assert memory._spare
    memory.release()
    assert not memory._spare
    assert memory.recycled(32 * MIB, 32 * MIB)[0] == 0


@on_linux
def test_a_recycled_buffer_drops_the_pages_that_will_not_be_written():
    memory.release()
    memory.recycled(128 * MIB, 128 * MIB)[:: 8 * MIB] = 1
    spare = memory._spare[0]
    array = memory.recycled(128 * MIB, 32 * MIB)
    assert array.base.obj is spare
    assert not array[32 * MIB :: 8 * MIB].any()
