"""From `memory_limit` to a number of bytes."""

import ctypes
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
_CGROUP_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def resolve_memory_limit(limit: object) -> int:
    """A number is bytes. In text, a "GB" is 10⁹ bytes and a "GiB" 2³⁰."""
    if limit is None:
        return int(available_memory() * _DEFAULT_SHARE)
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
    return min([_physical_memory(), *cgroup_limits(Path("/"))])


def _physical_memory() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 or _UNKNOWN_MACHINE
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def cgroup_limits(root: Path) -> Iterator[int]:
    """A group is bound by every group above it, and a container may see only the topmost."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers in _CGROUP_FILES:
            own = PurePosixPath(group.lstrip("/"))
            for folder in (own, *own.parents):
                path = root / "sys/fs/cgroup" / controllers / folder / _CGROUP_FILES[controllers]
                if (limit := _text(path).strip()).isdigit():
                    yield int(limit)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
