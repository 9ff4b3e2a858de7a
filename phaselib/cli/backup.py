import signal
from argparse import Namespace

from phaselib.cli.output import show_progress_bar
from phaselib.errors import PhaselibError
from phaselib.formatting import format_bytes, format_count
from phaselib.library import Library, View
from phaselib.library.storage.backup import backup_library
from phaselib.library.storage.store import DATABASE_FILE


def run(arguments: Namespace) -> int:
    if not (arguments.library / DATABASE_FILE).is_file():
        raise PhaselibError(f"There is no library in {arguments.library}. Name it with --library.")
    view = View(library := Library(arguments.library))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so a partial backup is removed
    with show_progress_bar() as progress:
        size_bytes = backup_library(library, arguments.folder, progress)
    view.audit_log.record_export("a backup", what=str(arguments.folder))
    print(f"Backed up {format_bytes(size_bytes)} to {arguments.folder}.")
    if external_count := sum(
        not part.uploaded for case in view.list_cases() for part in case.parts
    ):
        print(
            f"Not in it: {format_count(external_count, 'recording')} added from folders. "
            "Back those up too."
        )
    for part in (part for part in view.recording_importer.list_missing_files() if part.uploaded):
        print(f"Missing from the library, and so from the backup: {part.name}")
    return 0
