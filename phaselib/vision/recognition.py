"""Recognition of the procedure that a recording shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phaselib.timeline import Floats
from phaselib.vision.predictions import OOD_RECORDING_SCORE, FramePredictions

# A frame is evidence for each model whose distance is within this factor of the lowest.
_TIE_RATIO = 1.2
_MIN_VOTES = 4
# The runner-up may have this fraction of the winner's votes.
_MAX_RUNNER_UP_FRACTION = 0.35


@dataclass(frozen=True)
class Votes:
    """For each model, the number of sampled frames for which it has the lowest OOD score."""

    counts: Floats
    min_distances: Floats

    @classmethod
    def count(cls, predictions: Sequence[FramePredictions]) -> Votes:
        """Return the votes of `predictions`, which has each model's output for the same frames."""
        distances = np.array([np.where(p.is_negative, np.inf, p.distance) for p in predictions])
        is_vote = distances <= np.minimum(_TIE_RATIO * distances.min(axis=0), OOD_RECORDING_SCORE)
        min_distances = np.array([p.distance.min(initial=np.inf) for p in predictions])
        return cls(is_vote.sum(axis=1).astype(float), min_distances)

    @property
    def winner(self) -> int:
        return int(np.lexsort((self.min_distances, -self.counts))[0])

    @property
    def contenders(self) -> list[int]:
        """The indices of the models that the votes do not rule out. Empty without any vote."""
        is_contender = self.counts > _MAX_RUNNER_UP_FRACTION * self.counts.max()
        return np.flatnonzero(is_contender).tolist()

    @property
    def is_decisive(self) -> bool:
        return len(self.contenders) == 1 and bool(self.counts.max() >= _MIN_VOTES)
