"""Labeled cases, from a directory or from the library."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, UnidentifiedImageError

from phaselib.errors import PhaselibError
from phaselib.media.discovery import list_recordings
from phaselib.media.frames import Frame, read_frames
from phaselib.media.image import Pixels
from phaselib.media.recording import Recording, join_recordings, probe_recording
from phaselib.procedures import Procedure
from phaselib.system.files import compute_fingerprint
from phaselib.system.paths import get_cache_directory
from phaselib.timeline import Span, Timeline, check_timeline_duration
from phaselib.vision.manifest import CaseIdentity

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
_MAX_SAMPLE_COUNT = 256


@dataclass(frozen=True, order=True)
class Still:
    time_s: float
    path: Path


@dataclass(frozen=True)
class LabeledCase:
    """One operation. A case without frames contributes only to the prior."""

    name: str
    timeline: Timeline
    files: tuple[Path, ...] = ()
    """The files of its recording, in order."""
    stills: tuple[Still, ...] = ()
    instruments: Mapping[str, list[Span]] = field(default_factory=dict)
    """The spans in which each instrument is visible. Empty if they were not labeled."""
    timed: bool = True
    """False for individually labeled stills. Their timeline gives each still one second."""
    title: str = ""
    """The name of the case in messages, if it differs from `name`."""
    cache: Path = field(default_factory=lambda: get_cache_directory() / "features")

    trim: Span | None = None

    def __str__(self) -> str:
        return self.title or self.name

    @property
    def has_frames(self) -> bool:
        return bool(self.files or self.stills)

    def compute_identity(self) -> CaseIdentity:
        paths = self.files or [still.path for still in self.stills[:1]]
        fingerprints = tuple(compute_fingerprint(path)[:16] for path in paths if path.is_file())
        return CaseIdentity(self.name, round(self.timeline.duration_s, 1), fingerprints)

    def probe(self) -> Recording:
        assert self.files
        recording = join_recordings([probe_recording(path) for path in self.files])
        check_timeline_duration(self.timeline, str(self), recording.duration_s, recording.name)
        return recording.apply_trim(self.trim)

    def count_frames(self, interval_s: float) -> int:
        """Return an upper bound on the number of frames that `iter_frames` yields."""
        return len(self.stills) if not self.files else int(self.timeline.duration_s / interval_s)

    def iter_frames(self, interval_s: float, longest_side: int) -> Iterator[Frame]:
        if self.files:
            times_s = np.arange(
                self.trim.start_s if self.trim else 0, self.timeline.duration_s, interval_s
            )
            return read_frames(self.probe(), times_s, longest_side, dense=True)
        return (Frame(still.time_s, read_still(still.path, longest_side)) for still in self.stills)

    def get_cache_key(self, interval_s: float) -> object:
        """Return the values that determine the frames of `iter_frames`."""
        if self.files:
            return [
                *map(compute_fingerprint, self.files),
                interval_s,
                self.trim or self.timeline.duration_s,
            ]
        return [(still.time_s, compute_fingerprint(still.path)) for still in self.stills]


@dataclass(frozen=True)
class Dataset:
    procedure: Procedure
    cases: tuple[LabeledCase, ...]

    def exclude_cases(self, names: Collection[str]) -> Self:
        return replace(self, cases=tuple(case for case in self.cases if case.name not in names))

    @property
    def cases_with_frames(self) -> list[LabeledCase]:
        return [case for case in self.cases if case.has_frames]

    @property
    def timelines(self) -> list[Timeline]:
        return [case.timeline for case in self.cases if case.timed]

    @property
    def marks_idle(self) -> bool:
        """Whether a model of these cases marks idle time, as a case with frames must then do."""
        return self.procedure.marks_idle and any(
            c.timeline.marks_idle for c in self.cases_with_frames
        )

    @property
    def effective_procedure(self) -> Procedure:
        return replace(self.procedure, marks_idle=self.marks_idle)

    def list_missing_steps(self) -> list[str]:
        """Return the steps that occur in no case with frames."""
        present_steps = {
            segment.step for case in self.cases_with_frames for segment in case.timeline.segments
        }
        return [step for step in self.effective_procedure.step_ids if step not in present_steps]

    def check(self, at_least: int = 2) -> None:
        """Raise `PhaselibError` if these cases cannot give a model."""
        if (count := len(self.cases_with_frames)) < at_least:
            raise PhaselibError(
                f"This needs pictures of at least {('two', 'three')[at_least - 2]} operations, "
                f"and there {'is' if count == 1 else 'are'} {count}. Five or more are better."
            )
        if len(self.effective_procedure.step_ids) - len(self.list_missing_steps()) < 2:
            raise PhaselibError("Training needs pictures of at least two different steps.")
        if not self.timelines:
            raise PhaselibError("Training needs a timeline, to learn the order of steps from.")

    def list_notes(self) -> list[str]:
        """Return notes on how timelines with and without idle time were reconciled."""
        mismatch_count = sum(timeline.marks_idle != self.marks_idle for timeline in self.timelines)
        count_text = f"{mismatch_count} of its {len(self.timelines)} timelines"
        notes = []
        if self.procedure.marks_idle and not self.marks_idle:
            notes.append("Its cases mark no idle time, so each step lasts until the next starts.")
        if mismatch_count and self.marks_idle:
            notes.append(
                f"{count_text} mark no idle time. For the prior, their steps were shortened by the "
                "share of idle time that is usual in the others."
            )
        elif mismatch_count and self.procedure.marks_idle:
            notes.append(f"{count_text} mark idle time, which was counted to the step before it.")
        return notes


def read_still(path: Path, longest_side: int) -> Pixels:
    try:
        with Image.open(path) as image:
            image.thumbnail((longest_side, longest_side))
            return np.asarray(image.convert("RGB"))
    except UnidentifiedImageError as error:
        raise PhaselibError(f"{path} is not a picture.") from error


def sample_frames(directory: Path, longest_side: int) -> Iterator[Pixels]:
    """Yield frames spread over the images and the recordings at any depth of `directory`."""
    images = sorted(p for p in directory.rglob("*") if p.suffix.lower() in _IMAGE_SUFFIXES)
    recordings = list_recordings(directory)
    if not (images or recordings):
        raise PhaselibError(f"{directory} holds no recordings, and no JPEG or PNG pictures.")
    for path in images[:: len(images) // _MAX_SAMPLE_COUNT + 1]:
        yield read_still(path, longest_side)
    for recording in map(probe_recording, recordings[:: len(recordings) // _MAX_SAMPLE_COUNT + 1]):
        count = min(ceil(_MAX_SAMPLE_COUNT / len(recordings)), ceil(recording.duration_s))
        times_s = (np.arange(count) + 0.5) * recording.duration_s / count
        yield from (frame.pixels for frame in read_frames(recording, times_s, longest_side))
