"""A case's transcript and microphone file, and removal of its audio."""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases.derived_data import invalidate_derived_data
from phaselib.library.job_options import SpeechOptions
from phaselib.library.records import MAX_COMMENT_LENGTH, Case
from phaselib.library.storage.job_queue import ACTIVE_STATES, delete_jobs, enqueue, list_jobs
from phaselib.limits import MAX_DURATION_S
from phaselib.serialization import deserialize
from phaselib.speech.utterance import Utterance
from phaselib.timeline import Timeline


@dataclass(frozen=True)
class TranscriptState:
    """A case's transcription settings and results."""

    chosen_language: str | None = None
    microphone: str | None = None
    """Name of the audio file that is transcribed instead of the recording's audio."""
    offset_s: float = 0
    transcribed: bool = False
    language: str | None = None
    warnings: tuple[str, ...] = ()
    utterances: tuple[Utterance, ...] = ()
    tracks: dict[str, Timeline] = field(default_factory=dict)
    """The timelines decoded from `video`, `speech` and `both`, for those that are available."""


class Transcripts(ViewerScopedStore):
    def get_state(self, case_id: str) -> TranscriptState:
        with self._begin_read_as_viewer(case_id) as db:
            row = db.execute("SELECT * FROM speech WHERE case_id = ?", (case_id,)).fetchone()
            utterance_rows = db.execute(
                "SELECT start_s, end_s, text, step, id FROM utterances WHERE case_id = ? "
                "ORDER BY start_s",
                (case_id,),
            ).fetchall()
            query = f"SELECT 1 FROM cases WHERE id = ? AND {self._viewer.can_edit_sql}"
            is_editable = db.execute(query, (case_id,)).fetchall()
        if row is None:
            return TranscriptState()
        tracks = {
            name: Timeline.from_dict(track) for name, track in json.loads(row["tracks"]).items()
        }
        if self._viewer.presenting or not is_editable:  # a name may be spoken
            return TranscriptState(tracks=tracks)
        return TranscriptState(
            row["chosen_language"],
            row["microphone"],
            row["offset_s"],
            bool(row["transcribed"]),
            row["language"],
            tuple(json.loads(row["warnings"])),
            tuple(deserialize(Utterance, dict(utterance_row)) for utterance_row in utterance_rows),
            tracks,
        )

    def count_utterances(self) -> dict[str, int]:
        """Return the utterance count of each transcribed case, by case id."""
        with self._library.begin_read() as db:
            return dict(
                db.execute(
                    "SELECT case_id, count(id) FROM speech LEFT JOIN utterances USING (case_id) "
                    f"WHERE case_id IN (SELECT id FROM cases WHERE {self._viewer.can_read_sql}) "
                    "AND transcribed GROUP BY case_id"
                )
            )

    def transcribe(self, case: Case, language: str | None, offset_s: float) -> None:
        """Enqueue a transcription. On success it replaces the transcript and its corrections."""
        if not abs(offset_s) < MAX_DURATION_S:
            raise PhaselibError("The microphone must start within a day of the recording.")
        with self._begin_write_as_editor(case.id) as db:
            _ensure_speech_row(db, case.id)
            db.execute(
                "UPDATE speech SET chosen_language = ?, offset_s = ? WHERE case_id = ?",
                (language, offset_s, case.id),
            )
            enqueue_speech_job(db, case.id, force=True)

    def transcribe_pending(self, case_ids: Collection[str]) -> None:
        """Enqueue speech jobs for `case_ids`. Existing transcripts are kept."""
        with self._begin_write_as_editor(*case_ids) as db:
            for case_id in case_ids:
                enqueue_speech_job(db, case_id, interactive=False)

    def attach(self, case_id: str, source_path: Path, name: str) -> None:
        """Move `source_path` into the library as the microphone file of `case_id`."""
        with self._begin_write_as_editor(case_id) as db:
            _ensure_speech_row(db, case_id)
            self._library.get_case_directory(case_id).mkdir(exist_ok=True)
            source_path.replace(self._library.get_microphone_path(case_id))
            display_name = PureWindowsPath(name).name or "microphone"
            db.execute(
                "UPDATE speech SET microphone = ? WHERE case_id = ?", (display_name, case_id)
            )

    def detach(self, case: Case) -> None:
        with self._begin_write_as_editor(case.id) as db:
            db.execute("UPDATE speech SET microphone = NULL WHERE case_id = ?", (case.id,))
            db.execute("REPLACE INTO untidy VALUES (?)", (case.id,))
        self._library.remove_deleted_files()

    def correct(self, case: Case, utterance_id: int, text: str) -> None:
        """Set an utterance's `text`, or delete it if empty, and enqueue reclassification."""
        if len(text := " ".join(text.split())) > MAX_COMMENT_LENGTH:
            raise PhaselibError(f"A line can be at most {MAX_COMMENT_LENGTH:,} characters long.")
        with self._begin_write_as_editor(case.id) as db:
            cursor = db.execute(
                "UPDATE utterances SET text = ?, step = NULL WHERE case_id = ? AND id = ?",
                (text, case.id, utterance_id),
            )
            if not cursor.rowcount:
                raise PhaselibError("This line is no longer in the transcript.")
            db.execute("DELETE FROM utterances WHERE id = ? AND text = ''", (utterance_id,))
            enqueue_speech_job(db, case.id)

    def remove_audio(self, case: Case) -> None:
        """Stop serving and reading the audio of `case`, and enqueue its removal from uploads."""
        with self._begin_write_as_editor(case.id) as db:
            record_event(db, self._viewer.name, "removed the sound", [case.id])
            db.execute(
                "UPDATE recordings SET sound_removed = 1 WHERE case_id = ?",
                (case.id,),
            )
            for table in ("speech", "utterances"):
                db.execute(f"DELETE FROM {table} WHERE case_id = ?", (case.id,))
            invalidate_derived_data(self._library, db, case.id, "audio")
            enqueue(db, case.id, "scan", interactive=True)
            db.execute("REPLACE INTO untidy VALUES (?)", (case.id,))  # deletes the microphone file
        self._library.remove_deleted_files()


def enqueue_speech_job(
    db: sqlite3.Connection, case_id: str, *, force: bool = False, interactive: bool = True
) -> None:
    """Restart the case's speech job, if it may have audio. A pending job's `force` is kept."""
    pending_jobs = list_jobs(db, ("speech",), case_id=case_id, states=ACTIVE_STATES)
    delete_jobs(db, ("speech",), case_id=case_id)
    may_have_audio = db.execute(
        "SELECT 1 FROM recordings LEFT JOIN speech USING (case_id) WHERE case_id = ? "
        "AND NOT sound_removed AND (has_sound IS NOT 0 OR microphone NOTNULL OR transcribed)",
        (case_id,),
    ).fetchall()
    if may_have_audio:
        force = force or any(job.get_options(SpeechOptions).force for job in pending_jobs)
        enqueue(db, case_id, "speech", SpeechOptions(force), interactive=interactive)


def _ensure_speech_row(db: sqlite3.Connection, case_id: str) -> None:
    query = "SELECT 1 FROM recordings WHERE case_id = ? AND NOT sound_removed"
    if not db.execute(query, (case_id,)).fetchall():
        raise PhaselibError("This case has no recording, or its sound has been removed.")
    db.execute("INSERT OR IGNORE INTO speech (case_id) VALUES (?)", (case_id,))
