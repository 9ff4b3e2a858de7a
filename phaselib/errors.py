"""The base class of user-facing errors, and conversion of other errors to user messages."""

import errno
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL_MESSAGE = "The disk is full. Free some space and try again."
_DATABASE_DAMAGED_MESSAGE = "The library's database is damaged. Restore a backup."
_MESSAGES_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: DISK_FULL_MESSAGE,
    sqlite3.SQLITE_CORRUPT: _DATABASE_DAMAGED_MESSAGE,
    sqlite3.SQLITE_NOTADB: _DATABASE_DAMAGED_MESSAGE,
    sqlite3.SQLITE_READONLY: "The library is read-only, so nothing can be changed in it.",
    sqlite3.SQLITE_CANTOPEN: "The library's database cannot be opened. Check its permissions.",
    sqlite3.SQLITE_IOERR: "The library's disk failed. Check that it is connected and not full.",
    sqlite3.SQLITE_BUSY: "Another program has locked the library's database. Try again.",
}


class PhaselibError(Exception):
    """An error that the user can correct, such as an unreadable recording or a faulty label.

    `str(error)` is a message for the user that names the problem and the remedy.
    """


def get_user_message(error: BaseException) -> str | None:
    """Return a one-line message for the user, or None if `error` indicates a bug."""
    if isinstance(error, PhaselibError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DISK_FULL_MESSAGE
    # Matched by name, since this module must not import torch.
    if type(error).__name__ == "OutOfMemoryError":
        return "The GPU is out of memory. Close other programs, or set PHASELIB_DEVICE=cpu."
    if isinstance(error, sqlite3.Error):
        return _MESSAGES_BY_SQLITE_CODE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.EROFS, errno.EIO):
        return f"A file could not be read or written: {error.strerror}."
    return None


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Prefix `location` to the message of a `PhaselibError` raised in the block. Its type stays."""
    try:
        yield
    except PhaselibError as error:
        error.args = (f"{location}: {error}",)
        raise


def wrap_error(error: PhaselibError | OSError) -> PhaselibError:
    return (
        error
        if isinstance(error, PhaselibError)
        else PhaselibError(get_user_message(error) or error)
    )


def describe_failure(error: Exception) -> str:
    """Return a message of at most 600 characters for an `error` in a background task.

    If `error` indicates a bug, also print its traceback.
    """
    if not (message := get_user_message(error)):
        traceback.print_exception(error)
    return (message or f"Unexpected {type(error).__name__}: {error}")[:600]
