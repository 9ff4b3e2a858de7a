from argparse import Namespace

from phaselib.cli.output import show_progress_bar
from phaselib.formatting import format_count
from phaselib.library import Library, View
from phaselib.library.storage.backup import restore


def run(arguments: Namespace) -> int:
    with show_progress_bar() as progress:
        restore(arguments.folder, arguments.library, progress)
    view = View(Library(arguments.library))
    print(f"Restored {format_count(len(view.list_titles()), 'case')} to {arguments.library}.")
    if missing_count := len(view.recording_importer.list_missing_files()):
        print(
            f"{format_count(missing_count, 'recording')} not found. `phaselib relink FOLDER` looks "
            "for them."
        )
    return 0
