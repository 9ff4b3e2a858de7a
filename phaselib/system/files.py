"""Atomic writes, cache eviction, deletion and content fingerprints."""

import hashlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MAX_TEMPORARY_FILE_AGE_S = 7 * 24 * 3600
_UNLINK_RETRY_COUNT = 20
_MAX_PREFIX_LENGTH = 50
_FINGERPRINT_SAMPLE_COUNT = 32
_FINGERPRINT_SAMPLE_BYTES = 2**18


def make_temporary_name() -> str:
    """Return a unique file name that starts with the process id, which `is_abandoned` checks."""
    return f"{os.getpid()}-{secrets.token_hex(4)}.part"


def is_abandoned(temporary_path: Path) -> bool:
    """Return whether the process that named `temporary_path` has exited, or the file is too old."""
    import psutil

    pid = temporary_path.stem.rpartition(".")[2].partition("-")[0]
    is_process_alive = pid.isdecimal() and len(pid) < 10 and psutil.pid_exists(int(pid))
    return (
        not is_process_alive
        or time.time() - temporary_path.stat().st_mtime > _MAX_TEMPORARY_FILE_AGE_S
    )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds."""
    temporary_path = path.with_name(f"{path.name[:_MAX_PREFIX_LENGTH]}.{make_temporary_name()}")
    try:
        yield temporary_path
        os.replace(temporary_path, path)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def evict_cache(directory: Path, limit_bytes: int) -> None:
    """Delete the least recently used entries of `directory` that exceed `limit_bytes`.

    The most recently used entry and temporary files are never deleted.
    """
    with suppress(OSError):  # another process may be evicting the same entries
        statuses = {entry: entry.stat() for entry in directory.iterdir() if entry.suffix != ".part"}
        last_use_times = {  # listing a directory sets its access time
            entry: max(status.st_mtime, status.st_atime if entry.is_file() else 0)
            for entry, status in statuses.items()
        }
        used_bytes = 0
        for rank, entry in enumerate(
            sorted(last_use_times, key=lambda entry: -last_use_times[entry])
        ):
            files = list(entry.iterdir()) if entry.is_dir() else [entry]
            used_bytes += sum(file.stat().st_size for file in files)
            if rank and used_bytes > limit_bytes:
                remove_path(entry)


def remove_path(path: Path) -> None:
    """Delete the file or directory `path`, if it exists. A symbolic link is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
        return
    # Windows cannot delete a file while another thread has it open to read a chunk.
    for _ in range(_UNLINK_RETRY_COUNT if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            path.unlink(missing_ok=True)
            return
        time.sleep(0.05)
    path.unlink(missing_ok=True)


def get_file_version(path: Path) -> tuple[int, int]:
    """Return the size of `path` in bytes, and a number that changes whenever it is written."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns ^ status.st_ino


def compute_fingerprint(path: Path, size_bytes: int | None = None) -> str:
    """Return a SHA-256 digest of the size of `path` and of 8 MB sampled evenly from it.

    If `size_bytes` is given, treat the file as if it ended there.
    """
    size_bytes = path.stat().st_size if size_bytes is None else size_bytes
    digest = hashlib.sha256(str(size_bytes).encode())
    last_offset = max(size_bytes - _FINGERPRINT_SAMPLE_BYTES, 0)
    with path.open("rb") as file:
        for offset in sorted(
            {
                last_offset * sample_index // (_FINGERPRINT_SAMPLE_COUNT - 1)
                for sample_index in range(_FINGERPRINT_SAMPLE_COUNT)
            }
        ):
            file.seek(offset)
            digest.update(file.read(min(_FINGERPRINT_SAMPLE_BYTES, size_bytes)))
    return digest.hexdigest()
