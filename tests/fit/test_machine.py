import os

import pytest

from logitfit.base import machine

GIB = 2**30
V2_MOUNT = "30 25 0:26 {} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_MOUNTS = (
    "37 36 0:33 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "39 36 0:35 {0} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "40 36 0:36 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
)
V1_GROUPS = "4:memory:/docker/a\n3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"


def v1(folder, memory, quota, cpu="cpu,cpuacct"):
    return {
        f"memory/{folder}/memory.limit_in_bytes": memory,
        f"{cpu}/{folder}/cpu.cfs_quota_us": quota,
        f"{cpu}/{folder}/cpu.cfs_period_us": 100_000,
    }


def v2(folder, memory, quota):
    return {f"{folder}/memory.max": memory, f"{folder}/cpu.max": f"{quota} 100000"}


SAMPLES = {
    "v2, namespaced": ("0::/\n", V2_MOUNT.format("/"), v2(".", GIB, 150_000), (2, GIB)),
    "v2, no limit": ("0::/\n", V2_MOUNT.format("/"), v2(".", "max", "max"), (16, 64 * GIB)),
    "v2, above the machine": ("0::/\n", V2_MOUNT.format("/"), v2(".", 99 * GIB, 9_900_000), (16, 64 * GIB)),
    "v2, tighter ancestors": (
        "0::/pods/a/b\n",
        V2_MOUNT.format("/"),
        v2("pods", 2 * GIB, "max") | v2("pods/a", "max", 5000) | v2("pods/a/b", 3 * GIB, 400_000),
        (1, 2 * GIB),
    ),
    "v2, outside its namespace": ("0::/../b\n", V2_MOUNT.format("/"), v2(".", GIB, 300_000), (3, GIB)),
    "v2, no mountinfo": ("0::/a\n", "", v2("a", GIB, 300_000), (3, GIB)),
    "v1, its own group mounted": (V1_GROUPS, V1_MOUNTS.format("/docker/a"), v1(".", GIB, 250_000), (3, GIB)),
    "v1, all groups mounted": (
        V1_GROUPS,
        V1_MOUNTS.format("/"),
        v1("docker", 2 * GIB, -1) | v1("docker/a", 2**63 - 4096, 200_000) | v1("docker/b", GIB, 1000),
        (2, 2 * GIB),
    ),
    "v1, no limit": (V1_GROUPS, V1_MOUNTS.format("/"), v1("docker/a", 2**63 - 4096, -1), (16, 64 * GIB)),
    "v1, no mountinfo": (V1_GROUPS, "", v1(".", GIB, 100_000, "cpu"), (1, GIB)),
    "hybrid": (
        "2:cpu,cpuacct:/a\n0::/a\n",
        V1_MOUNTS.format("/"),
        v1("a", "", 400_000) | {"unified/a/memory.max": GIB},
        (4, GIB),
    ),
    "garbled": ("what\n0::/\n", "1 2\n - \n", v2(".", "lots", "1 2"), (16, 64 * GIB)),
}


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 2**24, "SC_PAGE_SIZE": 2**12}.get)


@pytest.mark.parametrize(("groups", "mounts", "files", "expected"), SAMPLES.values(), ids=SAMPLES)
def test_the_tightest_limits_are_found(tmp_path, groups, mounts, files, expected):
    files = {f"sys/fs/cgroup/{name}": f"{value}\n" for name, value in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.cores(tmp_path), machine.memory_bytes(tmp_path)) == expected


def test_with_no_cgroups_the_limits_are_the_machines(tmp_path):
    assert (machine.cores(tmp_path), machine.memory_bytes(tmp_path)) == (16, 64 * GIB)
