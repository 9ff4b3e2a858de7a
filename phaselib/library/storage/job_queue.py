"""The job queue. No other module queries the `jobs` table.

Jobs are stored as rows, so they survive process restarts. A case has at most one of each kind.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypedDict, Unpack

from phaselib.library.records import Job, JobKind, JobState
from phaselib.library.storage.store import Library
from phaselib.serialization import deserialize, select_keys, to_json
from phaselib.system.files import write_atomically

CRASH_MESSAGE = (
    "The work stopped unexpectedly, again and again. The recording may be damaged, or the "
    "computer may have run out of memory."
)
_MAX_CRASHES = 3
_CURRENT_ATTEMPT_SQL = "id = ? AND attempt = ? AND state = 'running'"
ACTIVE_STATES: tuple[JobState, ...] = ("queued", "running")
UNFINISHED_STATES: tuple[JobState, ...] = (*ACTIVE_STATES, "failed", "cancelled")
FAILED_JOB_SQL = "cases.id IN (SELECT case_id FROM jobs WHERE state = 'failed')"
ANALYSIS_JOIN_SQL = "LEFT JOIN jobs ON jobs.case_id = cases.id AND jobs.kind = 'analysis'"
"""Adds the analysis job's `jobs.state` column to a query on `cases`."""
_CONDITION_SQL = {
    "job_id": "id = ?",
    "case_id": "case_id IS ?",
    "options_contain": "instr(options, ?)",
}


class JobConditions(TypedDict, total=False):
    job_id: int
    case_id: str | None
    """None for the jobs that belong to no case."""
    states: Sequence[JobState]
    options_contain: str
    """A substring of the job's serialized options, such as a case id or a clip key."""


class JobSupersededError(Exception):
    """The job was cancelled, restarted or deleted while this process was running it."""


def enqueue(
    db: sqlite3.Connection,
    case_id: str | None,
    kind: JobKind,
    options: object = None,
    *,
    interactive: bool,
) -> int:
    """Add a job and return its id. If it is already active, only its priority can increase.

    Args:
        options: The dataclass in `job_options` for `kind`, or None for the defaults.
        interactive: Whether a user is waiting for the job, which gives it priority.
    """
    if kind != "link":  # a finished download stays listed until its user dismisses it
        delete_jobs(db, (kind,), case_id=case_id, states=("done", "failed", "cancelled"))
    rows = db.execute(
        "INSERT INTO jobs (case_id, kind, options, interactive) VALUES (?, ?, ?, ?) ON CONFLICT "
        "DO UPDATE SET interactive = max(interactive, excluded.interactive) RETURNING id",
        (case_id, kind, to_json(options or {}), interactive),
    )
    return int(rows.fetchall()[0]["id"])


def list_jobs(
    db: sqlite3.Connection, kinds: Sequence[JobKind] = (), **conditions: Unpack[JobConditions]
) -> list[Job]:
    """Return the matching jobs, oldest first. An empty `kinds` matches every kind."""
    where, values = _build_where_clause(kinds, conditions)
    return list(map(parse_job_row, db.execute(f"SELECT * FROM jobs {where} ORDER BY id", values)))


def delete_jobs(
    db: sqlite3.Connection, kinds: Sequence[JobKind], **conditions: Unpack[JobConditions]
) -> None:
    where, values = _build_where_clause(kinds, conditions)
    db.execute(f"DELETE FROM jobs {where}", values)


def set_job_state(
    db: sqlite3.Connection,
    state: JobState,
    kinds: Sequence[JobKind],
    **conditions: Unpack[JobConditions],
) -> None:
    """Set the `state` of the matching jobs. Requeuing clears the error and the crash count."""
    where, values = _build_where_clause(kinds, conditions)
    reset_sql = ", error = NULL, crashes = 0" if state == "queued" else ""
    db.execute(f"UPDATE jobs SET state = ?{reset_sql} {where}", [state, *values])


def set_job_options(db: sqlite3.Connection, job: Job, options: object) -> None:
    db.execute("UPDATE jobs SET options = ? WHERE id = ?", (to_json(options), job.id))


def _build_where_clause(
    kinds: Sequence[JobKind], conditions: JobConditions
) -> tuple[str, list[object]]:
    terms = [_CONDITION_SQL[name] for name in conditions if name != "states"]
    values = [value for name, value in conditions.items() if name != "states"]
    for column, allowed_values in (("kind", kinds), ("state", conditions.get("states", ()))):
        if allowed_values:
            terms.append(f"{column} IN ({', '.join('?' * len(allowed_values))})")
            values += allowed_values
    return f"WHERE {' AND '.join(terms) or 'true'}", values


def parse_job_row(row: sqlite3.Row) -> Job:
    columns = dict(row) | {"options": json.loads(row["options"])}
    return deserialize(Job, select_keys(Job, columns))


class JobQueue:
    """The queue operations of the supervisor and its worker processes."""

    def __init__(self, library: Library) -> None:
        self._library = library

    def list_queued_kinds(self) -> set[JobKind]:
        with self._library.begin_read() as db:
            query = "SELECT DISTINCT kind FROM jobs WHERE state = 'queued'"
            return {row["kind"] for row in db.execute(query)}

    def claim(
        self, kind: JobKind, *, interactive_only: bool = False, on_cluster: bool = False
    ) -> Job | None:
        """Mark the next job of `kind` as running and return it: interactive first, then oldest."""
        with self._library.begin_read() as db:  # an idle library is never locked for writing
            query = "SELECT 1 FROM jobs WHERE state = 'queued' AND kind = ? AND interactive >= ?"
            if not db.execute(query, (kind, interactive_only)).fetchone():
                return None
        with self._library.begin_write() as db:
            rows = db.execute(
                "UPDATE jobs SET state = 'running', attempt = attempt + 1, stage = 'Starting', "
                "share = 0, left_s = NULL, runner = ? "
                "WHERE id = (SELECT id FROM jobs WHERE state = 'queued' "
                "AND kind = ? AND interactive >= ? ORDER BY interactive DESC, id) RETURNING *",
                (
                    _get_process_identity(os.getpid()) if on_cluster else None,
                    kind,
                    interactive_only,
                ),
            ).fetchall()
        return parse_job_row(rows[0]) if rows else None

    def get(self, job_id: int) -> Job | None:
        with self._library.begin_read() as db:
            row = db.execute("SELECT * FROM jobs WHERE id = ?", (job_id,)).fetchone()
        return parse_job_row(row) if row else None

    def requeue_running(self, kind: JobKind) -> None:
        """Requeue the local jobs of `kind` that a stopped supervisor left running."""
        with self._library.begin_write() as db:
            local_jobs_sql = "state = 'running' AND kind = ? AND runner ISNULL"
            db.execute(f"UPDATE jobs SET state = 'queued' WHERE {local_jobs_sql}", (kind,))

    def requeue_orphaned_jobs(self) -> None:
        """Requeue the cluster jobs whose submitting process has exited."""
        with self._library.begin_read() as db:
            rows = db.execute("SELECT * FROM jobs WHERE state = 'running' AND runner NOTNULL")
            orphaned_rows = [
                row
                for row in rows
                if _get_process_identity(int(row["runner"].split()[0])) != row["runner"]
            ]
        for row in orphaned_rows:
            self.end(parse_job_row(row), "queued")

    def record_crash(self, job: Job) -> None:
        """Count a crash of `job`, and requeue it unless it has reached `_MAX_CRASHES`.

        A kill or an out-of-memory crash may be transient.
        """
        with self._library.begin_write() as db:
            statement = f"UPDATE jobs SET crashes = crashes + 1 WHERE {_CURRENT_ATTEMPT_SQL}"
            db.execute(statement, (job.id, job.attempt))
        if job.crash_count + 1 < _MAX_CRASHES:
            self.end(job, "queued")
        else:
            self.end(job, "failed", CRASH_MESSAGE)

    def end(self, job: Job, state: JobState, error: str | None = None) -> None:
        """Set the `state` of this attempt of `job`, unless the attempt has already ended."""
        with self._library.begin_write() as db:
            db.execute(
                f"UPDATE jobs SET state = ?, error = ? WHERE {_CURRENT_ATTEMPT_SQL}",
                (state, error, job.id, job.attempt),
            )

    def report(self, job: Job, stage: str, fraction: float, remaining_s: float | None) -> None:
        with self.begin_write(job) as db:
            db.execute(
                "UPDATE jobs SET stage = ?, share = ?, left_s = ? WHERE id = ?",
                (stage, fraction, remaining_s, job.id),
            )

    def update_options(self, job: Job, options: object) -> None:
        with self.begin_write(job) as db:
            set_job_options(db, job, options)

    @contextmanager
    def publish_file(self, job: Job, target: Path) -> Iterator[Path]:
        """Yield a temporary path that is renamed to `target` only if `job` is still running.

        The rename happens inside a transaction, so the file cannot appear after its case was
        deleted or the case's audio was removed.
        """
        with ExitStack() as transaction, write_atomically(target) as temporary_path:
            yield temporary_path
            transaction.enter_context(self.begin_write(job))

    @contextmanager
    def begin_write(self, job: Job, *, finish: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a write transaction for `job`. With `finish`, the same commit marks it as done.

        Raises:
            JobSupersededError: This attempt of `job` is no longer running.
        """
        with self._library.begin_write() as db:
            cursor = db.execute(
                f"UPDATE jobs SET state = ? WHERE {_CURRENT_ATTEMPT_SQL}",
                ("done" if finish else "running", job.id, job.attempt),
            )
            if not cursor.rowcount:
                raise JobSupersededError
            yield db


def _get_process_identity(pid: int) -> str | None:
    """Return `pid` with its start time, since PIDs are reused, or None if it has exited."""
    import psutil

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return f"{pid} {process.create_time():.0f}"
    return None
