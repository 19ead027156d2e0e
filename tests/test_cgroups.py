"""The limits of containers and batch jobs, from imitations of the kernel's files."""

import pytest

from gpsim.core import cgroups, limits, threads

UNLIMITED = 9223372036854771712
LAYOUTS = {
    "version 2": (
        "0::/job/step",
        ["/ {}/all rw - cgroup2 cgroup2 rw"],
        {
            "all/job/memory.max": 10**8,
            "all/job/step/memory.max": "max",
            "all/job/cpu.max": "150000 100000",
            "all/job/step/cpu.max": "max 100000",
        },
    ),
    "version 1 beside version 2": (
        "4:memory:/job/step\n3:cpu,cpuacct:/job\n2:cpuset:/other\n0::/",
        [
            "/ {}/memory rw shared:9 - cgroup cgroup rw,memory",
            "/ {}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
            "/ {}/unified rw - cgroup2 cgroup2 rw",
        ],
        {
            "memory/job/memory.limit_in_bytes": 10**8,
            "memory/job/step/memory.limit_in_bytes": UNLIMITED,
            "memory/other/memory.limit_in_bytes": 1,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
            "cpu,cpuacct/job/cpu.cfs_period_us": 50000,
        },
    ),
    "a container that mounts only its own group": (
        "4:memory:/docker/a\n3:cpu:/docker/a",
        ["/docker/a {}/memory ro - cgroup cgroup rw,memory", "/docker/a {}/cpu ro - cgroup cgroup rw,cpu"],
        {
            "memory/memory.limit_in_bytes": 10**8,
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.fixture(autouse=True)
def _a_machine_of_64_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(threads, "_quotas", threads._quotas.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_limits_and_cpu_quotas_count(layout, tmp_path):
    memberships, mounts, files = LAYOUTS[layout]
    lines = "".join(f"36 27 0:32 {mount.format(tmp_path)}\n" for mount in mounts)
    for name, value in {"cgroup": memberships, "mountinfo": lines.strip(), **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert (limits.memory(), threads.cores()) == (10**8, 2)


def test_a_system_without_cgroups_has_no_such_limits():
    assert limits.memory() > 10**8
    assert threads.cores() == 64
