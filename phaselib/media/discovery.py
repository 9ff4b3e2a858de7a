"""Finding the recordings in a directory."""

import re
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formatting import get_recording_sort_key, make_natural_sort_key

RECORDING_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mxf", ".dv"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".ogv", ".3gp"),
)
IGNORED_NAME = re.compile(
    r"^([.$]|~\$)|^(@eaDir|[#@]recycle|[#~]snapshot|@Recently-Snapshot|@sharesnap|@tmp|__MACOSX"
    r"|System Volume Information|RECYCLER|Network Trash Folder|lost\+found)$",
    re.I,
)
"""Hidden files, and the thumbnails, trash and snapshots of a NAS or an operating system."""


def find_recordings(path: Path) -> list[Path]:
    """Return `[path]` for a file, or the recordings under a directory. Raise if there are none."""
    if not path.exists():
        raise PhaselibError(f"{path} does not exist.")
    paths = list_recordings(path) if path.is_dir() else [path]
    if not paths:
        raise PhaselibError(f"{path} holds no recordings.")
    return paths


def list_recordings(directory: Path) -> list[Path]:
    return sorted(
        filter(is_recording, list_files(directory)),
        key=lambda path: (
            [*map(make_natural_sort_key, path.parent.parts), get_recording_sort_key(path.name)],
            path.name,
        ),
    )


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in RECORDING_SUFFIXES


def list_files(directory: Path, max_depth: int | None = None) -> list[Path]:
    """Return the files at most `max_depth` levels below `directory`, except `IGNORED_NAME`s."""
    files = []
    for parent, directory_names, file_names in directory.walk():
        is_deepest = len(parent.relative_to(directory).parts) == max_depth
        directory_names[:] = [
            n for n in directory_names if not (is_deepest or IGNORED_NAME.match(n))
        ]
        files += [parent / name for name in file_names if not IGNORED_NAME.match(name)]
    return sorted(filter(Path.is_file, files))
