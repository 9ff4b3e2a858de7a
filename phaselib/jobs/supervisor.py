"""The supervisor, which starts and monitors the child processes that run jobs."""

import json
import logging
import signal
import subprocess
import time
from contextlib import suppress
from typing import get_args

from filelock import FileLock, Timeout

from phaselib.errors import get_user_message
from phaselib.jobs.background import POLL_INTERVAL_S, BackgroundThread
from phaselib.library import Job, Library
from phaselib.library.cases.scans import enqueue_missing_scans
from phaselib.library.ingest.uploads import expire_stale_uploads
from phaselib.library.records import JobKind
from phaselib.library.storage.job_queue import JobQueue
from phaselib.library.storage.reserve import fill_reserve
from phaselib.system import subprocesses

_CLEANUP_INTERVAL_S = 5
_SCAN_CHECK_INTERVAL_S = 300
# Loading torch and the models takes as long as a short job, so an idle child is reused.
_IDLE_TIMEOUT_S = 60
_logger = logging.getLogger(__name__)


class Supervisor(BackgroundThread):
    """Runs the jobs of `kinds` inside a `with` block.

    A file lock assigns each kind to one of the library's supervisors. One job of each kind runs at
    a time, so a long scan never blocks an analysis.
    """

    def __init__(self, library: Library, kinds: tuple[JobKind, ...] = get_args(JobKind)) -> None:
        self._library, self._queue = library, JobQueue(library)
        self._locks = {kind: FileLock(library.root / f"{kind}.lock") for kind in kinds}
        self._children: dict[JobKind, tuple[Job, subprocess.Popen[bytes]]] = {}
        self._idle_children: dict[JobKind, tuple[float, subprocess.Popen[bytes]]] = {}
        self._runs_all_kinds = kinds == get_args(JobKind)

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._run_jobs()
            except Exception as error:
                message = get_user_message(error)
                _logger.error("Jobs are held up. %s", message or "", exc_info=not message)
                self._stop.wait(5)

    def _run_jobs(self) -> None:
        started_at, last_cleanup_at = time.monotonic(), -float("inf")
        next_scan_check_at = last_cleanup_at
        try:
            self._library.redact_model_validations()
            while not self._stop.is_set():
                queued_kinds = self._queue.list_queued_kinds()
                for kind in filter(self._acquire_lock, self._locks):
                    self._poll_child(kind)
                    if kind in queued_kinds:
                        self._start_next_job(kind)
                if time.monotonic() - last_cleanup_at > _CLEANUP_INTERVAL_S:
                    self._queue.requeue_orphaned_jobs()
                    if self._runs_all_kinds:
                        expire_stale_uploads(self._library, time.monotonic() - started_at)
                        fill_reserve(self._library.root)
                    self._library.remove_deleted_files()
                    self._library.remove_abandoned_files()
                    last_cleanup_at = time.monotonic()
                if self._runs_all_kinds and time.monotonic() > next_scan_check_at:
                    enqueue_missing_scans(self._library)
                    next_scan_check_at = time.monotonic() + _SCAN_CHECK_INTERVAL_S
                self._stop.wait(POLL_INTERVAL_S)
        finally:
            busy_children, idle_children = self._children, self._idle_children
            self._children, self._idle_children = {}, {}
            for _, process in (*busy_children.values(), *idle_children.values()):
                _kill_process(process)
            try:
                for job, _ in busy_children.values():
                    self._queue.end(job, "queued")
            finally:
                for lock in self._locks.values():
                    lock.release(force=True)

    def _acquire_lock(self, kind: JobKind) -> bool:
        if not (lock := self._locks[kind]).is_locked:
            with suppress(Timeout):
                lock.acquire(blocking=False)
                self._queue.requeue_running(kind)
        return lock.is_locked

    def _start_next_job(self, kind: JobKind) -> None:
        if kind in self._children:
            return
        # Analysis has priority: while one runs, start only interactive jobs.
        if job := self._queue.claim(kind, interactive_only="analysis" in self._children):
            if kind in self._idle_children:
                _, process = self._idle_children.pop(kind)
            else:
                process = subprocesses.start_module("phaselib.jobs.worker", self._library.root)
            self._children[kind] = job, process
            assert process.stdin
            with suppress(OSError):  # the child has just exited; `_poll_child` handles that
                process.stdin.write(f"[{job.id}, {job.attempt}]\n".encode())
                process.stdin.flush()

    def _poll_child(self, kind: JobKind) -> None:
        if kind in self._idle_children:
            idle_since, process = self._idle_children[kind]
            if process.poll() is not None or time.monotonic() - idle_since > _IDLE_TIMEOUT_S:
                _kill_process(self._idle_children.pop(kind)[1])
        if kind not in self._children:
            return
        job, process = self._children[kind]
        if process.poll() is None:
            current_job = self._queue.get(job.id)
            if current_job and current_job.state == "done":
                self._idle_children[kind] = time.monotonic(), self._children.pop(kind)[1]
            if current_job and current_job.state in ("running", "done"):
                return
        output = _kill_process(process)
        del self._children[kind]
        if process.returncode == 0:
            self._queue.end(job, "done")
        elif process.returncode == -signal.SIGTERM:  # the computer is shutting down
            self._queue.end(job, "queued")
        elif message := _get_error_message(output):
            self._queue.end(job, "failed", message)
        else:
            self._queue.record_crash(job)


def _kill_process(process: subprocess.Popen[bytes]) -> bytes:
    """Kill `process`, and return its standard output."""
    process.kill()
    return process.communicate()[0]


def _get_error_message(output: bytes) -> str | None:
    """Return the JSON message on the last line of a worker's `output`, or None after a crash."""
    with suppress(IndexError, ValueError):
        return str(json.loads(output.splitlines()[-1]))
    return None
