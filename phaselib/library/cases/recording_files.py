"""Joining, reordering, splitting and trimming the files of a case's recording."""

import sqlite3
from collections.abc import Sequence

from phaselib.errors import PhaselibError
from phaselib.library.access.audit_log import record_event
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.cases.merge_split import regroup_files, requeue_analysis
from phaselib.library.cases.scans import enqueue_missing_scan
from phaselib.library.cases.time_mapping import list_part_spans
from phaselib.library.records import Case
from phaselib.limits import MAX_PART_COUNT, check_duration
from phaselib.serialization import to_json
from phaselib.timeline import Span

_MIN_TRIM_DURATION_S = 1


class RecordingFiles(ViewerScopedStore):
    def join(self, case_ids: Sequence[str]) -> str:
        """Join `case_ids` into the first of them, and return its id."""
        with self._begin_write_as_editor(*case_ids) as db:
            first_case, *other_cases = sources = [
                self._fetch_case(db, case_id) for case_id in dict.fromkeys(case_ids)
            ]
            self._viewer.check(db, self._viewer.can_delete_sql, *(case.id for case in other_cases))
            if other_cases:
                _check_joinable(sources)
                record_event(
                    db, self._viewer.name, f"joined to case {first_case.number}", case_ids[1:]
                )
                regroup_files(
                    self._library,
                    db,
                    sources,
                    [[part for case in sources for part in case.parts]],
                    self._viewer.id,
                )
        self._library.remove_deleted_files()
        return first_case.id

    def reorder(self, case: Case, part_ids: Sequence[int]) -> None:
        with self._begin_write_as_editor(case.id) as db:
            expected_ids, case = [part.id for part in case.parts], self._fetch_case(db, case.id)
            parts = {part.id: part for part in case.parts}
            if list(parts) != expected_ids or sorted(part_ids) != sorted(parts):
                raise PhaselibError("This case has changed since it was shown. Look at it again.")
            if list(part_ids) != list(parts):
                regroup_files(
                    self._library,
                    db,
                    [case],
                    [[parts[part_id] for part_id in part_ids]],
                    self._viewer.id,
                )

    def split(self, case: Case) -> None:
        """Split `case` into one case for each file."""
        with self._begin_write_as_editor(case.id) as db:
            if len((case := self._fetch_case(db, case.id)).parts) > 1:
                regroup_files(
                    self._library, db, [case], [[part] for part in case.parts], self._viewer.id
                )

    def find_joined(self, case_id: str, time_s: float) -> tuple[Case, float] | None:
        """Map `time_s` in the joined, now deleted case `case_id` to its current case and time."""
        with self._library.begin_read() as db:
            row = db.execute(
                "SELECT case_id, part_id, start_s FROM joined_cases JOIN parts ON parts.id = "
                "part_id WHERE joined_cases.id = ? AND start_s <= ? ORDER BY start_s DESC",
                (case_id, time_s),
            ).fetchone()
            case = row and queries.fetch_case(self._library, db, row["case_id"], self._viewer)
        if not case:
            return None
        span = next(span for part, span in list_part_spans(case.parts) if part.id == row["part_id"])
        return case, span.start_s + time_s - row["start_s"]

    def trim(self, case: Case, span: Span | None) -> None:
        """Set the trim of `case`. No file or confirmed step changes, so None fully reverts it."""
        with self._begin_write_as_editor(case.id) as db:
            case = self._fetch_case(db, case.id)
            if not (duration_s := case.duration_s):
                raise PhaselibError("Wait until the recording has been read.")
            if span and min(span.end_s, duration_s) - span.start_s < _MIN_TRIM_DURATION_S:
                raise PhaselibError("That would leave nothing of the recording.")
            span = span and Span(span.start_s, min(span.end_s, duration_s))
            if (span := None if span == Span(0, duration_s) else span) == case.trim:
                return
            trim_json = span and to_json(span)
            db.execute("UPDATE cases SET trimmed = ? WHERE id = ?", (trim_json, case.id))
            self._library.remove_features(case.id)
            if not case.confirmed:
                requeue_analysis(db, case)
            else:
                enqueue_missing_scan(self._library, db, case.id)

    def _fetch_case(self, db: sqlite3.Connection, case_id: str) -> Case:
        if not (case := queries.fetch_case(self._library, db, case_id)):
            raise PhaselibError("This case has been deleted.")
        if not case.parts:
            raise PhaselibError(f"{case.title} has no recording.")
        return case


def _check_joinable(sources: Sequence[Case]) -> None:
    if sum(len(case.parts) for case in sources) > MAX_PART_COUNT:
        raise PhaselibError(f"A case can have at most {MAX_PART_COUNT} files.")
    total_duration_s = sum(part.duration_s or 0 for case in sources for part in case.parts)
    check_duration(f"With its other parts, {sources[0].title}", total_duration_s)
    for attribute, message in {
        "procedure": "These cases are of different procedures. Put that right with Edit first.",
        "surgeon_id": "These cases have different surgeons. Put that right with Edit first.",
        "supervisor_id": "These cases have different supervisors. Put that right with Edit first.",
        "confirmed": "Only some of these cases are confirmed. Confirm the others first.",
        "audio_removed": "Only some of these have had their sound removed. Remove the rest first.",
    }.items():
        if len({getattr(case, attribute) for case in sources} - {None}) > 1:
            raise PhaselibError(message)
