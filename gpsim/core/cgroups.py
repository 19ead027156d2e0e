"""Linux limits the memory and CPU time of a container or a batch job, in cgroups of either version."""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

PROCESS = Path("/proc/self")


def memory_limits() -> list[int]:
    """Return each limit that applies to this process, in bytes."""
    limits = []
    for folder in _groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # Without a limit, it may hold 'max'.
                limits.append(int((folder / name).read_text()))
    return limits


def core_limits() -> list[int]:
    """Return each quota of CPU time that applies to this process, rounded up to whole cores."""
    limits = []
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # Without a quota, it is 'max' or -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    limits.append(ceil(quota / period))
    return limits


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those above it, whose limits hold too."""
    try:
        memberships, mounts = (
            (PROCESS / name).read_text("utf-8", "surrogateescape").splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    groups = {}  # By the type of their file system.
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif controller in controllers.split(","):
            groups["cgroup"] = Path(group)
    for fields in (line.split(" ") for line in mounts):
        root, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
            continue
        if groups[kind].is_relative_to(root):  # A container mounts only its own part of the tree.
            inner = groups[kind].relative_to(root)
            yield from (Path(mount_point, folder) for folder in (inner, *inner.parents))
