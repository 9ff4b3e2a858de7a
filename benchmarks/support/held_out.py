"""Real operations with models trained without them, and recordings cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks.support.harness import Options
from phaselib.media.frames import read_frames
from phaselib.media.image import Pixels
from phaselib.media.recording import probe_recording
from phaselib.pipeline.video import analyze_video
from phaselib.procedures import load_bundled_procedure
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Timeline
from phaselib.training.cross_validation import iter_held_out, list_testable_cases
from phaselib.training.dataset import Dataset, LabeledCase
from phaselib.training.dataset_reader import read_dataset
from phaselib.training.factory import create_trainer
from phaselib.training.trainer import Settings
from phaselib.vision.model import Model
from phaselib.vision.registry import ModelRegistry

STORED_EVERY_S = 4


def read_cholecystectomy_cases(options: Options) -> Dataset:
    return read_dataset(options.cholecystectomy, load_bundled_procedure("cholecystectomy"))


def iter_folds(
    options: Options, stills: bool = False, count: int | None = None
) -> Iterator[tuple[LabeledCase, Model]]:
    """Yield the folds. With `--small` the bundled model is used, so scores are invalid."""
    dataset = read_cholecystectomy_cases(options)
    cases = list_testable_cases(dataset, stills)
    if options.small:
        model = Model.load(
            ModelRegistry(resolve_library_directory()).require_active("cholecystectomy")
        )
        return iter([(replace(cases[0], stills=cases[0].stills[:4]), model)])
    trainer = create_trainer(dataset, Settings(negatives_path=options.data / "cataract" / "stills"))
    count = count or len(cases)
    return iter_held_out(trainer, [cases[first::count] for first in range(count)])


def train_weak_model(options: Options, every: int = 1) -> Model:
    """Train a model on only the stills of two operations, optionally subsampled."""
    if options.small:
        return Model.load(
            ModelRegistry(resolve_library_directory()).require_active("cholecystectomy")
        )
    dataset = read_cholecystectomy_cases(options)
    unseen = [*list_testable_cases(dataset), *list_testable_cases(dataset, stills=True)[2:]]
    dataset = dataset.exclude_cases([case.name for case in unseen])
    thinned = tuple(replace(case, stills=case.stills[::every]) for case in dataset.cases)
    return create_trainer(replace(dataset, cases=thinned), Settings()).fit()


def read_stored_frames(case: LabeledCase, max_count: int | None = None) -> list[Pixels]:
    times_s = np.arange(0, case.timeline.duration_s, STORED_EVERY_S)[:max_count]
    return [frame.pixels for frame in read_frames(case.probe(), times_s, 1000)]


def write_recording(frames: Sequence[Pixels], path: Path) -> Path:
    with av.open(path, "w") as mp4:
        quality = {"crf": "12", "g": "1", "preset": "ultrafast"}
        height, width = (side // 2 * 2 for side in frames[0].shape[:2])
        rate = Fraction(1, STORED_EVERY_S)
        track = mp4.add_stream("libx264", rate, quality, width=width, height=height)
        for pixels in frames:
            mp4.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        mp4.mux(track.encode(None))
    return path


def analyze_frames(frames: Sequence[Pixels], model: Model) -> Timeline:
    """Write frames as a new recording, and analyze it."""
    with TemporaryDirectory() as directory:
        recording = probe_recording(write_recording(frames, Path(directory) / "cut.mp4"))
        return analyze_video(recording, model).timeline
