"""The hidden semi-Markov model of the decoder.

Each position of the prior is a sequence of stages with geometric durations, so its total duration
is negative binomial. If timelines mark idle time, each stage also has an idle state, in which the
position does not advance. The idle state of the first stage is the pause before the step.
"""

from collections.abc import Sequence
from math import ceil

import numpy as np

from phaselib.decoding.prior import Prior
from phaselib.timeline import Floats

_STAGE_COUNT = 4
_MAX_ADVANCE_PROBABILITY = 0.9
_EARLY_EXIT_PROBABILITY = 1e-3
# The probability that another operation follows the last position.
_RESTART_PROBABILITY = 1e-4
# The probabilities that a pause separates two steps, and that one begins in a given second of a
# step.
_PAUSE_BETWEEN_PROBABILITY = 0.85
_PAUSE_WITHIN_PROBABILITY = 0.01
# Log-likelihoods are clipped this far below the maximum of their row, which prevents underflow.
_MAX_LOG_RATIO = 80
# Longer recordings are decoded in bins of several seconds, which bounds time and memory.
_MAX_BIN_COUNT = 7200


class Chain:
    """The HMM states of `prior`, for steps that last `time_scale` times their mean duration."""

    def __init__(self, prior: Prior, completeness: float, time_scale: float, bin_s: int = 1):
        position_count, labels = len(prior.steps), prior.labels
        active_count = position_count * _STAGE_COUNT
        states = np.arange(active_count * (1 + prior.marks_idle))
        is_idle, is_first_stage = states >= active_count, states % _STAGE_COUNT == 0
        self.positions = states % active_count // _STAGE_COUNT
        self.step_indices = np.array([labels.index(step) for step in prior.steps])[self.positions]
        """Per state, the index in `prior.labels` of its position's step."""
        self.label_indices = np.where(is_idle, len(labels) - 1, self.step_indices)
        self.has_started = ~(is_idle & is_first_stage)
        self.transitions = _build_transitions(prior, time_scale / bin_s)
        excerpt_initial = (1 - completeness) * prior.time_fractions[self.positions] / _STAGE_COUNT
        initial = (
            excerpt_initial
            + completeness * prior.first_probabilities[self.positions] * is_first_stage
        )
        self.initial: Floats = initial / initial.sum()
        end_weights = prior.last_probabilities / prior.time_fractions
        self.final: Floats = 1 - completeness + completeness * end_weights[self.positions]

    def compute_emissions(self, scores: Floats) -> Floats:
        """Return likelihoods per state, from log-likelihoods per label on the last axis."""
        relative_scores = np.maximum(scores - scores.max(axis=-1, keepdims=True), -_MAX_LOG_RATIO)
        return np.asarray(np.exp(relative_scores)[..., self.label_indices])


def compute_posteriors(
    prior: Prior, scores: Floats, starts: Sequence[tuple[int, int]], edges: Sequence[int]
) -> tuple[Floats, Floats]:
    """Run forward-backward on several sets of scores at once.

    Args:
        scores: Seconds x sets x `prior.labels`, as log-likelihoods.
        starts: Pairs of a second and the index of a step that is known to start in it.
        edges: Seconds at which a constraint begins or ends, which no bin may straddle.

    Returns:
        The posteriors of labels, as seconds x sets x labels, and those of the first set's
        positions outside idle time, as seconds x positions.
    """
    second_count = len(scores)
    bin_s = ceil(second_count / _MAX_BIN_COUNT)
    completeness = prior.estimate_completeness(second_count)
    chain = Chain(prior, completeness, prior.estimate_time_scale(second_count), bin_s)
    bin_starts = np.union1d(np.arange(0, second_count, bin_s), np.array(edges, np.intp))
    bin_starts = bin_starts[bin_starts < second_count]
    bins = bin_starts.searchsorted(np.arange(second_count), "right") - 1
    emissions = chain.compute_emissions(np.add.reduceat(scores, bin_starts))
    for second, step_index in starts:
        if 0 < second < second_count:
            in_step = (chain.step_indices == step_index) & chain.has_started
            emissions[bins[second - 1]][:, in_step] *= np.exp(-_MAX_LOG_RATIO)
    posteriors = run_forward_backward(chain.initial, chain.transitions, chain.final, emissions)
    by_label = posteriors @ np.eye(len(prior.labels))[chain.label_indices]
    is_active = chain.label_indices == chain.step_indices
    by_position = posteriors[:, 0, is_active] @ np.eye(len(prior.steps))[chain.positions[is_active]]
    return by_label[bins], by_position[bins]


class ForwardFilter:
    """The current posterior of each label, from past evidence only, in constant time and memory."""

    def __init__(self, prior: Prior, completeness: float) -> None:
        self._chain = Chain(prior, completeness, time_scale=1)
        self._posteriors = self._chain.initial

    def advance(self, seconds: int) -> None:
        transitions = np.linalg.matrix_power(self._chain.transitions, seconds)
        self._posteriors = self._posteriors @ transitions

    def update(self, scores: Floats) -> Floats:
        """Apply `scores`, the log-likelihoods per label, and return the posteriors per label."""
        posteriors = self._posteriors * self._chain.compute_emissions(scores)
        self._posteriors = posteriors / posteriors.sum()
        return np.asarray(np.bincount(self._chain.label_indices, self._posteriors), float)


def run_forward_backward(
    initial: Floats, transitions: Floats, final: Floats, emissions: Floats
) -> Floats:
    """Return bins x sets x states. Both directions share one loop, whose overhead dominates."""
    matrices = np.stack([transitions, transitions.T])
    messages = np.empty((len(emissions), 2, *emissions.shape[1:]))
    messages[0] = np.stack([initial, final])[:, None]
    both_emissions = np.stack([emissions, emissions[::-1]], axis=1)
    for index in range(len(emissions) - 1):
        weighted = messages[index] * both_emissions[index]
        weighted /= weighted.sum(axis=-1, keepdims=True)
        np.matmul(weighted, matrices, out=messages[index + 1])
    posteriors = messages[:, 0] * emissions * messages[::-1, 1]
    return np.asarray(posteriors / posteriors.sum(axis=-1, keepdims=True))


def _build_transitions(prior: Prior, bins_per_second: float) -> Floats:
    advance = np.minimum(_STAGE_COUNT / (prior.mean_s * bins_per_second), _MAX_ADVANCE_PROBABILITY)
    exits = np.zeros((_STAGE_COUNT, _STAGE_COUNT))
    exits[:, 0] = [*[_EARLY_EXIT_PROBABILITY] * (_STAGE_COUNT - 1), 1]
    next_positions = prior.transitions + _RESTART_PROBABILITY * np.outer(
        prior.last_probabilities, prior.first_probabilities
    )
    between_positions = np.kron(advance[:, None] * next_positions, exits)
    within_position = np.kron(np.diag(1 - advance), np.eye(_STAGE_COUNT))
    within_position += np.kron(np.diag(advance), np.eye(_STAGE_COUNT, k=1))
    transitions = within_position + between_positions
    if prior.marks_idle:
        pause_stages = np.eye(_STAGE_COUNT)[np.maximum(np.arange(_STAGE_COUNT), 1)]
        pauses = _PAUSE_WITHIN_PROBABILITY * np.kron(np.eye(len(advance)), pause_stages)
        resume = min(1 / (prior.idle_mean_s * bins_per_second), _MAX_ADVANCE_PROBABILITY)
        identity = np.eye(len(within_position))
        transitions = np.block(
            [
                [
                    within_position + (1 - _PAUSE_BETWEEN_PROBABILITY) * between_positions,
                    pauses + _PAUSE_BETWEEN_PROBABILITY * between_positions,
                ],
                [
                    resume * (identity + _EARLY_EXIT_PROBABILITY * between_positions),
                    (1 - resume) * identity,
                ],
            ]
        )
    return np.asarray(transitions / transitions.sum(axis=1, keepdims=True))
