"""How much memory this process may take. Past that the system would kill it without a word."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onert_cli.errors import ModelError

# Versions 2 and 1, as a container sees its own.
_CGROUP_CAPS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def most_memory() -> float:
    return min(_caps(), default=(math.inf, ""))[0]


def require_memory(needed: int, what: str, advice: str) -> None:
    most, source = min(_caps(), default=(needed, ""))
    if needed > most:
        raise ModelError(
            f"{what} needs {needed >> 20:,} MiB of memory, and {source} {most >> 20:,} MiB. {advice}".strip()
        )


def _caps() -> Iterator[tuple[int, str]]:
    if sys.platform == "win32":
        return
    import resource

    page = resource.getpagesize()
    yield page * os.sysconf("SC_PHYS_PAGES"), "this machine has"
    for path in _CGROUP_CAPS:
        with suppress(OSError, ValueError):
            yield int(path.read_text()), "the cgroup allows"
    addresses = resource.getrlimit(resource.RLIMIT_AS)[0]
    if addresses != resource.RLIM_INFINITY:
        with suppress(OSError):
            addresses -= page * int(Path("/proc/self/statm").read_text().split()[0])
        yield addresses, "`ulimit -v` leaves"
