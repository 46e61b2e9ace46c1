"""Whether a fit will have room on this machine."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from bayesieve.models.checks import InputError

BYTES_PER_CELL, BYTES_PER_COLUMN = 32, 2000
"""Of a fit: X as a dense table and the sampler's copies of it; and what four chains keep for each
column. `peak_memory` in benchmarks/scale.py measures them."""

_SEARCHED, _BYTES_PER_SEARCHED_CELL = 750, 20
"""The search for explanations makes more copies of about this many columns."""

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def memory_limit() -> float:
    """Bytes: the least of the machine's memory, the container's and the process's allowance."""
    if sys.platform == "win32":  # which grows its page file instead
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            limits.append(int(Path(path).read_text()))
    return min((limit for limit in limits if limit > 0), default=math.inf)


def check_memory(rows: int, columns: int) -> None:
    """Refuse an X that cannot be fitted here, before memory is taken for it."""
    needed = columns * (BYTES_PER_CELL * rows + BYTES_PER_COLUMN)
    needed += min(columns, _SEARCHED) * rows * _BYTES_PER_SEARCHED_CELL
    if needed > (limit := memory_limit()):
        raise InputError(
            f"X has {rows:,} rows and {columns:,} columns. A fit holds it dense, even if it is "
            f"sparse, and needs about {needed / 1e9:.1f} GB of memory, but this process can have "
            f"{limit / 1e9:.1f} GB. Filter the columns first, for example by variance."
        )
