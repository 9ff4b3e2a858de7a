"""Extraction of a single frame of a case. It runs in a child process."""

from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.library import Library
from phaselib.library.cases import queries
from phaselib.media.frames import read_frames
from phaselib.media.image import encode_jpeg
from phaselib.media.probe_cache import probe_files
from phaselib.progress import Progress

_MAX_SIDE_PX = 1280


def extract_jpeg(library_directory: Path, case_id: str, time_s: float, _: Progress) -> bytes:
    if case := queries.get_case(library := Library(library_directory), case_id):
        for frame in read_frames(
            probe_files(case.parts, library.probe_cache), [time_s], _MAX_SIDE_PX
        ):
            return encode_jpeg(frame.pixels)
    raise PhaselibError("The frame could not be read.")
