"""Uploads in progress. Each is written at its final path, so no file is ever moved afterwards."""

import datetime
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from phaselib.errors import PhaselibError
from phaselib.formatting import format_bytes
from phaselib.library.access.permissions import Viewer, ViewerScopedStore
from phaselib.library.cases.creation import RecordingSource
from phaselib.library.ingest.recording_import import RecordingImporter
from phaselib.library.records import MAX_TITLE_LENGTH, AddResult, CaseDetails
from phaselib.library.storage.store import Library
from phaselib.limits import MAX_DURATION_S, check_size
from phaselib.media.validation import Header
from phaselib.system.files import compute_fingerprint

RESUME_TIMEOUT_S = 7 * 24 * 3600
LIVE_IDLE_TIMEOUT_S = 60
# Kept free, so that an upload never leaves the database without disk space.
_RESERVE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Upload:
    id: str
    name: str
    path: Path
    size_bytes: int | None
    """None for a live recording, whose size is not known in advance."""
    details: CaseDetails
    modified_at: float
    received_bytes: int


class Uploads(ViewerScopedStore):
    def check_free_space(self, name: str, size_bytes: int, received_bytes: int = 0) -> None:
        """Raise `PhaselibError` if `size_bytes` exceeds the size limit or the free disk space."""
        check_size(name, abs(size_bytes))
        free_bytes = max(self._library.get_free_bytes() - _RESERVE_BYTES, 0)
        if size_bytes - received_bytes > free_bytes:
            raise PhaselibError(
                f"The disk is full: {name} needs {format_bytes(size_bytes)}, and the library "
                "has room "
                f"for {format_bytes(free_bytes)}. Free some space, or add the file from its folder."
            )

    def begin(self, name: str, size_bytes: int, key: str | None = None) -> Upload:
        """Start an upload, or return the interrupted upload with the same `key` and size."""
        name = PureWindowsPath(name).name[-MAX_TITLE_LENGTH:] or "recording"
        resumable = self.find_resumable(key, size_bytes)
        self.check_free_space(name, size_bytes, resumable.received_bytes if resumable else 0)
        return resumable or self._insert(name, size_bytes, key, CaseDetails(None))

    def find_resumable(self, key: str | None, size_bytes: int) -> Upload | None:
        matches = (
            upload
            for upload in self._select_uploads("key = ?", key)
            if upload.size_bytes == size_bytes
        )
        return next(matches, None)

    def begin_live(self, details: CaseDetails, suffix: str) -> Upload:
        name = f"Live {datetime.datetime.now():%Y-%m-%d %H.%M}{suffix}"
        self.check_free_space("a live recording", 10**9)
        upload = self._insert(
            name,
            None,
            None,
            RecordingImporter(self._library, self._viewer).authorize_details(details),
        )
        with self._library.begin_write() as db:
            now = time.time()
            db.execute("DELETE FROM live_recordings WHERE begun_at < ?", (now - RESUME_TIMEOUT_S,))
            db.execute(
                "INSERT INTO live_recordings VALUES (?, ?, ?)", (upload.id, self._viewer.id, now)
            )
        return upload

    def resume_live(self, upload_id: str) -> Upload | None:
        """Reopen a live recording that became a case while its browser was unreachable."""
        with self._library.begin_write() as db:
            cursor = db.execute(
                "INSERT OR IGNORE INTO uploads SELECT folder, person_id, NULL, file_name, NULL, ?, "
                "nullif(procedure, ''), surgeon_id FROM live_recordings "
                "JOIN parts ON folder = live_recordings.id JOIN cases ON cases.id = case_id "
                "WHERE folder = ? AND person_id = ? AND stored = 'recording'",
                (time.time(), upload_id, self._viewer.id),
            )
            if cursor.rowcount:
                os.utime(self._library.get_upload_path(upload_id))  # resets the idle timeout
        return self.get(upload_id)

    def set_live_details(self, upload: Upload, details: CaseDetails) -> None:
        details = RecordingImporter(self._library, self._viewer).authorize_details(details)
        with self._library.begin_write() as db:
            db.execute(
                "UPDATE uploads SET procedure = ?, surgeon_id = (SELECT id FROM people WHERE "
                "id = ?) WHERE id = ? AND person_id = ?",
                (details.procedure, details.surgeon_id, upload.id, self._viewer.id),
            )

    def close_live(self, upload_id: str) -> None:
        """End a live recording at its browser's request, so that it cannot be resumed."""
        with self._library.begin_write() as db:
            key = (upload_id, self._viewer.id)
            db.execute("DELETE FROM live_recordings WHERE id = ? AND person_id = ?", key)
        if (upload := self.get(upload_id)) and upload.size_bytes is None:
            self.finish_live(upload)

    def get(self, upload_id: str) -> Upload | None:
        return next(iter(self._select_uploads("id = ?", upload_id)), None)

    def list_interrupted(self) -> list[Upload]:
        uploads = self._select_uploads("key NOTNULL AND size_bytes NOTNULL")
        return [upload for upload in uploads if upload.modified_at < time.time() - 10]

    @contextmanager
    def open_for_writing(self, upload: Upload, offset: int) -> Iterator[BinaryIO]:
        """Yield the file of `upload`, positioned at the byte `offset`.

        A resent chunk overwrites itself, so retrying a request is safe.
        """
        # The write lock prevents recreating the directory of a cancelled upload.
        with self._library.begin_write() as db:
            if not db.execute("SELECT 1 FROM uploads WHERE id = ?", (upload.id,)).fetchall():
                raise PhaselibError(f"The upload of {upload.name} was cancelled.")
            _create_file(upload)
        with _open_synced(upload, offset) as file:
            yield file

    def append(self, upload: Upload, offset: int, chunk: bytes) -> int | None:
        """Append `chunk` to a live recording and return its new size, or None if it is ending.

        The write lock is held, so that nothing is appended after the file is fingerprinted.
        """
        self.check_free_space(upload.name, offset + len(chunk), offset)
        with self._library.begin_write() as db:
            query = "SELECT 1 FROM uploads WHERE id = ? AND key ISNULL"
            if not db.execute(query, (upload.id,)).fetchall():
                return None
            _create_file(upload)
            with _open_synced(upload, offset) as file:
                return offset + file.write(chunk)

    def finish(self, upload: Upload, details: CaseDetails) -> AddResult:
        """Add `upload` as a case. If it is rejected, delete it, unless it is a live recording.

        A live recording is the only copy.
        """
        is_live = upload.size_bytes is None
        file = RecordingSource(
            compute_fingerprint(upload.path),
            upload.name,
            upload.path,
            upload.id,
            Header(None, None),
        )
        try:
            return RecordingImporter(self._library, self._viewer).add(
                file, details, check=not is_live
            )
        except PhaselibError:
            if not is_live:
                self.discard(upload)
            raise
        finally:
            self._library.remove_deleted_files()

    def finish_live(self, upload: Upload) -> AddResult | None:
        with self._library.begin_write() as db:
            db.execute("UPDATE uploads SET key = id WHERE id = ?", (upload.id,))
        if upload.path.is_file() and upload.path.stat().st_size:
            return self.finish(upload, upload.details)
        self.discard(upload)
        return None

    def add_file(self, path: Path, name: str, details: CaseDetails) -> AddResult:
        """Move `path`, which must be on the library's file system, into the library as a case."""
        upload = self._insert(PureWindowsPath(name).name, path.stat().st_size, None, details)
        upload.path.parent.mkdir()
        path.replace(upload.path)
        return self.finish(upload, details)

    def discard(self, upload: Upload) -> None:
        with self._library.begin_write() as db:
            upload_key = (upload.id, self._viewer.id)
            db.execute("DELETE FROM uploads WHERE id = ? AND person_id = ?", upload_key)
        self._library.remove_deleted_files()

    def _insert(
        self, name: str, size_bytes: int | None, key: str | None, details: CaseDetails
    ) -> Upload:
        upload_id = secrets.token_hex(8)
        with self._library.begin_write() as db:
            db.execute(
                "DELETE FROM uploads WHERE person_id = ? AND key = ?", (self._viewer.id, key)
            )
            row = (
                upload_id,
                self._viewer.id,
                key,
                name,
                size_bytes,
                time.time(),
                details.procedure,
            )
            db.execute(
                "INSERT INTO uploads VALUES (?, ?, ?, ?, ?, ?, ?, "
                "(SELECT id FROM people WHERE id = ?))",
                (*row, details.surgeon_id),
            )
        return self._select_uploads("id = ?", upload_id)[0]

    def _select_uploads(self, condition: str, *values: object) -> list[Upload]:
        with self._library.begin_read() as db:
            query = f"SELECT * FROM uploads WHERE person_id = ? AND {condition} ORDER BY begun_at"
            rows = db.execute(query, (self._viewer.id, *values)).fetchall()
        uploads = []
        for row in rows:
            path, modified_at, received_bytes = (
                self._library.get_upload_path(row["id"]),
                row["begun_at"],
                0,
            )
            with suppress(FileNotFoundError):
                modified_at, received_bytes = path.stat().st_mtime, path.stat().st_size
            start_date = datetime.date.fromtimestamp(row["begun_at"])
            details = CaseDetails(row["procedure"], row["surgeon_id"], start_date)
            uploads.append(
                Upload(
                    row["id"],
                    row["name"],
                    path,
                    row["size_bytes"],
                    details,
                    modified_at,
                    received_bytes,
                )
            )
        return uploads


def _create_file(upload: Upload) -> None:
    upload.path.parent.mkdir(exist_ok=True)
    upload.path.touch()


@contextmanager
def _open_synced(upload: Upload, offset: int) -> Iterator[BinaryIO]:
    if not 0 <= offset <= upload.received_bytes:
        raise PhaselibError(f"A piece of {upload.name} is missing. Add the file again.")
    with upload.path.open("r+b") as file:
        file.seek(offset)
        yield file
        file.flush()
        os.fsync(file.fileno())


def expire_stale_uploads(library: Library, awake_s: float) -> None:
    """Finish the live recordings whose browser has disconnected, and delete abandoned uploads.

    A live recording's idle time is capped at the server's uptime, so downtime does not count.
    """
    with library.begin_read() as db:
        rows = db.execute("SELECT id, person_id, key, begun_at FROM uploads").fetchall()
    for upload_id, person_id, key, begun_at in rows:
        uploads = Uploads(library, Viewer(person_id))
        if not (upload := uploads.get(upload_id)):
            continue
        idle_s = time.time() - upload.modified_at
        is_too_long = time.time() - begun_at > MAX_DURATION_S
        is_interrupted = upload.received_bytes and min(idle_s, awake_s) > LIVE_IDLE_TIMEOUT_S
        if upload.size_bytes is None and (is_interrupted or is_too_long):
            with suppress(PhaselibError):  # the browser has just ended the recording
                uploads.finish_live(upload)
        elif upload.size_bytes is not None and idle_s > (RESUME_TIMEOUT_S if key else 3600):
            uploads.discard(upload)
