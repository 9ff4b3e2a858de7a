"""Storage of a job's results for its case."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.library.cases import queries
from phaselib.library.cases.evidence import drop_speech_evidence, store_evidence
from phaselib.library.cases.gradcam import compute_steps_digest
from phaselib.library.cases.mirroring import correct_flipped_case
from phaselib.library.cases.revisions import add_revision, splice_draft
from phaselib.library.cases.scans import enqueue_missing_scan, store_scan
from phaselib.library.cases.stills import list_still_times_s, store_stills
from phaselib.library.cases.transcripts import enqueue_speech_job
from phaselib.library.job_options import SpeechOptions
from phaselib.library.records import (
    Case,
    Draft,
    Job,
    RecordingFile,
    RecordingProperties,
    Rejection,
    Stills,
)
from phaselib.library.storage.job_queue import (
    JobQueue,
    JobSupersededError,
    set_job_options,
)
from phaselib.library.storage.store import Library
from phaselib.media.redaction import PrivacyScan
from phaselib.serialization import to_json
from phaselib.speech.utterance import Transcript, Utterance
from phaselib.system.files import compute_fingerprint, make_temporary_name
from phaselib.timeline import Evidence, Timeline
from phaselib.vision.gradcam_sample import GradCamSample


class JobResults:
    """Stores the results of one job for its case.

    Every write raises `JobSupersededError` once the job is cancelled or its case is deleted.
    """

    def __init__(self, library: Library, job: Job) -> None:
        self._library, self._job, self._queue = library, job, JobQueue(library)
        case = queries.get_case(library, job.case_id or "")
        if case is None:
            raise JobSupersededError
        self.case = case

    def list_still_times_s(self) -> list[float]:
        with self._library.begin_read() as db:
            return list_still_times_s(db, self.case.id)

    def save_properties(self, properties: RecordingProperties) -> None:
        with self._queue.begin_write(self._job) as db:
            if properties.flipped_axis:
                correct_flipped_case(self._library, db, self.case, properties.flipped_axis)
            db.execute(
                "UPDATE recordings SET duration_s = ?1, has_sound = ?2, mirrored = ?3, "
                "plays_as_is = ?4 WHERE case_id = ?5",
                (
                    sum(properties.lengths_s),
                    properties.has_audio,
                    bool(properties.flipped_axis),
                    properties.is_plain_mp4,
                    self.case.id,
                ),
            )
            [stored_warnings] = db.execute(
                "SELECT warnings FROM cases WHERE id = ?", [self.case.id]
            ).fetchone()
            warnings = json.dumps(
                [*dict.fromkeys((*properties.warnings, *json.loads(stored_warnings)))]
            )
            db.execute("UPDATE cases SET warnings = ? WHERE id = ?", (warnings, self.case.id))
            duration_rows = zip(
                properties.lengths_s, (part.id for part in self.case.parts), strict=True
            )
            db.executemany("UPDATE parts SET duration_s = ? WHERE id = ?", duration_rows)

    def save_stills(self, stills: Stills) -> None:
        with self._queue.begin_write(self._job) as db:
            store_stills(db, self.case.id, stills)

    def save_scan(self, scan: PrivacyScan) -> None:
        with self._queue.begin_write(self._job) as db:
            store_scan(db, self.case.id, scan)

    @contextmanager
    def write_silent_upload(self, part: RecordingFile) -> Iterator[Path]:
        """Yield the path for a copy of `part` without audio, which then replaces the upload.

        The row is updated before the original file is deleted.
        """
        temporary_path, silent_path = (
            self._library.incoming / make_temporary_name(),
            part.path.with_name("picture"),
        )
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            with self._queue.begin_write(self._job) as db:
                db.execute(
                    "UPDATE parts SET stored = ?, fingerprint = ?, size_bytes = ? WHERE id = ?",
                    (
                        silent_path.name,
                        compute_fingerprint(temporary_path),
                        temporary_path.stat().st_size,
                        part.id,
                    ),
                )
                temporary_path.replace(silent_path)
        finally:
            temporary_path.unlink(missing_ok=True)
        self._library.remove_deleted_files()

    def finish_analysis(self, properties: RecordingProperties, result: Draft | Rejection) -> None:
        """Store `result` and finish the job. Adding a draft keeps the earlier revisions."""
        if isinstance(result, Rejection):
            with self._finish_analysis(to_json(result), properties.warnings):
                return
        with self._finish_analysis(None, result.warnings) as db:
            timeline = splice_draft(db, self.case, result.timeline)
            add_revision(
                db, self.case.id, timeline, model=result.model, model_warnings=result.model_warnings
            )
            store_stills(db, self.case.id, result.stills)
            store_scan(db, self.case.id, result.scan)
            drop_speech_evidence(db, self.case.id)
            store_evidence(db, self.case.id, result.evidence)
            enqueue_speech_job(db, self.case.id, interactive=self.case.uploaded)

    def finish_gallery(
        self, model_name: str, samples: Iterable[tuple[GradCamSample, bytes]]
    ) -> None:
        """Store `samples` with their JPEG images, and finish the job."""
        key = (self.case.id, model_name, compute_steps_digest(self.case))
        rows = [(*key, to_json(sample), jpeg) for sample, jpeg in samples]
        if not rows:
            raise PhaselibError("No picture of this case shows a step that the model has learned.")
        with self._queue.begin_write(self._job, finish=True) as db:
            db.execute("DELETE FROM exhibits WHERE case_id = ? AND model = ?", key[:2])
            db.executemany("INSERT INTO exhibits VALUES (NULL, ?, ?, ?, ?, ?)", rows)

    @contextmanager
    def _finish_analysis(
        self, rejection_json: str | None, warnings: Sequence[str]
    ) -> Iterator[sqlite3.Connection]:
        with self._queue.begin_write(self._job, finish=True) as db:
            yield db
            db.execute(
                "UPDATE cases SET withheld = ?, warnings = ? WHERE id = ?",
                (rejection_json, json.dumps(warnings), self.case.id),
            )
            enqueue_missing_scan(self._library, db, self.case.id)


class SpeechResults:
    """Stores the results of one speech job.

    Every write raises `JobSupersededError` once the job is cancelled or restarted.
    """

    def __init__(self, library: Library, job: Job, case: Case) -> None:
        self._library, self._job, self._case, self._queue = library, job, case, JobQueue(library)

    def save_transcript(self, transcript: Transcript) -> None:
        case_id = self._case.id
        with self._queue.begin_write(self._job) as db:
            db.execute("INSERT OR IGNORE INTO speech (case_id) VALUES (?)", (case_id,))
            db.execute(
                "UPDATE speech SET transcribed = 1, language = ?, warnings = ? WHERE case_id = ?",
                (transcript.language, json.dumps(transcript.warnings), case_id),
            )
            db.execute("DELETE FROM utterances WHERE case_id = ?", (case_id,))
            db.executemany(
                "INSERT INTO utterances VALUES (NULL, ?, ?, ?, ?, NULL)",
                [
                    (case_id, utterance.start_s, utterance.end_s, utterance.text)
                    for utterance in transcript.utterances
                ],
            )
            # Clear `force`, so that a retry or a correction does not replace these utterances.
            set_job_options(db, self._job, SpeechOptions())

    def finish(
        self,
        utterances: Sequence[Utterance],
        tracks: Mapping[str, Timeline],
        speech_evidence: Evidence | None,
        video_weight: float,
    ) -> None:
        """Store the step of each utterance and the `tracks`, and finish the job.

        `tracks["both"]` becomes the draft, unless the case is confirmed or has unsaved edits.
        """
        case_id = self._case.id
        with self._queue.begin_write(self._job, finish=True) as db:
            db.executemany(
                "UPDATE utterances SET step = ? WHERE id = ?",
                [(utterance.step, utterance.id) for utterance in utterances],
            )
            current_case = queries.fetch_case(self._library, db, case_id)
            has_unsaved_edits = db.execute(
                "SELECT 1 FROM unsaved_work WHERE case_id = ?", (case_id,)
            ).fetchall()
            if (
                current_case
                and "both" in tracks
                and not (current_case.confirmed or has_unsaved_edits)
            ):
                drop_speech_evidence(db, case_id)
                store_evidence(db, case_id, {"speech": speech_evidence} if speech_evidence else {})
                statement = "UPDATE evidence SET weight = ? WHERE case_id = ? AND source = 'video'"
                db.execute(statement, (video_weight, case_id))
                if (
                    draft := splice_draft(db, current_case, tracks["both"])
                ) != current_case.untrimmed_timeline:
                    cursor = db.execute(
                        "SELECT cautions FROM revisions WHERE id = ?", (current_case.revision,)
                    )
                    model_warnings = json.loads(cursor.fetchone()[0])
                    add_revision(
                        db, case_id, draft, model=current_case.model, model_warnings=model_warnings
                    )
            stored_tracks = (
                {name: timeline.to_dict() for name, timeline in tracks.items()}
                if speech_evidence
                else {}
            )
            db.execute(
                "UPDATE speech SET tracks = ? WHERE case_id = ?",
                (json.dumps(stored_tracks), case_id),
            )
