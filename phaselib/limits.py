"""Limits on the size of input. Each is well above what a recording of an operation needs."""

from phaselib.errors import PhaselibError
from phaselib.formatting import format_bytes

MAX_FILE_BYTES = 500 * 10**9
MAX_DURATION_S = 24 * 3600
MAX_PIXELS = 8192 * 4320
MAX_PART_COUNT = 200
MAX_DOWNLOAD_BYTES = 100 * 10**9
DOWNLOAD_TIMEOUT_S = 12 * 3600


def check_size(name: str, size_bytes: int, limit_bytes: int = MAX_FILE_BYTES) -> None:
    if size_bytes > limit_bytes:
        raise PhaselibError(f"{name} is larger than the limit of {format_bytes(limit_bytes)}.")


def check_duration(name: str, duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise PhaselibError(f"{name} lasts {duration_s / 3600:,.1f} hours. The limit is 24 hours.")
