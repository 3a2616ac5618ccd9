"""How much memory this process may use, and what `memory_limit` comes to in bytes."""

import ctypes
import math
import numbers
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
# The rest is left to the user's own objects, and to what reads the source.
_DEFAULT_SHARE = 0.5
_MOST_BYTES = 2**62
# Windows cannot tell the memory of some virtual machines.
_UNKNOWN_MACHINE = 2**33
# By controller. Version 2 of control groups names none.
_CGROUP_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}
# The fields of a group's usage that the kernel cannot reclaim, unlike the file cache.
_CGROUP_USES = {"": ("anon", "shmem"), "memory": ("total_rss", "total_shmem")}
_FIGURE = re.compile(r"^(\w+):?\s+(\d+)( kB)?$", re.MULTILINE)
_ROOT = Path("/")
_M_ARENA_MAX = -8


def resolve_memory_limit(limit: object) -> int:
    """A number is bytes. In text, a "GB" is 10⁹ bytes and a "GiB" 2³⁰."""
    if limit is None:
        return max(int(min([available_memory(), *free_address_space()]) * _DEFAULT_SHARE), 1)
    problem = f"memory_limit must be a number of bytes, or a size such as '512MB', not {limit!r}."
    if isinstance(limit, bool) or not isinstance(limit, str | numbers.Real):
        raise TypeError(problem)
    n_bytes = _parse(limit) if isinstance(limit, str) else float(limit)
    if not n_bytes >= 1:
        raise ValueError(problem)
    return int(min(n_bytes, _MOST_BYTES))


def _parse(text: str) -> float:
    if (size := _SIZE.fullmatch(text)) is None:
        return 0
    number, prefix, is_binary = size.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return float(number) * float((1024 if is_binary else 1000) ** power)


def available_memory() -> int:
    """The machine's memory, or the least limit of the control groups that hold this process."""
    return min([_physical_memory(), *cgroup_limits(_ROOT)])


def free_memory(root: Path = _ROOT) -> float:
    """The bytes that this process can still allocate without being killed. Only Linux says."""
    machine = _figures(root / "proc/meminfo")
    swap = machine.get("SwapFree", 0)
    rooms = [machine.get("MemAvailable", math.inf) + swap, *free_address_space()]
    for version, folder in _cgroups(root):
        if (limit := _number(folder / _CGROUP_LIMITS[version])) < _MOST_BYTES:
            held = _figures(folder / "memory.stat")
            used = sum(held.get(name, 0) for name in _CGROUP_USES[version])
            rooms.append(limit - used + min(swap, _number(folder / "memory.swap.max")))
    return max(min(rooms), 0)


def held_memory() -> int:
    """What this process holds now, or 0 where the system does not say."""
    return _figures(_ROOT / "proc/self/status").get("RssAnon", 0)


def megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"


def free_address_space() -> Iterator[int]:
    """What is left under `ulimit -v` and `ulimit -d`, if they are set."""
    if sys.platform == "linux":
        import resource

        for kind, use in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - _figures(_ROOT / "proc/self/status").get(use, 0)


def share_heaps() -> None:
    """Stop glibc from reserving a heap for each new thread. Other C libraries reserve none."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    """glibc keeps freed memory that lies between live blocks, where no large buffer can use it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _HeapUse(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 8),
        ("fordblks", ctypes.c_size_t),
        ("keepcost", ctypes.c_size_t),
    )


def idle_heap() -> int:
    """The freed bytes that glibc holds for reuse, which still count as address space in use."""
    if sys.platform == "linux" and (report := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        report.restype = _HeapUse
        return int(report().fordblks)
    return 0


def _physical_memory() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 or _UNKNOWN_MACHINE
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def cgroup_limits(root: Path) -> Iterator[int]:
    """Past `memory.high` a process is not killed, but it is slowed almost to a halt."""
    for version, folder in _cgroups(root):
        for name in (_CGROUP_LIMITS[version], "memory.high"):
            if (limit := _number(folder / name)) < math.inf:
                yield int(limit)


def _cgroups(root: Path) -> Iterator[tuple[str, Path]]:
    """A group is bound by every group above it, and a container may see only the topmost."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in _CGROUP_LIMITS:
            own = PurePosixPath(group.lstrip("/"))
            for folder in (own, *own.parents):
                yield controllers, root / "sys/fs/cgroup" / controllers / folder


def _number(path: Path) -> float:
    """Infinite if the file is absent, or says "max"."""
    return int(text) if (text := _text(path).strip()).isdigit() else math.inf


def _figures(path: Path) -> dict[str, int]:
    """The lines that hold a name and a size, in bytes."""
    lines = _FIGURE.findall(_text(path))
    return {name: int(size) * (1024 if unit else 1) for name, size, unit in lines}


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
