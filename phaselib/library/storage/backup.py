"""Point-in-time backup of a library, and restoring from a backup."""

import glob
import hashlib
import json
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formatting import format_bytes
from phaselib.library.storage import schema
from phaselib.library.storage.store import DATABASE_FILE, Library, find_corruption
from phaselib.progress import Progress
from phaselib.system.files import is_abandoned, make_temporary_name, remove_path

INDEX_FILE = "backup.json"
_INCLUDED_DIRECTORIES = ("models", "speech", "procedures", "rubrics", "backbones")
_MARKER_DIRECTORY = "backups-in-progress"
_CHUNK_BYTES = 2**22
_FileVersions = dict[str, tuple[int, int]]
"""Size in bytes and modification time in nanoseconds, by path relative to the library."""


def backup_library(library: Library, target: Path, progress: Progress) -> int:
    """Copy `library` to `target`, and return the size of the backup in bytes.

    Caches and recordings outside the library are not copied.

    Files are copied without a lock, until a check under the write lock finds none changed. The
    database is read into memory under that lock, so a slow `target` never blocks a write.
    """
    if target.resolve().is_relative_to(library.root.resolve()):
        raise PhaselibError("A backup cannot lie inside its library. Choose another folder.")
    if corruption := library.find_corruption():
        raise PhaselibError(f"{corruption} No backup was made. Restore an earlier one.")
    _remove_interrupted_backups(library)
    copied_versions: _FileVersions = {}
    digests = {}
    with (
        _fill_directory(target, INDEX_FILE) as temporary_directory,
        _mark_in_progress(library, temporary_directory),
        closing(sqlite3.connect(":memory:")) as snapshot,
    ):
        while True:
            with library.begin_write() as db:
                versions = _list_file_versions(library, db)
                if not (
                    pending := {
                        name: version
                        for name, version in versions.items()
                        if copied_versions.get(name) != version
                    }
                ):
                    with library.begin_read() as source:
                        source.backup(snapshot)
                    break
            _check_free_space(
                temporary_directory,
                total_bytes := sum(size_bytes for size_bytes, _ in pending.values()),
            )
            copied_bytes = 0
            for name, version in pending.items():
                progress("Copying", copied_bytes / max(total_bytes, 1))
                with suppress(FileNotFoundError):  # just deleted; the next pass detects that
                    digests[name] = _copy_file(
                        library.root / name, temporary_directory / name, version[0]
                    )
                    copied_versions[name] = version
                copied_bytes += version[0]
        for name in copied_versions.keys() - versions.keys():
            remove_path(temporary_directory / name)
        _write_database(snapshot, temporary_directory / DATABASE_FILE)
        with (temporary_directory / DATABASE_FILE).open("rb") as file:
            index = {DATABASE_FILE: hashlib.file_digest(file, "sha256").hexdigest()}
        index |= {name: digests[name] for name in versions}
        (temporary_directory / INDEX_FILE).write_text(
            json.dumps({"sha256": index}, indent=1), "utf-8"
        )
    return sum((target / name).stat().st_size for name in index)


def restore(source: Path, target: Path, progress: Progress) -> None:
    """Create a library at `target` from the backup `source`, verifying every file's SHA-256.

    No library appears at `target` until all files are verified.
    """
    try:
        expected_digests: dict[str, str] = dict(
            json.loads((source / INDEX_FILE).read_bytes())["sha256"]
        )
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise PhaselibError(f"{source} is not a whole backup that phaselib has made.") from error
    names = list(dict.fromkeys((DATABASE_FILE, *expected_digests)))
    with _fill_directory(target, DATABASE_FILE) as temporary_directory:
        for name in names:
            is_inside = (temporary_directory / name).resolve().is_relative_to(temporary_directory)
            if not (is_inside and name in expected_digests and (source / name).is_file()):
                raise PhaselibError(f"The backup is damaged: {name} is missing.")
        _check_free_space(
            temporary_directory, sum((source / name).stat().st_size for name in names)
        )
        for file_index, name in enumerate(names):
            progress("Copying", file_index / len(names))
            digest = _copy_file(
                source / name, temporary_directory / name, (source / name).stat().st_size
            )
            if name == DATABASE_FILE:
                _check_database(temporary_directory / name)
            if digest != expected_digests[name]:
                raise PhaselibError(f"The backup is damaged: {name} has changed since it was made.")
        Library(temporary_directory)


def _check_database(path: Path) -> None:
    with closing(sqlite3.connect(path)) as db:
        if find_corruption(db) or not schema.get_version(db):
            raise PhaselibError("The backup is damaged: its database is corrupt. Use another.")


@contextmanager
def _fill_directory(target: Path, last_name: str) -> Iterator[Path]:
    """Yield a directory whose entries become those of `target` if the block succeeds.

    An existing `target` may be a mount point, which cannot be replaced. So the entries are moved
    into it one by one, with `last_name` last.
    """
    directory = target.resolve()
    parent = directory if directory.is_dir() else directory.parent
    for stale_path in parent.glob(f"{glob.escape(directory.name)}.[0-9]*.part"):
        if is_abandoned(stale_path):
            remove_path(stale_path)
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise PhaselibError(
            f"{target} is not empty, and nothing is overwritten. Name a new folder."
        )
    temporary_directory = parent / f"{directory.name}.{make_temporary_name()}"
    temporary_directory.mkdir(mode=0o700, parents=True)
    try:
        yield temporary_directory
        if parent != directory:
            temporary_directory.rename(directory)
            return
        with suppress(OSError):  # a network share may not support file modes
            directory.chmod(0o700)
        for entry in sorted(
            temporary_directory.iterdir(), key=lambda entry: entry.name == last_name
        ):
            entry.rename(directory / entry.name)
    finally:
        remove_path(temporary_directory)


@contextmanager
def _mark_in_progress(library: Library, temporary_directory: Path) -> Iterator[None]:
    """Record `temporary_directory`, so that the next backup removes it if this one is killed."""
    marker = library.root / _MARKER_DIRECTORY / make_temporary_name()
    with suppress(OSError):  # a library on a full disk can still be backed up
        marker.parent.mkdir(exist_ok=True)
        marker.write_bytes(os.fsencode(temporary_directory))
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()


def _remove_interrupted_backups(library: Library) -> None:
    for marker in filter(is_abandoned, (library.root / _MARKER_DIRECTORY).glob("*.part")):
        temporary_directory = Path(os.fsdecode(marker.read_bytes()))
        if (
            temporary_directory.suffix == ".part" and temporary_directory.parent.is_dir()
        ):  # else its drive is unmounted
            remove_path(temporary_directory)
            marker.unlink()


def _list_file_versions(library: Library, db: sqlite3.Connection) -> _FileVersions:
    rows = db.execute("SELECT folder FROM parts WHERE folder NOTNULL UNION SELECT id FROM cases")
    active_upload_paths = {
        library.get_upload_path(row[0]) for row in db.execute("SELECT id FROM uploads")
    }
    paths = {
        path for row in rows.fetchall() for path in library.list_referenced_files(db, row[0])
    } - active_upload_paths
    paths |= {path for name in _INCLUDED_DIRECTORIES for path in (library.root / name).rglob("*")}
    versions = {
        path: (path.stat().st_size, path.stat().st_mtime_ns)
        for path in (*paths, library.sample_note)
        if path.suffix != ".part" and path.is_file()
    }
    # A resumed live recording is still growing, so copy only the size stored for its case.
    resumed_rows = db.execute(
        "SELECT folder, size_bytes FROM parts WHERE folder IN (SELECT id FROM uploads)"
    )
    versions |= {
        library.get_upload_path(name): (size_bytes, 0) for name, size_bytes in resumed_rows
    }
    return {
        path.relative_to(library.root).as_posix(): version for path, version in versions.items()
    }


def _write_database(snapshot: sqlite3.Connection, path: Path) -> None:
    """Write `snapshot` to `path`, without its sessions and pending uploads."""
    with snapshot:
        snapshot.execute("DELETE FROM sessions")
        snapshot.execute("DELETE FROM uploads")
    with closing(sqlite3.connect(path)) as target_db:
        snapshot.backup(target_db)
    _check_database(path)


def _copy_file(source: Path, target: Path, size_bytes: int) -> str:
    """Copy the first `size_bytes` of `source`, and return their SHA-256."""
    digest = hashlib.sha256()
    with source.open("rb") as source_file:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as target_file:
            while chunk := source_file.read(min(_CHUNK_BYTES, size_bytes - target_file.tell())):
                digest.update(chunk)
                target_file.write(chunk)
            target_file.flush()
            os.fsync(target_file.fileno())
        modified_ns = os.fstat(source_file.fileno()).st_mtime_ns
    os.utime(target, ns=(modified_ns, modified_ns))  # a model's date is its file's mtime
    return digest.hexdigest()


def _check_free_space(directory: Path, size_bytes: int) -> None:
    if size_bytes > (free_bytes := shutil.disk_usage(directory).free):
        raise PhaselibError(
            f"It needs {format_bytes(size_bytes)}, and that disk has "
            f"{format_bytes(free_bytes)} free."
        )
