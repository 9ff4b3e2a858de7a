"""A model's per-frame predictions, and their conversion to evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Evidence, Floats, Span, find_runs
from phaselib.vision.standardization import standardize_scores

# Thresholds on `FramePredictions.distance`. A recording is judged by a low quantile, since single
# frames from other hospitals are often outliers.
OOD_RECORDING_SCORE = 3.0
OOD_FRAME_SCORE = 4.0
_OOD_QUANTILE = 0.3
# The threshold at the ends of a recording: this distance, or this multiple of a low quantile of the
# recording's distances.
_END_DISTANCE, _END_RATIO, _NEAR_QUANTILE = 2.6, 2.0, 0.1

# A floor on likelihoods: even a confident head has about this error rate.
_LIKELIHOOD_FLOOR = 0.01
# A model that confuses two look-alike steps does so throughout an operation. So their difference
# weighs as this many samples in total, however long the recording is.
_LOOK_ALIKE_SAMPLES = 1.0


@dataclass(frozen=True, eq=False)
class FramePredictions:
    """One row for each frame, sorted by time."""

    times_s: Floats
    scores: Floats
    """Frames x outputs x steps log-likelihoods. Outputs are, for example, scene and instruments."""
    probabilities: Floats
    """Frames x steps, before decoding."""
    distance: Floats
    """The OOD score, where 1 is typical of a held-out operation. Infinite for a blank frame."""
    is_negative: NDArray[np.bool_]
    """Whether the frame is closer to the negative examples than to the training frames."""

    @classmethod
    def from_blank_frames(cls, times_s: Sequence[float], shape: tuple[int, int]) -> Self:
        """Return uniform predictions at `times_s`. `shape` is `Manifest.shape`."""
        count = len(times_s)
        scores, probabilities = np.zeros((count, *shape)), np.full((count, shape[1]), 1 / shape[1])
        distances = np.full(count, np.inf)
        return cls(
            np.array(times_s, float), scores, probabilities, distances, np.zeros(count, bool)
        )

    @classmethod
    def from_likelihoods(
        cls,
        times_s: Floats,
        likelihoods: Floats,
        step_priors: Floats,
        distance: Floats,
        is_negative: NDArray[np.bool_],
    ) -> Self:
        """Return the predictions for a head's frames x outputs x steps `likelihoods`."""
        probabilities = likelihoods.prod(axis=1) * step_priors + 1e-30
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        scores = np.log(likelihoods + _LIKELIHOOD_FLOOR)
        return cls(times_s, scores, probabilities, distance.astype(float), is_negative)

    def __add__(self, other: Self) -> Self:
        order = np.argsort(np.concatenate([self.times_s, other.times_s]))
        columns = (
            [getattr(self, field.name), getattr(other, field.name)] for field in fields(self)
        )
        return type(self)(*(np.concatenate(column)[order] for column in columns))

    def exclude(self, is_excluded: NDArray[np.bool_]) -> Self:
        """Return these predictions with the frames in `is_excluded` counted as blank."""
        return replace(self, distance=np.where(is_excluded, np.inf, self.distance))

    @property
    def blank(self) -> bool:
        return bool(np.isinf(self.distance).all())

    @property
    def is_ood(self) -> bool:
        """Whether the recording as a whole is out of distribution."""
        return self.ood_score > OOD_RECORDING_SCORE

    @property
    def ood_score(self) -> float:
        """A low quantile of the frames' distances. Infinite if most are blank or negative."""
        is_lit = np.isfinite(self.distance)
        if self.blank or self.is_negative[is_lit].mean() > 1 - _OOD_QUANTILE:
            return np.inf
        return float(np.quantile(self.distance[is_lit], _OOD_QUANTILE))

    def log_likelihoods(
        self, steps: tuple[str, ...], procedure: Procedure, individual_weight: float
    ) -> Floats:
        """Return frames x steps. Look-alike steps keep `individual_weight` of their difference."""
        group_scores = self.scores.copy()
        for group in procedure.look_alike:
            columns = [steps.index(step) for step in group if step in steps]
            if columns:
                group_scores[..., columns] = group_scores[..., columns].max(axis=2, keepdims=True)
        return np.asarray(
            (group_scores + individual_weight * (self.scores - group_scores)).sum(axis=1)
        )

    def to_evidence(
        self,
        steps: tuple[str, ...],
        procedure: Procedure,
        duration_s: float,
        length_ratio: float,
        scan_interval_s: float,
    ) -> Evidence:
        """Return the evidence. `length_ratio` is the time in view over the median duration."""
        # A model's errors last longer in a slower operation.
        correlation_s = procedure.correlation_s * max(length_ratio, 1) ** 0.5
        individual_weight = min(_LOOK_ALIKE_SAMPLES * correlation_s / duration_s, 1)
        # The shortest recording counts as one sample, and each `correlation_s` adds another.
        samples_per_s = 1 / duration_s + 1 / correlation_s
        scores = self.log_likelihoods(steps, procedure, individual_weight)
        # A frame covers the time nearest to it, up to one scan interval away.
        radius_s = max(scan_interval_s, 1)
        edges_s = self._compute_edges_s(duration_s)
        spans_s = np.column_stack([edges_s[:-1], edges_s[1:]])
        spans_s = spans_s.clip(self.times_s[:, None] - radius_s, self.times_s[:, None] + radius_s)
        spans_s, scores = spans_s[self.in_view], scores[self.in_view]
        if procedure.standardize_scores and len(scores):
            is_required = [step != IDLE and not procedure.get_step(step).optional for step in steps]
            scores = standardize_scores(scores, np.diff(spans_s)[:, 0], is_required, length_ratio)
        return Evidence(steps, spans_s, scores * samples_per_s)

    def find_out_of_view(self, duration_s: float) -> tuple[Span, ...]:
        edges_s, in_view = self._compute_edges_s(duration_s).tolist(), self.in_view
        return tuple(
            Span(edges_s[start], edges_s[stop])
            for start, stop in find_runs(in_view)
            if not in_view[start]
        )

    @property
    def in_view(self) -> NDArray[np.bool_]:
        # An OOD recording is analyzed only when forced, and then every lit frame is in view.
        if self.is_ood:
            return np.isfinite(self.distance)
        # The first and last frames in view must be closer, since test cards come before and after.
        is_in_distribution = self.in_distribution
        if not is_in_distribution.any():
            return is_in_distribution
        near_distance = _END_RATIO * np.quantile(self.distance[is_in_distribution], _NEAR_QUANTILE)
        is_close = is_in_distribution & (self.distance <= max(_END_DISTANCE, near_distance))
        has_started = np.logical_or.accumulate(is_close)
        has_not_ended = np.logical_or.accumulate(is_close[::-1])[::-1]
        return np.asarray(is_in_distribution & has_started & has_not_ended)

    @property
    def in_distribution(self) -> NDArray[np.bool_]:
        return (self.distance <= OOD_FRAME_SCORE) & ~self.is_negative

    def _compute_edges_s(self, duration_s: float) -> Floats:
        return np.concatenate([[0], (self.times_s[1:] + self.times_s[:-1]) / 2, [duration_s]])
