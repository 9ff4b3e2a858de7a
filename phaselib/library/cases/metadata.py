"""Comparison and storage of imported case metadata."""

import datetime
import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formatting import format_date
from phaselib.library.access.people import (
    fetch_person_name,
    find_or_add_person,
    find_person_id,
    normalize_person_name,
    validate_name,
)
from phaselib.library.assessment.ratings import store_score
from phaselib.library.records import MAX_TITLE_LENGTH, Case, check_text_length
from phaselib.library.storage.schema import OWNER_ID
from phaselib.rubrics import AUTONOMY_ID, AUTONOMY_LEVELS, OVERALL_ID


def check_metadata(metadata: CaseMetadata) -> None:
    for name in filter(None, (metadata.surgeon, metadata.supervisor)):
        validate_name(name)
    for complication in metadata.complications or ():
        check_text_length(complication, MAX_TITLE_LENGTH, "a complication")


def read_metadata(db: sqlite3.Connection, case: Case) -> CaseMetadata:
    """Return the stored metadata of `case`. Its complexity is None unless it is marked complex."""
    surgeon = fetch_person_name(db, case.surgeon_id)
    supervisor = fetch_person_name(db, case.supervisor_id)
    is_complex, complications = case.teaching.complex or None, case.teaching.complications
    rating = _fetch_autonomy(db, case.id, case.supervisor_id)
    autonomy = rating["score"] if rating else None
    return CaseMetadata(surgeon, case.date, None, is_complex, complications, supervisor, autonomy)


def _fetch_autonomy(
    db: sqlite3.Connection, case_id: str, supervisor_id: int | None
) -> sqlite3.Row | None:
    """Return the autonomy rating by the supervisor, or else the one whose rater is not named."""
    row: sqlite3.Row | None = db.execute(
        "SELECT rater_id, score FROM ratings WHERE (case_id, role, rubric, item) = "
        "(?, 'supervisor', ?, ?) AND rater_id IN (?, ?) ORDER BY rater_id DESC",
        (case_id, OVERALL_ID, AUTONOMY_ID, supervisor_id, OWNER_ID),
    ).fetchone()
    return row


def compare_metadata(stored: CaseMetadata, new: CaseMetadata) -> tuple[bool, list[str]]:
    """Return whether `new` adds a value, and describe each stored value that it contradicts."""
    has_addition, differences = False, []
    old_texts, new_texts = _format_values(stored), _format_values(new)
    for field, new_text in new_texts.items():
        if (old_text := old_texts.get(field)) is None:
            has_addition |= (field, new_text) != ("kind", "routine")
        elif old_text.casefold() != new_text.casefold():
            differences.append(f"{field} {old_text}, not {new_text}")
    return has_addition, differences


def describe_case(case: Case, stored: CaseMetadata) -> str:
    """Return the title with surgeon and date, to distinguish cases that have the same title."""
    date = format_date(case.date) if case.date else "date unknown"
    return f"{case.title} ({stored.surgeon or 'surgeon unknown'}, {date})"


def store_metadata(
    db: sqlite3.Connection,
    case_id: str,
    metadata: CaseMetadata,
    overwrite: bool = False,
    source_name: str | None = None,
) -> None:
    """Set the values that the case lacks, or with `overwrite` all that `metadata` has."""
    if metadata == CaseMetadata():
        return
    row = db.execute("SELECT * FROM cases WHERE id = ?", (case_id,)).fetchone()
    columns: dict[str, object] = {}
    if metadata.surgeon and (overwrite or row["surgeon_id"] is None):
        role = metadata.role or "Trainee"
        columns["surgeon_id"] = find_or_add_person(db, metadata.surgeon, role, source_name)
    if metadata.date and (overwrite or row["date"] is None):
        columns["date"] = metadata.date.isoformat()
    if metadata.is_complex or (overwrite and metadata.is_complex is not None):
        columns["complex"] = metadata.is_complex
    if metadata.complications is not None and (overwrite or not row["complications_recorded"]):
        columns["complications"] = json.dumps(metadata.complications)
        columns["complications_recorded"] = True
    if metadata.supervisor and (overwrite or row["supervisor_id"] is None):
        columns["supervisor_id"] = find_or_add_person(db, metadata.supervisor, "Staff", source_name)
    if columns:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        db.execute(f"UPDATE cases SET {assignments} WHERE id = ?", (*columns.values(), case_id))
    if metadata.autonomy:
        _store_autonomy(db, case_id, metadata, overwrite)


def _store_autonomy(
    db: sqlite3.Connection, case_id: str, metadata: CaseMetadata, overwrite: bool
) -> None:
    """Store the autonomy as a supervisor's rating, dated on the day of the operation."""
    case = db.execute("SELECT * FROM cases WHERE id = ?", (case_id,)).fetchone()
    rater_id = case["supervisor_id"]
    if metadata.supervisor:
        rater_id = find_or_add_person(db, metadata.supervisor, "Staff")
    rater_id = OWNER_ID if rater_id in (None, case["surgeon_id"]) else rater_id
    if stored := _fetch_autonomy(db, case_id, rater_id):
        if not overwrite or stored["score"] == metadata.autonomy:
            return
        store_score(db, case_id, "supervisor", stored["rater_id"], OVERALL_ID, AUTONOMY_ID, None)
    rated_at = datetime.datetime.fromisoformat(f"{case['date']}T12") if case["date"] else None
    store_score(
        db,
        case_id,
        "supervisor",
        rater_id,
        OVERALL_ID,
        AUTONOMY_ID,
        metadata.autonomy,
        rated_at.timestamp() if rated_at else None,
    )


class SurgeonRoles:
    """Each surgeon's latest role in one import, and the date from which it holds."""

    def __init__(self, all_metadata: Iterable[CaseMetadata]) -> None:
        histories = defaultdict(set)
        for metadata in all_metadata:
            if metadata.surgeon and metadata.role:
                date_text = metadata.date.isoformat() if metadata.date else ""
                histories[metadata.surgeon.casefold()].add((date_text, metadata.role))
        self._roles: dict[str, tuple[str, str | None]] = {}
        for name, history in histories.items():
            latest_role = max(history)[1]
            changed_at = max((date for date, role in history if role != latest_role), default=None)
            later_dates = (date for date, _ in history if changed_at and date > changed_at)
            self._roles[name] = latest_role, min(later_dates, default=None)

    def find_difference(self, db: sqlite3.Connection, surgeon: str | None) -> str | None:
        """Describe the role that the roster has for `surgeon`, if the import gives another."""
        if not (surgeon and (role := self._roles.get(surgeon.casefold()))):
            return None
        query = "SELECT role FROM people WHERE id = ? AND role != ?"
        row = db.execute(query, (find_person_id(db, surgeon), role[0])).fetchone()
        return row and f"{surgeon} as {row[0]}, not {role[0]}"

    def store(
        self, db: sqlite3.Connection, surgeon: str | None, overwrite: bool, source_name: str | None
    ) -> None:
        if not (surgeon and (role := self._roles.get(surgeon.casefold()))):
            return
        is_new = find_person_id(db, surgeon) is None
        if is_new or (overwrite and self.find_difference(db, surgeon)):
            person_id = find_or_add_person(db, surgeon, role[0], source_name)
            db.execute(
                "UPDATE people SET role = ?, since = ?, training_year = NULL WHERE id = ?",
                (*role, person_id),
            )


def _format_values(metadata: CaseMetadata) -> dict[str, str]:
    complications = metadata.complications
    texts = {
        "surgeon": metadata.surgeon and normalize_person_name(metadata.surgeon),
        "date": metadata.date and format_date(metadata.date),
        "kind": {True: "complex", False: "routine", None: None}[metadata.is_complex],
        "complications": None
        if complications is None
        else ", ".join(sorted(complications)) or "none",
        "supervisor": metadata.supervisor and normalize_person_name(metadata.supervisor),
        "autonomy": AUTONOMY_LEVELS[metadata.autonomy - 1] if metadata.autonomy else None,
    }
    return {field: text for field, text in texts.items() if text}
