"""The prior over the order and the durations of a procedure's steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from phaselib.decoding.viterbi import find_best_path
from phaselib.procedures import Procedure
from phaselib.serialization import (
    deserialize,
    stored_keys,
)
from phaselib.timeline import IDLE, Floats, Timeline

# Pseudo-counts. The procedure file counts as one timeline, plus this fraction of the real ones,
# because another hospital's order can differ from that of any number of timelines.
_DECLARED_FRACTION = 0.1
_TRANSITION_PSEUDOCOUNT = 1e-4
_END_PSEUDOCOUNT = 0.05
# Probabilities in the declared order: of skipping a step, and of a transition to or from a step
# that the order omits.
_SKIP_REQUIRED_PROBABILITY = 1e-3
_SKIP_OPTIONAL_PROBABILITY = 0.5
_UNORDERED_STEP_PROBABILITY = 0.01
# Bounds on the probability that a recording holds a complete operation.
_MIN_COMPLETENESS = 0.02
_MAX_COMPLETENESS = 0.9
_DEFAULT_IDLE_S = 5.0


@stored_keys(
    "procedure steps mean_s lengths_s idle_mean_s",
    transitions="moves",
    time_fractions="time_shares",
    first_probabilities="first",
    last_probabilities="last",
)
@dataclass(frozen=True, eq=False)
class Prior:
    """A Markov chain over positions in an operation. A step can have several positions."""

    procedure: str
    steps: tuple[str, ...]
    """The step at each position."""
    transitions: Floats
    """Positions x positions: the probability of each next position."""
    mean_s: Floats
    """The mean time in each position, without idle time."""
    time_fractions: Floats
    """The fraction of the non-idle time that is spent in each position."""
    first_probabilities: Floats
    """The probability that a complete operation starts in each position."""
    last_probabilities: Floats
    """The probability that a complete operation ends in each position."""
    lengths_s: Floats
    """Quantiles of the duration of complete operations."""
    idle_mean_s: float = 0
    """The mean duration of a pause, or 0 if timelines mark no idle time."""

    def __post_init__(self) -> None:
        position_count = len(self.steps)
        vectors = (
            self.mean_s,
            self.time_fractions,
            self.first_probabilities,
            self.last_probabilities,
        )
        if self.transitions.shape != (position_count, position_count) or any(
            v.shape != (position_count,) for v in vectors
        ):
            raise ValueError(
                f"the prior's tables do not fit its {position_count} positions: transitions has "
                f"shape {self.transitions.shape}, and mean_s, time_fractions, first and last "
                f"have shapes {[vector.shape for vector in vectors]}"
            )
        tables = (self.transitions, self.lengths_s, *vectors)
        if not all(table.ndim and table.size and np.isfinite(table).all() for table in tables):
            raise ValueError(
                "the prior's transitions, lengths_s, mean_s, time_fractions, first and last must "
                "be non-empty arrays of finite numbers"
            )
        if not all(isinstance(name, str) for name in (self.procedure, *self.steps)):
            raise ValueError(
                "the prior's procedure and steps must be strings, "
                f"got {self.procedure!r} and {self.steps!r}"
            )

    @classmethod
    def fit(cls, procedure: Procedure, timelines: Sequence[Timeline]) -> Self:
        """Align each timeline to the declared order, and count its transitions and durations."""
        steps, declared_transitions, first, last = _build_declared_chain(procedure)
        declared_weight = 1 + _DECLARED_FRACTION * len(timelines)
        transitions = declared_weight * declared_transitions + _TRANSITION_PSEUDOCOUNT
        first_counts, last_counts = (
            declared_weight * end + _END_PSEUDOCOUNT for end in (first, last)
        )
        durations_s: list[list[float]] = [[] for _ in steps]
        lengths_s = []
        active_fractions = _compute_active_fractions(timelines, procedure)
        for timeline in timelines:
            if not (occurrences := timeline.list_occurrences()):
                continue
            lengths_s.append(occurrences[-1].end_s - occurrences[0].start_s)
            matches = np.equal.outer([occurrence.step for occurrence in occurrences], steps)
            scores = np.where(matches, 0, -np.inf)
            scores[0] += np.log(first + _TRANSITION_PSEUDOCOUNT)
            positions = find_best_path(
                scores, declared_transitions + _TRANSITION_PSEUDOCOUNT
            ).tolist()
            for position, occurrence in zip(positions, occurrences, strict=True):
                fraction = 1 if timeline.marks_idle else active_fractions[occurrence.step]
                durations_s[position].append(fraction * occurrence.active_s)
            for source, target in pairwise(positions):
                transitions[source, target] += 1
            first_counts[positions[0]] += 1
            last_counts[positions[-1]] += 1
        np.fill_diagonal(transitions, 0)
        total_s = np.array([sum(row) for row in durations_s]) + _compute_default_durations_s(
            steps, durations_s
        )
        return cls(
            procedure=procedure.id,
            steps=steps,
            transitions=transitions / transitions.sum(axis=1, keepdims=True),
            mean_s=total_s / [len(row) + 1 for row in durations_s],
            time_fractions=total_s / total_s.sum(),
            first_probabilities=first_counts / first_counts.sum(),
            last_probabilities=last_counts / last_counts.sum(),
            lengths_s=np.quantile(lengths_s, np.linspace(0.05, 0.95, 10)),
            idle_mean_s=_compute_idle_mean_s(timelines) if procedure.marks_idle else 0,
        )

    @property
    def marks_idle(self) -> bool:
        return self.idle_mean_s > 0

    @property
    def labels(self) -> tuple[str, ...]:
        """The distinct steps, followed by idle if timelines mark it."""
        return (*dict.fromkeys(self.steps), *[IDLE] * self.marks_idle)

    def blend(self, other: Self, fraction: float) -> Self:
        """Return a mixture with weight `fraction` on `other`, which has the same positions."""
        names = ("transitions", "mean_s", "time_fractions", "lengths_s")
        tables = {
            name: (1 - fraction) * getattr(self, name) + fraction * getattr(other, name)
            for name in (*names, "first_probabilities", "last_probabilities")
        }
        return replace(self, **tables)

    def estimate_completeness(self, duration_s: float) -> float:
        """Return the probability that a recording is a complete operation, not an excerpt."""
        fraction = (self.lengths_s < 2 * duration_s).mean()
        return float(np.clip(fraction, _MIN_COMPLETENESS, _MAX_COMPLETENESS))

    @property
    def median_length_s(self) -> float:
        return float(np.median(self.lengths_s))

    def estimate_time_scale(self, duration_s: float) -> float:
        """Return the ratio of `duration_s` to the median operation's duration, at least 1."""
        return max(duration_s / self.median_length_s, 1)

    @classmethod
    def from_dict(cls, stored: object) -> Self:
        prior = deserialize(cls, stored)
        return prior._migrate_idle_states() if IDLE in prior.steps else prior

    def _migrate_idle_states(self) -> Self:
        """Convert a prior of model format 1 or 2, which stores idle states as positions.

        Its positions are the steps, then an idle state after each step, then a leading idle state.
        """
        position_count = self.steps.index(IDLE)
        idle_rows = self.transitions[position_count:, :position_count]
        transitions = (
            self.transitions[:position_count, :position_count]
            + self.transitions[:position_count, position_count:] @ idle_rows
        )
        np.fill_diagonal(transitions, 0)
        first = (
            self.first_probabilities[:position_count]
            + self.first_probabilities[position_count:] @ idle_rows
        )
        last = self.last_probabilities[:position_count] + self.last_probabilities[position_count:-1]
        return replace(
            self,
            steps=self.steps[:position_count],
            transitions=transitions / transitions.sum(axis=1, keepdims=True),
            mean_s=self.mean_s[:position_count],
            time_fractions=self.time_fractions[:position_count]
            / self.time_fractions[:position_count].sum(),
            first_probabilities=first / first.sum(),
            last_probabilities=last / last.sum(),
            idle_mean_s=float(np.median(self.mean_s[position_count:])),
        )


def _build_declared_chain(procedure: Procedure) -> tuple[tuple[str, ...], Floats, Floats, Floats]:
    """Return the positions' steps, and their transition, first and last probabilities."""
    order = procedure.order or tuple(step.id for step in procedure.steps if not step.optional)
    steps = (*order, *(step.id for step in procedure.steps if step.id not in order))
    is_optional = [order.count(step) > 1 or procedure.get_step(step).optional for step in order]
    skip_probabilities = np.where(
        is_optional, _SKIP_OPTIONAL_PROBABILITY, _SKIP_REQUIRED_PROBABILITY
    )
    # Row i is from the end of position i - 1, and the last column is the end of the operation.
    forward = np.zeros((len(order) + 1, len(order) + 1))
    for index in range(len(order) + 1):
        forward[index, index:] = np.cumprod([1, *skip_probabilities[index:]]) * [
            *(1 - skip_probabilities[index:]),
            1,
        ]
    transitions = np.full((len(steps), len(steps)), _UNORDERED_STEP_PROBABILITY)
    transitions[: len(order), : len(order)] = forward[1:, :-1]
    padding = (0, len(steps) - len(order))
    first, last = np.pad(forward[0, :-1], padding), np.pad(forward[1:, -1], padding)
    return steps, transitions * np.not_equal.outer(steps, steps), first, last


def _compute_default_durations_s(
    steps: Sequence[str], durations_s: Sequence[Sequence[float]]
) -> Floats:
    """Return one typical duration per position, which regularizes those with few visits."""
    by_step: dict[str, list[float]] = {}
    for step, row in zip(steps, durations_s, strict=True):
        by_step.setdefault(step, []).extend(row)
    means_s = {step: np.mean(row) for step, row in by_step.items() if row}
    return np.array([means_s.get(step, np.median([*means_s.values()])) for step in steps])


def _compute_active_fractions(
    timelines: Sequence[Timeline], procedure: Procedure
) -> dict[str, float]:
    """Return, per step, the fraction of the time until the next step's start that is not idle."""
    active_s = dict.fromkeys(procedure.step_ids, 0.9 if procedure.marks_idle else 1)
    total_s = dict.fromkeys(procedure.step_ids, 1.0)
    for timeline in timelines:
        if timeline.marks_idle and procedure.marks_idle:
            for sums_s, source in ((active_s, timeline), (total_s, timeline.remove_idle())):
                for segment in source.segments:
                    sums_s[segment.step] += segment.duration_s
    return {step: active_s[step] / total_s[step] for step in total_s}


def _compute_idle_mean_s(timelines: Sequence[Timeline]) -> float:
    segments = (segment for timeline in timelines for segment in timeline.segments[1:-1])
    pauses_s = [segment.duration_s for segment in segments if segment.step == IDLE]
    return float(np.mean([*pauses_s, _DEFAULT_IDLE_S]))
