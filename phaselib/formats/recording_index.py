"""Finding the recording that belongs to a case in an annotation file."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from os.path import commonpath
from pathlib import Path, PureWindowsPath

from phaselib.formats.case_names import has_recording_suffix, make_name_key, normalize_name
from phaselib.media.discovery import is_recording, list_files
from phaselib.media.validation import Header, check_recording
from phaselib.system.files import get_file_version


class RecordingIndex:
    def __init__(self, recordings: Iterable[Path]) -> None:
        self.paths = list(recordings)
        self._paths_by_key = defaultdict(list)
        for path in self.paths:
            self._paths_by_key[make_name_key(path.name)].append(path)

    def find_nearest(self, name: str, source: Path, exact_names: set[str]) -> list[Path]:
        """Return the recordings that best match `name`, which is a path or a case's name.

        Ties are broken by proximity to the annotation file `source`. A recording whose name is in
        `exact_names` matches only that exact name.
        """
        parts = [
            part.casefold() for part in PureWindowsPath(name).parts if has_recording_suffix(name)
        ]

        def score_match(path: Path) -> tuple[bool, int, int, bool]:
            pairs = zip(reversed(parts), reversed(path.parts), strict=False)
            common_path = Path(commonpath([path.absolute(), source.absolute()]))
            return (
                normalize_name(path.name) == normalize_name(name),
                next((i for i, (a, b) in enumerate(pairs) if a != b.casefold()), len(parts)),
                len(common_path.parts),
                path.absolute().parent == source.absolute().parent,
            )

        paths = [
            path
            for path in self._paths_by_key.get(make_name_key(name), ())
            if (stem := normalize_name(path.name)) == normalize_name(name)
            or stem not in exact_names
        ]
        best_score = max(map(score_match, paths), default=None)
        return [path for path in paths if score_match(path) == best_score]


def list_nearby_recordings(file: Path) -> list[Path]:
    """Return the recordings next to `file`, one level below, and in a sibling `videos` directory.

    Public data sets use the last arrangement.
    """
    directory = file.absolute().parent
    paths = (*list_files(directory, max_depth=1), *list_files(directory.parent / "videos", 0))
    return sorted(set(filter(is_recording, paths)))


def read_cached_header(path: Path) -> Header:
    """Return the result of `check_recording`, cached until the file changes."""
    return _probe_version(path, get_file_version(path))


@lru_cache(maxsize=2**14)
def _probe_version(path: Path, _file_version: object) -> Header:
    return check_recording(path)
