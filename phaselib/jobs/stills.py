"""The privacy scan and the stills that a case's report lacks. It runs in a child process."""

from pathlib import Path

from phaselib.jobs.case_analysis import extract_missing_stills, scan_case
from phaselib.library import Library
from phaselib.library.cases import queries
from phaselib.library.cases.scans import store_scan
from phaselib.library.cases.stills import list_still_times_s, store_stills
from phaselib.media.probe_cache import probe_files
from phaselib.progress import Progress
from phaselib.vision.registry import ModelRegistry


def store_missing_stills(library_directory: Path, case_id: str, progress: Progress) -> None:
    library = Library(library_directory)
    if not (case := queries.get_case(library, case_id)):
        return
    with library.begin_read() as db:
        existing_times_s = list_still_times_s(db, case_id)
    recording, registry = probe_files(case.parts, library.probe_cache), ModelRegistry(library.root)
    stills = extract_missing_stills(case.redaction, recording, case.timeline, existing_times_s)
    scan = None if case.is_scanned else scan_case(case.procedure, recording, registry, progress)
    with library.begin_write() as db:
        current_case = queries.fetch_case(library, db, case_id)
        if current_case and current_case.media_version == case.media_version:
            store_stills(db, case_id, stills)
            if scan:
                store_scan(db, case_id, scan)
