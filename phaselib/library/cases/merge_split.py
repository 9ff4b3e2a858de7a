"""Regrouping of files into cases. Time-stamped user data moves with its file."""

import json
import secrets
import sqlite3
import time
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.library.assessment.ratings import merge_ratings
from phaselib.library.cases import queries
from phaselib.library.cases.creation import fill_missing_details, insert_case
from phaselib.library.cases.derived_data import invalidate_derived_data
from phaselib.library.cases.scans import move_text_masks
from phaselib.library.cases.time_mapping import Move, map_timelines, map_trim, plan_moves
from phaselib.library.job_options import AnalysisOptions
from phaselib.library.records import MAX_TITLE_LENGTH, Case, CaseDetails, RecordingFile
from phaselib.library.storage.job_queue import delete_jobs, enqueue
from phaselib.library.storage.store import Library
from phaselib.serialization import to_json
from phaselib.timeline import Timeline

_TIME_COLUMNS = {
    "comments": "at_s",
    "complication_times": "at_s",
    "rubric_stills": "at_s",
    "moments": "start_s",
    "utterances": "start_s",
}


def regroup_files(
    library: Library,
    db: sqlite3.Connection,
    sources: list[Case],
    groups: list[list[RecordingFile]],
    person_id: int,
) -> None:
    """Redistribute the files of `sources` into one case for each of `groups`.

    The first group goes to the first source case, and each further group to a new case. The other
    source cases are deleted. All ratings go to the first case, so that each counts once.
    """
    target_ids = [sources[0].id, *(secrets.token_hex(8) for _ in groups[1:])]
    moves = list(plan_moves(sources, dict(zip(target_ids, groups, strict=True))))
    for case in sources:
        _check_movable(db, case, moves)
    for target_id, group in zip(target_ids[1:], groups[1:], strict=True):
        title = Path(group[0].name).stem[:MAX_TITLE_LENGTH]
        [added_by] = db.execute(
            "SELECT added_by FROM cases WHERE id = ?", target_ids[:1]
        ).fetchone()
        insert_case(db, target_id, title, CaseDetails(None), added_by)
        db.execute("DELETE FROM case_masks WHERE case_id = ?", (target_id,))
        db.execute(
            "INSERT INTO recordings (case_id, sound_removed) VALUES (?, ?)",
            (target_id, sources[0].audio_removed),
        )
    merge_ratings(db, sources)
    timed_complications = _list_timed_complications(db, sources)
    _move_rows(db, moves)
    move_text_masks(db, moves)
    query = "DELETE FROM revisions WHERE case_id = ? RETURNING *"
    history = [row for case in sources for row in db.execute(query, (case.id,)).fetchall()]
    for target_id in target_ids:
        target_moves = [move for move in moves if move.target_id == target_id]
        _copy_case_data(db, target_id, sources, timed_complications)
        _store_layout(db, target_id, target_moves)
        _copy_revisions(db, target_moves, sorted(history, key=lambda row: row["id"]), person_id)
        reset_derived_data(library, db, target_id)
    db.executemany(
        "INSERT INTO joined_cases VALUES (?, ?, ?)",
        [
            (move.source.id, move.part.id, move.span.start_s)
            for move in moves
            if move.source.id != target_ids[0]
        ],
    )
    db.executemany("DELETE FROM cases WHERE id = ?", [(case.id,) for case in sources[1:]])
    library.remove_clips()


def _store_layout(db: sqlite3.Connection, target_id: str, moves: list[Move]) -> None:
    for index, move in enumerate(moves):
        values = (target_id, index, move.part.id)
        db.execute("UPDATE parts SET case_id = ?, place = ? WHERE id = ?", values)
    trim, blanks = map_trim(moves)
    db.execute(
        "UPDATE cases SET blanked = ?, trimmed = ? WHERE id = ?",
        (to_json(blanks), trim and to_json(trim), target_id),
    )


def _copy_revisions(
    db: sqlite3.Connection, moves: list[Move], history: list[sqlite3.Row], person_id: int
) -> None:
    """Copy `history` to the target case, with the current revision last.

    Each older revision is combined with the current steps of the other files.
    """
    # No offset is known after a file of unknown duration. `_check_movable` then allows only drafts.
    moves = list(takewhile(lambda move: move.part.duration_s, moves))
    sources = {move.source.id: move.source for move in moves}
    current_timelines = {
        case_id: case.untrimmed_timeline
        for case_id, case in sources.items()
        if case.untrimmed_timeline
    }
    rows = [row for row in history if row["case_id"] in sources]
    current_rows = [row for row in rows if row["id"] == sources[row["case_id"]].revision]
    for row in [*(row for row in rows if row not in current_rows), *current_rows[:1]]:
        revision_timelines = {row["case_id"]: Timeline.from_dict(json.loads(row["timeline"]))}
        timeline = map_timelines(moves, current_timelines | revision_timelines)
        assert timeline
        columns = {**row, "case_id": moves[0].target_id, "timeline": json.dumps(timeline.to_dict())}
        if row["confirmed_by"] and row in current_rows:
            columns |= {"created_at": time.time(), "model": None, "confirmed_by": person_id}
        db.execute(
            "INSERT INTO revisions (case_id, created_at, model, timeline, cautions, confirmed_by) "
            "VALUES (:case_id, :created_at, :model, :timeline, :cautions, :confirmed_by)",
            columns,
        )


def reset_derived_data(library: Library, db: sqlite3.Connection, case_id: str) -> None:
    """Delete the data derived from the case's previous files, and enqueue jobs to rebuild it."""
    case = queries.fetch_case(library, db, case_id)
    assert case
    invalidate_derived_data(library, db, case_id, "files")
    if case.confirmed:
        enqueue(db, case_id, "scan", interactive=case.uploaded)
    else:
        requeue_analysis(db, case)


def requeue_analysis(db: sqlite3.Connection, case: Case) -> None:
    options = case.analysis and case.analysis.get_options(AnalysisOptions)
    delete_jobs(db, ("analysis", "speech"), case_id=case.id)
    enqueue(db, case.id, "analysis", options, interactive=case.uploaded or bool(case.trim))


def _check_movable(db: sqlite3.Connection, case: Case, moves: Sequence[Move]) -> None:
    def has_rows(from_sql: str) -> bool:
        return bool(db.execute(f"SELECT 1 FROM {from_sql} case_id = ?", (case.id,)).fetchall())

    if has_rows("unsaved_work WHERE"):
        raise PhaselibError(f"Someone is correcting {case.title}. Confirm or discard that first.")
    if has_rows("speech WHERE microphone NOTNULL AND"):
        raise PhaselibError(f"{case.title} has a microphone file. Detach it, and attach it after.")
    has_timed_data = (
        case.confirmed
        or case.blanked
        or case.trim
        or any(has_rows(f"{table} WHERE") for table in _TIME_COLUMNS if table != "utterances")
        or has_rows("text_regions WHERE detected NOTNULL AND")
    )
    if has_timed_data and not all(move.part.duration_s for move in moves):
        raise PhaselibError("Wait until all the recordings have been read.")


def _move_rows(db: sqlite3.Connection, moves: Sequence[Move]) -> None:
    for table, column in _TIME_COLUMNS.items():
        moves_by_row_id: dict[int, Move] = {}
        # Later moves overwrite earlier ones, so the last file also gets the rows past its end.
        for move in sorted(moves, key=lambda move: move.span):
            query = f"SELECT id FROM {table} WHERE case_id = ? AND {column} >= ?"
            moves_by_row_id |= {
                row[0]: move for row in db.execute(query, (move.source.id, move.span.start_s))
            }
        end_sql = ", end_s = max(min(end_s, ?4), start_s + 0.1) + ?2" * (column == "start_s")
        db.executemany(
            f"UPDATE {table} SET case_id = ?1, {column} = {column} + ?2 {end_sql}"
            " WHERE id = ?3 AND ?4",
            [
                (move.target_id, move.shift_s, row_id, move.span.end_s)
                for row_id, move in moves_by_row_id.items()
            ],
        )


def _list_timed_complications(db: sqlite3.Connection, cases: Sequence[Case]) -> set[str]:
    query = "SELECT name FROM complication_times WHERE case_id = ?"
    return {row[0] for case in cases for row in db.execute(query, (case.id,))}


def _copy_case_data(
    db: sqlite3.Connection, target_id: str, sources: Sequence[Case], timed_complications: set[str]
) -> None:
    """Of `timed_complications`, copy only those whose time has moved to the target case."""
    query = "SELECT name FROM complication_times WHERE case_id = ?"
    absent_names = timed_complications - {row[0] for row in db.execute(query, (target_id,))}
    all_teaching_notes = [case.teaching for case in sources]
    complications = [
        *dict.fromkeys(
            complication
            for teaching in all_teaching_notes
            for complication in teaching.complications or ()
            if complication not in absent_names
        )
    ]
    merged_columns = {
        "procedure": next((case.procedure for case in sources if case.procedure), ""),
        "notes": "\n\n".join(dict.fromkeys(case.notes for case in sources if case.notes)),
        "complex": any(teaching.complex for teaching in all_teaching_notes),
        "starred": any(teaching.starred for teaching in all_teaching_notes),
        "complications": json.dumps(complications),
        "complications_recorded": bool(complications)
        or all(teaching.complications is not None for teaching in all_teaching_notes),
        "excluded": next(
            (teaching.excluded for teaching in all_teaching_notes if teaching.excluded),
            None,
        ),
        "supervisor_id": next((case.supervisor_id for case in sources if case.supervisor_id), None),
        "source": next((case.source for case in sources if case.source), None),
        "blank_detected": any(case.blank_detected for case in sources),
    }
    columns = ", ".join(f"{column} = ?" for column in merged_columns)
    db.execute(f"UPDATE cases SET {columns} WHERE id = ?", (*merged_columns.values(), target_id))
    transcribed_flags = []
    for case in sources:
        fill_missing_details(db, target_id, CaseDetails(None, case.surgeon_id, case.date))
        id_pair = (target_id, case.id)
        for statement in (
            "performers SELECT ?, step, person_id FROM performers",
            "case_masks SELECT ?, mask_id FROM case_masks",
            "shares SELECT ?, person_id FROM shares",
            "reference_cases SELECT set_id, ? FROM reference_cases",
            "speech (case_id, chosen_language, language, transcribed) "
            "SELECT ?, chosen_language, language, transcribed FROM speech",
        ):
            db.execute(f"INSERT OR IGNORE INTO {statement} WHERE case_id = ?", id_pair)
        query = "SELECT 1 FROM speech WHERE case_id = ? AND transcribed"
        transcribed_flags.append(bool(db.execute(query, (case.id,)).fetchall()))
    db.execute(
        "UPDATE speech SET transcribed = ? WHERE case_id = ?", (all(transcribed_flags), target_id)
    )
