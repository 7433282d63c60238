"""The processor, and the cores and memory that this process may use: its container's, or the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def cores(root: Path = _ROOT) -> int:
    """A quota of part of a core counts as a whole one."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups(root, "cpu"):
        match _numbers(group / "cpu.max") or _numbers(
            group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        ):
            case [quota, period] if quota > 0 and period > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)


def memory_bytes(root: Path = _ROOT) -> int:
    # Version 1 spells "no limit" as a number far above any machine's memory.
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups(root, "memory"):
        sizes += _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
    return min(size for size in sizes if size > 0)


def processor() -> str:
    """Its model and its instruction sets, on which compiled code depends."""
    first = _text(Path("/proc/cpuinfo")).partition("\n\n")[0].splitlines()
    known = ("model name", "flags", "Features", "CPU implementer", "CPU part")
    # Without that file, only the machine's own name tells one processor from another.
    return "\n".join(line for line in first if line.startswith(known)) or repr(os.uname())


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, in both versions of cgroups."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        controllers, _, own = line.partition(":")[2].partition(":")
        # The line of version 2 names no controller.
        if controllers and controller not in controllers.split(","):
            continue
        for top, folder in _mounts(root, controller if controllers else None):
            # A container may have just its own group mounted, under a path that tells nothing of that.
            path = PurePosixPath(own)
            below = path.relative_to(top).parts if path.is_relative_to(top) and ".." not in path.parts else ()
            yield from (root.joinpath(folder.lstrip("/"), *below[:depth]) for depth in range(len(below) + 1))


def _mounts(root: Path, controller: str | None) -> list[tuple[str, str]]:
    """The group that each mount of a controller shows, and its folder. None stands for version 2."""
    found = []
    for line in _text(root / "proc/self/mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        match place.split(), system.split():
            case [_, _, _, top, folder, *_], ["cgroup2", *_] if controller is None:
                found.append((top, folder))
            case [_, _, _, top, folder, *_], ["cgroup", *_, options] if controller in options.split(","):
                found.append((top, folder))
    return found or [("/", f"/sys/fs/cgroup/{controller or ''}")]


def _numbers(*files: Path) -> list[int]:
    """None where a limit is "max"."""
    with suppress(ValueError):
        return [int(word) for file in files for word in _text(file).split()]
    return []


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
