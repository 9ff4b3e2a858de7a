"""The predictions for all the frames that an analysis has sampled so far."""

from collections.abc import Iterable, Iterator

from phaselib.media.frames import Frame
from phaselib.media.recording import Recording
from phaselib.timeline import Span
from phaselib.vision.feature_cache import FeatureWriter
from phaselib.vision.freeze import FreezeDetector
from phaselib.vision.loading import Predictor
from phaselib.vision.predictions import FramePredictions


class FrameClassifier:
    def __init__(
        self, recording: Recording, model: Predictor, feature_writer: FeatureWriter | None = None
    ) -> None:
        self._recording, self._model, self._feature_writer = recording, model, feature_writer
        self._freeze_detector = FreezeDetector()
        self.predictions = FramePredictions.from_blank_frames([], model.manifest.shape)

    def add_frames(self, frames: Iterable[Frame]) -> None:
        """Classify `frames`, and add them to `predictions`."""
        timed_frames = ((frame.time_s, frame.pixels) for frame in frames)
        self.predictions += self._model.predict(
            timed_frames, self._recording.duration_s, self._feature_writer
        )

    def detect_freezes(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Record `frames` for `find_frozen_spans`, and yield them unchanged."""
        for frame in frames:
            self._freeze_detector.add(frame.time_s, frame.pixels)
            yield frame

    def find_frozen_spans(self) -> Iterator[Span]:
        return self._freeze_detector.find_spans()

    def is_all_frozen(self) -> bool:
        return self._exclude_frozen().blank

    def get_usable_predictions(self) -> FramePredictions:
        """Return `predictions` with frozen frames as blank, unless all frames are frozen."""
        unfrozen = self._exclude_frozen()
        return self.predictions if unfrozen.blank else unfrozen

    def _exclude_frozen(self) -> FramePredictions:
        return self.predictions.exclude(self._freeze_detector.is_frozen(self.predictions.times_s))
