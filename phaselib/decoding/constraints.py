"""Applying a reviewer's constraints to per-second scores, and ranking the times to review next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from phaselib.timeline import Floats, Span, StepConstraint, UncertainSpan, find_runs

Path = NDArray[np.intp]

_FORBIDDEN_SCORE = -1e4
# A model places a boundary sharply, yet is often far off. So the probability of each boundary
# time falls only as a power of the log-likelihood lost there, plus a penalty for distance.
_BOUNDARY_SCALE_NATS = 4
_BOUNDARY_POWER = 2.5
_PENALTY_NATS_PER_RADIUS = 4.4
# A boundary moves once constraints exclude more than this fraction of its probability mass.
_MIN_EXCLUDED_FRACTION = 0.1
# The fraction of the nearby mislabeled seconds that one constraint is assumed to correct.
_CORRECTED_FRACTION = 0.3
_UNCERTAIN_SPAN_CORRECTED_FRACTION = 0.1
_MAX_REVIEW_TIME_COUNT = 12
_MIN_GAIN_S = 0.2


@dataclass(frozen=True, eq=False)
class _Boundary:
    offsets: NDArray[np.intp]
    """The offsets that the constraints allow, in seconds from the start of the earlier segment."""
    probabilities: Floats


class ConstrainedScores:
    """Per-second log-likelihoods (seconds x steps), with a reviewer's constraints on them."""

    def __init__(
        self,
        scores: Floats,
        steps: tuple[str, ...],
        constraints: Sequence[StepConstraint],
        error_radius_s: float,
    ) -> None:
        """`error_radius_s` is how far a model error is assumed to extend on each side of a time."""
        self._scores, self._error_radius_s = scores, error_radius_s
        self._constraints = [
            (constraint, _to_slice(constraint, len(scores)), steps.index(constraint.step))
            for constraint in constraints
        ]
        self._is_constrained = np.zeros(len(scores), bool)
        for constraint, window, _ in self._constraints:
            self._is_constrained[max(window.start - constraint.starts_step, 0) : window.stop] = True

    def apply_constraints(self) -> Floats:
        """Return the scores with the steps that the constraints exclude set to `_FORBIDDEN_SCORE`.

        Where a constraint contradicts the evidence, the evidence on both sides is attenuated.
        """
        seconds, constrained_scores = np.arange(len(self._scores)), self._scores.copy()
        for _, window, step_index in self._constraints:
            totals = self._scores[window].sum(axis=0)
            if totals[step_index] < totals.max():
                distance_s = np.maximum(window.start - seconds, seconds - window.stop + 1).clip(0)
                constrained_scores *= 1 - np.exp(-distance_s / self._error_radius_s)[:, None]
        for constraint, window, step_index in self._constraints:
            constrained_scores[window] = _FORBIDDEN_SCORE
            constrained_scores[window, step_index] = 0
            if constraint.starts_step and window.start:
                constrained_scores[window.start - 1, step_index] = 2 * _FORBIDDEN_SCORE
        return constrained_scores

    def list_starts(self) -> list[tuple[int, int]]:
        """Return the second and the step index of each constraint that starts a step."""
        return [
            (window.start, step_index)
            for constraint, window, step_index in self._constraints
            if constraint.starts_step
        ]

    def list_edges(self) -> list[int]:
        """Return the seconds at which a constraint begins or ends."""
        return [edge for _, window, _ in self._constraints for edge in (window.start, window.stop)]

    def refine_boundaries(
        self, path: Path, tempered_posteriors: Floats, seconds: Path
    ) -> tuple[Path, Floats]:
        """Move each constrained boundary to the median of the times that remain feasible for it.

        Args:
            path: A step index for each of `seconds`.
            tempered_posteriors: The posteriors from down-weighted evidence, as `seconds` x steps.
            seconds: The seconds of the recording that were decoded.

        Returns:
            The new path, and for every second of the recording the number of seconds that a
            constraint there is expected to correct.
        """
        refined_path, gains_s, segment_start = path.copy(), np.zeros(len(self._scores)), 0
        gains_s[seconds] = self._estimate_uncertainty_gains_s(path, tempered_posteriors)
        for (_, boundary_index), (_, stop) in pairwise(find_runs(path)):
            previous_step, next_step = path[boundary_index - 1], path[boundary_index]
            boundary, feasible_fraction = self._compute_boundary(
                seconds[segment_start:stop],
                boundary_index - segment_start,
                previous_step,
                next_step,
            )
            if feasible_fraction < 1 - _MIN_EXCLUDED_FRACTION:
                boundary_index = segment_start + int(
                    boundary.offsets[_find_median_index(boundary.probabilities)]
                )
                refined_path[segment_start:boundary_index], refined_path[boundary_index:stop] = (
                    previous_step,
                    next_step,
                )
            for offset, gain_s in _estimate_gains_s(boundary, boundary_index - segment_start):
                gains_s[seconds[segment_start + offset]] = max(
                    gains_s[seconds[segment_start + offset]], gain_s
                )
            segment_start = boundary_index
        return refined_path, gains_s

    def has_constraint_in(self, span: Span) -> bool:
        return bool(self._is_constrained[int(span.start_s) : round(span.end_s)].any())

    def rank_review_times(
        self, gains_s: Floats, uncertain_spans: Sequence[UncertainSpan]
    ) -> tuple[float, ...]:
        """Return the times with the highest `gains_s`, in descending order and spaced apart.

        A span in which the prior overruled the evidence or inserted a step has a minimum gain, even
        if its posterior is high.
        """
        gains_s = np.where(self._is_constrained, 0, gains_s)
        for uncertain_span in (span for span in uncertain_spans if span.reason != "unsure"):
            middle = int((uncertain_span.start_s + uncertain_span.end_s) / 2)
            gains_s[middle] = max(
                gains_s[middle], _UNCERTAIN_SPAN_CORRECTED_FRACTION * uncertain_span.duration_s
            )
        review_times_s: list[float] = []
        while len(review_times_s) < _MAX_REVIEW_TIME_COUNT and gains_s.max() > _MIN_GAIN_S:
            best_second, suppression_radius_s = (
                int(gains_s.argmax()),
                round(2 * self._error_radius_s),
            )
            review_times_s.append(float(best_second))
            gains_s[
                max(best_second - suppression_radius_s, 0) : best_second + suppression_radius_s + 1
            ] = 0
        return tuple(review_times_s)

    def _compute_boundary(
        self, seconds: Path, current_offset: int, previous_step: int, next_step: int
    ) -> tuple[_Boundary, float]:
        """Return the distribution of a boundary, and the fraction of its mass that is feasible.

        `seconds` covers the two adjacent segments, and the boundary is at `current_offset` in it.
        """
        offsets, scores = np.arange(1, len(seconds)), self._scores[seconds[:-1]]
        log_likelihoods = np.cumsum(scores[:, previous_step] - scores[:, next_step])
        loss_nats = (
            log_likelihoods.max()
            - log_likelihoods
            + _PENALTY_NATS_PER_RADIUS
            * abs(offsets - offsets[log_likelihoods.argmax()])
            / self._error_radius_s
        )
        probabilities = (1 + loss_nats / _BOUNDARY_SCALE_NATS) ** -_BOUNDARY_POWER
        constrained_offsets = np.flatnonzero(self._is_constrained[seconds])
        is_feasible = (
            offsets > constrained_offsets[constrained_offsets < current_offset].max(initial=-1)
        ) & (
            offsets
            <= constrained_offsets[constrained_offsets >= current_offset].min(initial=len(seconds))
        )
        feasible_mass = probabilities[is_feasible].sum()
        return _Boundary(offsets[is_feasible], probabilities[is_feasible] / feasible_mass), float(
            feasible_mass / probabilities.sum()
        )

    def _estimate_uncertainty_gains_s(self, path: Path, tempered_posteriors: Floats) -> Floats:
        error_probabilities = 1 - tempered_posteriors[np.arange(len(path)), path]
        # Discount half the probability of the adjacent step, which the boundary's gains cover.
        for (start, boundary_index), (_, stop) in pairwise(find_runs(path)):
            left, right = (
                slice((start + boundary_index) // 2, boundary_index),
                slice(boundary_index, (boundary_index + stop) // 2),
            )
            error_probabilities[left] -= tempered_posteriors[left, path[boundary_index]] / 2
            error_probabilities[right] -= tempered_posteriors[right, path[start]] / 2
        half_window_s = round(2 * self._error_radius_s)
        nearby_error_s = np.convolve(error_probabilities, np.ones(2 * half_window_s + 1))[
            half_window_s : half_window_s + len(error_probabilities)
        ]
        return np.asarray(_CORRECTED_FRACTION * error_probabilities * nearby_error_s)


def _estimate_gains_s(boundary: _Boundary, current_offset: int) -> Iterator[tuple[int, float]]:
    """Yield the offset of each decile of `boundary`, and the expected error that it removes.

    A constraint at a decile reveals on which side of it the boundary lies.
    """
    offsets, probabilities = boundary.offsets, boundary.probabilities
    error_s = float(probabilities @ abs(offsets - current_offset))
    for index in np.unique(
        np.searchsorted(probabilities.cumsum(), np.linspace(0.1, 0.9, 9))
    ).tolist():
        if index + 1 < len(offsets):
            sides = probabilities[: index + 1], probabilities[index + 1 :]
            remaining_error_s = sum(
                float(side @ abs(np.arange(len(side)) - _find_median_index(side))) for side in sides
            )
            yield int(offsets[index]), error_s - remaining_error_s


def _find_median_index(probabilities: Floats) -> int:
    totals = probabilities.cumsum()
    return int(np.searchsorted(totals, totals[-1] / 2))


def _to_slice(constraint: StepConstraint, second_count: int) -> slice:
    start = min(int(constraint.start_s), second_count - 1)
    return slice(start, max(int(constraint.end_s), start + 1))
