from argparse import Namespace

from phaselib.formatting import format_count
from phaselib.library import Library, View


def run(arguments: Namespace) -> int:
    view = View(Library(arguments.library))
    for path in (relinked_paths := view.recording_importer.relink(arguments.folder)):
        print(f"found    {path}")
    for part in (missing_files := view.recording_importer.list_missing_files()):
        print(f"missing  {part.path}")
    print(
        f"Found {format_count(len(relinked_paths), 'recording')} again. Still missing: "
        f"{len(missing_files):,}."
    )
    return 0
