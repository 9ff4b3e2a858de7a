"""The library directory: database transactions and file paths."""

import json
import shutil
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from phaselib.errors import PhaselibError, get_user_message
from phaselib.evaluation.report import VALIDATION_FILE, ValidationResult
from phaselib.formatting import make_natural_sort_key
from phaselib.library.storage import schema
from phaselib.library.storage.reserve import release_reserve
from phaselib.procedures import ProcedureRegistry
from phaselib.rubrics import RubricRegistry
from phaselib.system.files import evict_cache, is_abandoned, make_temporary_name, remove_path
from phaselib.timeline import Timeline

MAX_FEATURE_CACHE_BYTES = 20 * 2**30
MAX_CLIP_CACHE_BYTES = 5 * 2**30

DATABASE_FILE = "library.sqlite"
_DEFAULT_SETTINGS = {"session_hours": 12, "link_hosts": [], "programme": {}}


class Library:
    """Opens or creates the library at `root`. Any thread or local process may use it."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.procedures = ProcedureRegistry(self.root)
        self.rubrics = RubricRegistry(self.root)
        self.incoming = self.root / "incoming"
        self._cases_directory = self.root / "cases"
        self.probe_cache = self.root / "probes"
        self.checkpoints = self.root / "checkpoints"
        self._features_directory = self.root / "features"
        self._clips = self.root / "clips"
        self._database_path = self.root / DATABASE_FILE
        self.sample_note = self.root / "SIMULATED.txt"
        """This file exists only in the demo library."""
        self.parsed_timelines: dict[str, dict[int, Timeline]] = {}
        """Cache by procedure and immutable revision id. Parsing dominates loading a case log."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._check_database_present()
        with suppress(FileExistsError):
            self._database_path.touch(0o600, exist_ok=False)
        try:
            with self.begin_read() as db:
                is_current = schema.is_current(db)
            if not is_current:
                with self.begin_write() as db:
                    schema.migrate(db)
                # Up to schema 5, a cache of unmasked copies of the recordings.
                for path in self.root.glob(f"playback/{'[0-9a-f]' * 16}.mp4"):
                    with suppress(OSError):
                        path.unlink()
        except sqlite3.DatabaseError as error:
            raise PhaselibError(
                f"{self._database_path}: {get_user_message(error) or error}"
            ) from error
        for directory in (self.incoming, self._cases_directory, self.probe_cache, self._clips):
            with suppress(OSError):  # a read-only library can still be read
                directory.mkdir(mode=0o700, exist_ok=True)

    def _check_database_present(self) -> None:
        """Raise `PhaselibError` if an existing library's database is missing or empty.

        `cases/` is created after the first migration, so it proves that a database existed.
        """
        was_created, has_uploads = (
            self._cases_directory.is_dir(),
            any(self._cases_directory.glob("*")),
        )
        is_empty = self._database_path.is_file() and not self._database_path.stat().st_size
        if (was_created and is_empty) or (has_uploads and not self._database_path.exists()):
            raise PhaselibError(
                f"{self._database_path} is {'empty' if is_empty else 'missing'}, but the folder "
                "holds a library's other files. Restore a backup, or name a new folder with "
                "--library."
            )

    def find_corruption(self) -> str | None:
        """Check every page of the database, and return a message if it is damaged."""
        with self.begin_read() as db:
            return f"{self._database_path} is damaged." if find_corruption(db) else None

    @contextmanager
    def begin_read(self) -> Iterator[sqlite3.Connection]:
        with self._begin_transaction("DEFERRED") as db:
            yield db

    @contextmanager
    def begin_write(self) -> Iterator[sqlite3.Connection]:
        release_reserve(self.root)
        with self._begin_transaction("IMMEDIATE") as db:
            yield db

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        """Yield a directory on the library's file system, and remove it afterwards."""
        directory = self.incoming / make_temporary_name()
        directory.mkdir()
        try:
            yield directory
        finally:
            remove_path(directory)

    def get_free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def get_case_directory(self, case_id: str) -> Path:
        return self._cases_directory / case_id

    def get_features_directory(self, case_id: str) -> Path:
        return self._features_directory / case_id

    def get_upload_path(self, directory: str, file_name: str = "recording") -> Path:
        return self.get_case_directory(directory) / file_name

    def get_microphone_path(self, case_id: str) -> Path:
        return self.get_case_directory(case_id) / "microphone"

    def get_thumbnail_path(self, case_id: str) -> Path:
        return self.get_case_directory(case_id) / "thumbnail.jpg"

    def get_clip_path(self, key: str) -> Path:
        return self._clips / f"{key}.mp4"

    def remove_deleted_files(self) -> None:
        """Remove files that no row references. A later call retries those locked on Windows."""
        with self.begin_read() as db:
            directories = [row["id"] for row in db.execute("SELECT id FROM untidy")]
        if directories:
            self.redact_model_validations()
            self._remove_unused_probes()
        for directory in directories:
            with suppress(OSError), self.begin_write() as db:
                referenced_files = self.list_referenced_files(db, directory)
                for path in {*self.get_case_directory(directory).glob("*")} - referenced_files:
                    remove_path(path)
                if not referenced_files:
                    remove_path(self.get_case_directory(directory))
                if not db.execute("SELECT 1 FROM cases WHERE id = ?", (directory,)).fetchall():
                    remove_path(self.get_features_directory(directory))
                db.execute("DELETE FROM untidy WHERE id = ?", (directory,))

    def list_referenced_files(self, db: sqlite3.Connection, directory: str) -> set[Path]:
        """Return the existing files in `cases/<directory>` that a database row references."""
        rows = db.execute(
            "SELECT stored FROM parts WHERE folder = ?1 "
            "UNION SELECT 'recording' FROM uploads WHERE id = ?1 "
            "UNION SELECT 'microphone' FROM speech WHERE case_id = ?1 AND microphone NOTNULL "
            "UNION SELECT 'thumbnail.jpg' FROM cases WHERE id = ?1",
            (directory,),
        )
        return {path for row in rows if (path := self.get_upload_path(directory, row[0])).exists()}

    def _remove_unused_probes(self) -> None:
        """Remove the cached probes, which hold file names, of files that no case has."""
        paths = [path for path in self.probe_cache.glob("*") if path.suffix != ".part"]
        with self.begin_read() as db:
            fingerprints = {row[0] for row in db.execute("SELECT fingerprint FROM parts")}
        for path in (path for path in paths if path.name not in fingerprints):
            with suppress(OSError):
                path.unlink()

    def remove_features(self, case_id: str) -> None:
        """Remove the cached features of `case_id`.

        On Windows a file that a job has open remains, but it is unusable without the other files.
        """
        shutil.rmtree(self.get_features_directory(case_id), ignore_errors=True)

    def redact_model_validations(self) -> None:
        """Remove the timelines of deleted cases from the models' stored validation results."""
        for path in self.root.glob(f"models/*/{VALIDATION_FILE}"):
            with suppress(OSError, PhaselibError), self.begin_write() as db:
                case_ids = {row[0] for row in db.execute("SELECT id FROM cases")}
                if (
                    redacted := (validation := ValidationResult.read(path)).redact(case_ids)
                ) != validation:
                    redacted.write(path)

    def remove_abandoned_files(self) -> None:
        """Remove the temporary files of killed processes, and the features of deleted cases."""
        feature_directories = list(self._features_directory.glob("*"))
        with self.begin_read() as db:
            case_ids = {row["id"] for row in db.execute("SELECT id FROM cases")}
        for directory in (path for path in feature_directories if path.name not in case_ids):
            shutil.rmtree(directory, ignore_errors=True)
        directories = (
            self.incoming,
            self.probe_cache,
            self.checkpoints,
            self._clips,
            *feature_directories,
        )
        for temporary_path in (
            path for cache_directory in directories for path in cache_directory.glob("*.part")
        ):
            with suppress(OSError):
                if is_abandoned(temporary_path):
                    remove_path(temporary_path)

    def contains_path(self, path: Path) -> bool:
        """Return whether `path` is in a directory whose files the library may delete."""
        directories = (
            self.incoming,
            self._cases_directory,
            self.probe_cache,
            self._clips,
            self._features_directory,
        )
        return any(path.resolve().is_relative_to(directory.resolve()) for directory in directories)

    def get_setting(self, name: str) -> Any:
        with self.begin_read() as db:
            row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else _DEFAULT_SETTINGS[name]

    def evict_clip_cache(self) -> None:
        evict_cache(self._clips, MAX_CLIP_CACHE_BYTES)

    def remove_clips(self) -> None:
        for path in self._clips.glob("*.mp4"):
            with suppress(OSError):
                path.unlink()

    def evict_feature_cache(self) -> None:
        evict_cache(self._features_directory, MAX_FEATURE_CACHE_BYTES)

    @contextmanager
    def _begin_transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._database_path, timeout=30, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            db.create_function("fold", 1, normalize_search_text, deterministic=True)
            db.create_collation("natural_order", _compare_naturally)
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA secure_delete = ON")
            db.execute(f"BEGIN {mode}")
            with db:
                yield db


def find_corruption(db: sqlite3.Connection) -> str | None:
    """Return SQLite's first integrity error, or None if the database is intact."""
    try:
        [result] = db.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        return str(error)
    return None if result == "ok" else str(result)


def _compare_naturally(first: str, second: str) -> int:
    first_key, second_key = _make_sort_key(first), _make_sort_key(second)
    return (first_key > second_key) - (first_key < second_key)


@lru_cache(2**15)
def _make_sort_key(text: str) -> list[str | int]:
    return make_natural_sort_key(normalize_search_text(text))


def normalize_search_text(text: str) -> str:
    """Return `text` case-folded and without accents, for searching.

    >>> normalize_search_text("Müller")
    'muller'
    """
    characters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in characters if not unicodedata.combining(character))
