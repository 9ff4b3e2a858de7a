"""Removing the bias that a new camera adds to each step's scores throughout a recording."""

from collections.abc import Sequence

import numpy as np

from phaselib.timeline import Floats

# In an excerpt the mean is the evidence itself, and not a bias. So standardization is phased in
# over these lengths, in usual operations, and over these variations, which one long step lacks.
_LENGTH_RATIOS = (0.15, 0.45)
_VARIATIONS = (0.3, 0.6)
_PART_COUNT = 8
# In nats. It keeps a step whose scores hardly vary from having its noise amplified.
_MIN_DEVIATION = 0.3


def standardize_scores(
    scores: Floats, durations_s: Floats, is_required: Sequence[bool], length_ratio: float
) -> Floats:
    """Return frames x steps `scores` in which the required steps have about equal mean and spread.

    Args:
        durations_s: The time that each frame stands for.
        is_required: Whether each step occurs in nearly every operation. The others may be absent,
            so that their mean is no estimate of a bias.
        length_ratio: The recording's duration, as a multiple of a usual operation's.
    """
    if not any(is_required):
        return scores
    required_scores = scores[:, is_required]
    means = np.average(required_scores, axis=0, weights=durations_s)
    variances = np.average((required_scores - means) ** 2, axis=0, weights=durations_s)
    deviations = np.sqrt(variances + _MIN_DEVIATION**2)
    standardized = means.mean() + (required_scores - means) * deviations.mean() / deviations
    strength = np.interp(length_ratio, _LENGTH_RATIOS, (0, 1))
    strength *= np.interp(_compute_variation(required_scores, durations_s), _VARIATIONS, (0, 1))
    result = scores.copy()
    result[:, is_required] += strength * (standardized - required_scores)
    return result


def _compute_variation(scores: Floats, durations_s: Floats) -> float:
    """Return the standard deviation of the mean score between equal parts of the recording."""
    ends_s = np.append(0, durations_s.cumsum())
    totals = np.vstack([np.zeros(scores.shape[1]), (scores * durations_s[:, None]).cumsum(axis=0)])
    edges_s, part_s = np.linspace(0, ends_s[-1], _PART_COUNT + 1, retstep=True)
    means = np.diff([np.interp(edges_s, ends_s, column) for column in totals.T]) / part_s
    return float(np.sqrt(means.var(axis=1).mean()))
