"""A reserve file that is shrunk on a full disk, so that the database stays writable."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

MIN_FREE_BYTES = 8 * 2**20
"""Enough for the SQLite journal of a sign-in or a deletion."""
_MAX_RESERVE_BYTES = 32 * 2**20
_FILE_NAME = "reserve"


def fill_reserve(directory: Path) -> None:
    """Grow the reserve to its full size, taking at most a quarter of the spare space."""
    path = directory / _FILE_NAME
    with suppress(OSError):
        size_bytes = path.stat().st_size if path.exists() else 0
        spare_bytes = size_bytes + shutil.disk_usage(directory).free - MIN_FREE_BYTES
        if (missing_bytes := min(_MAX_RESERVE_BYTES, spare_bytes // 4) - size_bytes) > 0:
            with path.open("ab") as file:
                file.write(os.urandom(missing_bytes))  # zeros take no space on a compressed disk


def release_reserve(directory: Path) -> None:
    """Shrink the reserve until `MIN_FREE_BYTES` are free or the reserve is empty."""
    if (missing_bytes := MIN_FREE_BYTES - shutil.disk_usage(directory).free) > 0:
        path = directory / _FILE_NAME
        with suppress(OSError):
            os.truncate(path, max(path.stat().st_size - missing_bytes, 0))
