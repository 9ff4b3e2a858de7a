"""Lay out the cataract data as one directory of cases, for `phaselib train` and `evaluate`.

    python -m benchmarks.cataract_data DATA OUTPUT_DIRECTORY

The narrated clip and the unlabelled stills are left out, since they are only for testing.
`coach2107_labels.csv` is model-labelled, and only for training.
"""

import csv
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from phaselib import read_timelines
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording
from phaselib.timeline import IDLE

_CLIP_CASE, _CLIP_STEP = "case_4695", "irrigation_aspiration"
_CLIP_FRAME_SIDE = 640


def write_case_directory(data_directory: Path, output_directory: Path) -> None:
    public, operations = data_directory / "cataract", data_directory / "cataract-operations"
    output_directory.mkdir(parents=True)
    shutil.copytree(public / "stills", output_directory / "cadis", copy_function=shutil.copyfile)
    shutil.copytree(operations / "stills", output_directory / "101", copy_function=shutil.copyfile)
    for path in (operations / "operations").glob("*.mp4"):
        shutil.copyfile(path, output_directory / path.name)
    unlabelled_path = operations / "clips" / "coach2107-unlabelled.mp4"
    shutil.copyfile(unlabelled_path, output_directory / "coach2107.mp4")
    clip_path = operations / "clips" / f"{_CLIP_CASE}-{_CLIP_STEP}.mp4"
    _write_clip_as_stills(clip_path, output_directory / "clip")

    numbered = read_timelines(public / "cataract-1k", "cataract")
    timelines = {f"case_{number}": timeline for number, timeline in numbered.items()}
    timelines |= read_timelines(public / "cataract-101", "cataract")
    timelines |= read_timelines(operations / "operations" / "coach-timelines.csv", "cataract")
    timelines |= read_timelines(Path(__file__).with_name("coach2107_labels.csv"), "cataract")
    rows = [
        (case, segment.step, segment.start_s, segment.end_s)
        for case, timeline in timelines.items()
        for segment in timeline.segments
        if segment.step != IDLE
    ]
    _write_csv(output_directory / "timelines.csv", [("case", "step", "start_s", "end_s"), *rows])


def _write_clip_as_stills(clip_path: Path, directory: Path) -> None:
    """Write stills, since the prior would count a single-step clip as a complete operation."""
    directory.mkdir()
    recording, rows = probe_recording(clip_path), [("file", "case", "step")]
    times_s = range(int(recording.duration_s))
    for index, frame in enumerate(read_frames(recording, times_s, _CLIP_FRAME_SIDE)):
        Image.fromarray(frame.pixels).save(directory / f"{index}.jpg", quality=95)
        rows.append((f"{index}.jpg", clip_path.stem, _CLIP_STEP))
    _write_csv(directory / "stills.csv", rows)


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    write_case_directory(*map(Path, sys.argv[1:]))
