import json
import sys
import time
from argparse import Namespace
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phaselib.cli import EXIT_BAD_INPUT, print_error
from phaselib.cli.output import show_progress_bar
from phaselib.cli.table_options import parse_columns
from phaselib.errors import PhaselibError
from phaselib.formats.case_sheet import CaseSheet
from phaselib.formats.dates import parse_date
from phaselib.formats.options import ImportOptions
from phaselib.formats.path_pattern import PathPattern
from phaselib.formatting import format_count
from phaselib.jobs.background import POLL_INTERVAL_S
from phaselib.jobs.cluster import Cluster
from phaselib.jobs.supervisor import Supervisor
from phaselib.library import Job, Library, View
from phaselib.library.bulk_import import BulkImporter, DirectoryWatcher
from phaselib.library.job_options import DownloadOptions
from phaselib.library.records import AddResult, CaseDetails, JobKind
from phaselib.media.discovery import find_recordings
from phaselib.network.urls import is_url
from phaselib.procedures import ProcedureRegistry
from phaselib.speech.utterance import describe_speech_failure

_LOCAL_JOB_KINDS: tuple[JobKind, ...] = ("analysis", "speech", "link")
"""With a cluster, the first kind runs there instead."""


@dataclass
class _PendingImport:
    file: str
    state: AddResult | Exception | int
    """The result, the error, or the id of the download job that is still running."""


def run(arguments: Namespace) -> int:
    """Enqueue all inputs and wait for them. A running dashboard's supervisor takes the jobs."""
    library = Library(arguments.library)
    importer = _create_importer(view := View(library), arguments)
    watchers = [
        _create_watcher(path, arguments.settle) for path in arguments.paths if arguments.watch
    ]
    counts, scheduler_address = Counter[str](), arguments.scheduler
    with ExitStack() as stack:
        cluster = (
            stack.enter_context(Cluster(library, scheduler_address)) if scheduler_address else None
        )
        stack.enter_context(Supervisor(library, _LOCAL_JOB_KINDS[bool(cluster) :]))
        stack.callback(_print_summary, importer, counts)
        pending = deque([] if watchers else _enqueue_paths(importer, arguments.paths))
        polled_at = 0.0
        while pending or watchers:
            if watchers and time.monotonic() - polled_at > min(arguments.settle / 2, 5):
                pending += _add_new_files(importer, watchers)
                polled_at = time.monotonic()
            if pending and (outcome := _wait_for_outcome(view, pending[0], cluster, arguments)):
                counts[outcome["status"]] += 1
                _print_outcome(pending.popleft().file, outcome, arguments.json)
            else:
                time.sleep(POLL_INTERVAL_S)
    return EXIT_BAD_INPUT if counts["failed"] else 0


def _create_importer(view: View, arguments: Namespace) -> BulkImporter:
    details = CaseDetails(
        arguments.procedure and ProcedureRegistry(arguments.library).load(arguments.procedure).id,
        date=arguments.date and parse_date(arguments.date, arguments.dates),
        surgeon=arguments.surgeon,
    )
    options = ImportOptions(
        columns=parse_columns(arguments.column),
        header_rows={} if arguments.header_row is None else {"": arguments.header_row},
        date_order=arguments.dates,
    )
    procedure = arguments.procedure and ProcedureRegistry(arguments.library).load(
        arguments.procedure
    )
    sheet = arguments.sheet and CaseSheet(arguments.sheet, options, procedure)
    pattern = arguments.pattern and PathPattern(arguments.pattern, arguments.dates)
    return BulkImporter(view, details, sheet, pattern, arguments.join)


def _create_watcher(directory_name: str, settle_s: float) -> DirectoryWatcher:
    if not Path(directory_name).is_dir():
        raise PhaselibError(f"{directory_name} is not a folder, so it cannot be watched.")
    return DirectoryWatcher(Path(directory_name), settle_s)


def _enqueue_paths(importer: BulkImporter, sources: list[str]) -> list[_PendingImport]:
    items = []
    roots: dict[Path, Path] = {}
    for name in sources:
        try:
            if is_url(name):
                items.append(_PendingImport(name, importer.view.links.add(name, importer.details)))
            else:
                importer.register_paths(Path(name), paths := find_recordings(Path(name)))
                roots |= dict.fromkeys(paths, Path(name))
        except (PhaselibError, OSError) as error:
            items.append(_PendingImport(name, error))
    with show_progress_bar() as progress:
        for index, (path, root) in enumerate(roots.items()):
            progress("Checking the files", index / len(roots))
            items.append(_add_file(importer, root, path))
    return items


def _add_new_files(
    importer: BulkImporter, watchers: list[DirectoryWatcher]
) -> Iterator[_PendingImport]:
    """Add the stable files of `watchers`, skipping those whose case was deleted."""
    for watcher in watchers:
        if (paths := list(watcher.iter_stable_files())) and importer.sheet:
            try:
                importer.sheet.reload()
            except (PhaselibError, OSError) as error:  # keep the previously loaded rows
                print_error(error)
        importer.register_paths(watcher.directory, paths)
        for path in paths:
            try:
                if not importer.view.recording_importer.is_deleted(path):
                    yield _add_file(importer, watcher.directory, path)
            except OSError as error:
                yield _PendingImport(str(path), error)


def _add_file(importer: BulkImporter, root: Path, path: Path) -> _PendingImport:
    try:
        result = importer.add(root, path)
    except Exception as error:
        return _PendingImport(str(path), error)
    if (
        not result.is_new
        and (existing_case := importer.view.get_case(result.case_id))
        and existing_case.status == "failed"
    ):
        importer.view.retry(existing_case.id, "analysis")
    return _PendingImport(str(path), result)


def _wait_for_outcome(
    view: View, item: _PendingImport, cluster: Cluster | None, arguments: Namespace
) -> dict[str, Any] | None:
    """Wait for the jobs of `item`, and return its outcome. With `--watch`, return None if busy."""
    with show_progress_bar() as progress:
        while job := _find_active_job(view, item):
            if cluster:
                cluster.check()
            if arguments.watch:
                return None
            progress(job.stage or "Waiting", job.fraction)
            time.sleep(POLL_INTERVAL_S)
    try:
        return _build_result(view, item.state)
    except Exception as error:
        return {"status": "failed", "error": print_error(error, arguments)}


def _find_active_job(view: View, item: _PendingImport) -> Job | None:
    if isinstance(item.state, int):
        if (job := view.links.list_jobs().get(item.state)) and job.active:
            return job
        view.links.dismiss(item.state)
        if job and (options := job.get_options(DownloadOptions)).case_id:
            item.state = AddResult(options.case_id, options.is_new)
        else:
            item.state = PhaselibError((job and job.error) or "The download was cancelled.")
    case = view.get_case(item.state.case_id) if isinstance(item.state, AddResult) else None
    return (
        next((job for job in (case.analysis, case.speech) if job and job.active), None)
        if case
        else None
    )


def _build_result(view: View, state: AddResult | Exception | int) -> dict[str, Any]:
    if isinstance(state, Exception):
        raise state
    assert isinstance(state, AddResult)
    if not (case := view.get_case(state.case_id)):
        raise PhaselibError("The case was deleted while it was analysed.")
    if case.analysis and case.analysis.state == "failed":
        raise PhaselibError(case.analysis.error)
    warnings = [*case.warnings, *([case.rejection.reason] if case.rejection else [])]
    warnings += view.transcripts.get_state(case.id).warnings
    warnings += (
        [describe_speech_failure(case.speech.error)] if case.speech and case.speech.error else []
    )
    return {"status": "added" if state.is_new else "skipped", "case": case.id, "warnings": warnings}


def _print_outcome(file: str, outcome: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"file": file} | outcome), flush=True)
    else:
        lines = (f"{outcome['status']:8} {file}", *outcome.get("warnings", ()))
        print(*lines, sep="\n         ", flush=True)


def _print_summary(importer: BulkImporter, counts: Counter[str]) -> None:
    if counts.total() > 1:  # a single file's own line needs no summary
        totals = ", ".join(
            f"{counts[status]:,} {status}" for status in ("added", "skipped", "failed")
        )
        print(f"{format_count(counts.total(), 'recording')}: {totals}.", file=sys.stderr)
    for remark in importer.list_remarks():
        print(remark, file=sys.stderr)
