"""The statistics of a set of cases, which is all that a comparison needs of either side."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, log, pi, sqrt
from typing import Any, Self

import numpy as np

from phaselib.procedures import Procedure
from phaselib.timeline import Floats
from phaselib.workflow.profile import END, Profile

PACE = "the pace"
MIN_REFERENCE_SIZE = 5
"""With fewer cases there is a median, but no percentile and no advice."""

_QUANTILES = (np.arange(20) + 0.5) / 20
# The prior standard deviation of a step's log duration, with the weight of `ENOUGH` cases.
_PRIOR_LOG_STD = 0.4
_MIN_LOGGED_S = 1


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distribution of a value over `n` cases."""

    n: int
    values: Floats
    """Sorted: one for each case, or evenly spaced quantiles."""

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Self:
        return cls(len(values), np.sort(values))

    @cached_property
    def median(self) -> float:
        return (
            float(self.values[(len(self.values) - 1) // 2] + self.values[len(self.values) // 2]) / 2
        )

    def get_range(self, low: float, high: float) -> tuple[float, float]:
        first, last = np.quantile(self.values, [low, high]).tolist()
        return first, last

    def compute_percentile_rank(self, value: float) -> float | None:
        """Return the fraction of cases below `value`, or None for too few. A tie counts half.

        >>> samples = [1, 2, 3, 4, 5], [1, 2]
        >>> tuple(Distribution.from_values(values).compute_percentile_rank(4) for values in samples)
        (0.7, None)
        """
        below = (self.values < value).mean() + (self.values <= value).mean()
        return round(float(below) / 2, 6) if self.n >= MIN_REFERENCE_SIZE else None

    def is_exceeded_by(self, other: Distribution, significance: float) -> bool:
        """Return whether the median of `other` exceeds a one-sided log-normal prediction limit."""
        from scipy.special import stdtr  # slow to import

        mean_log = float(np.log(self.values.clip(_MIN_LOGGED_S)).mean())
        median_variance = 1 if other.n == 1 else pi / 2 / other.n
        variance = self._estimate_log_variance(_MIN_LOGGED_S) * (median_variance + 1 / self.n)
        score = (log(max(other.median, _MIN_LOGGED_S)) - mean_log) / sqrt(variance)
        return bool(stdtr(self.n + MIN_REFERENCE_SIZE - 1, -score) < significance)

    @cached_property
    def weight(self) -> float:
        """The weight in the pace, which is higher for long steps and lower for variable ones."""
        return sqrt(self.median / self._estimate_log_variance(0))

    def _estimate_log_variance(self, min_value: float) -> float:
        squares = self.n * float(np.log(self.values.clip(min_value)).var())
        return (squares + MIN_REFERENCE_SIZE * _PRIOR_LOG_STD**2) / (self.n + MIN_REFERENCE_SIZE)


Times = Mapping[str, Distribution]
"""Keyed by step id, `IDLE_TIME`, `OPERATING_TIME` and `PACE`."""


@dataclass(frozen=True, eq=False)
class Cohort:
    procedure: Procedure
    n: int
    as_marked: Times | None
    """Durations without idle time. None unless all cases mark idle time."""
    with_pauses: Times
    """Durations in which each step lasts until the next starts."""
    transition_counts: Mapping[str, Mapping[str, int]]
    """The count of each transition, from a step to a step or to `END`."""
    performed_counts: Mapping[str, int]
    assessed_counts: Mapping[str, int]
    deviation_counts: Mapping[str, int]
    """The number of cases with each deviation, by `Deviation.key`."""
    credit: str = ""
    """The source's citation, for a cohort from another hospital."""

    @classmethod
    def from_profiles(cls, procedure: Procedure, profiles: Sequence[Profile]) -> Self:
        marks_idle = profiles and all(profile.timeline.marks_idle for profile in profiles)
        moves: dict[str, dict[str, int]] = defaultdict(dict)
        for (before, after), count in Counter(
            transition[:2] for profile in profiles for transition in profile.transitions
        ).items():
            moves[before][after] = count
        return cls(
            procedure,
            len(
                {
                    id(profile.timeline) if profile.performed_steps else index
                    for index, profile in enumerate(profiles)
                }
            ),
            _compute_distributions(procedure, profiles, False) if marks_idle else None,
            _compute_distributions(procedure, profiles, True),
            dict(moves),
            Counter(step for profile in profiles for step in profile.present_steps),
            Counter(step for profile in profiles for step in profile.assessed),
            Counter(deviation.key for profile in profiles for deviation in profile.deviations),
        )

    def get_durations(self, with_pauses: bool) -> Times:
        return self.with_pauses if with_pauses or self.as_marked is None else self.as_marked

    def get_performed_fraction(self, step: str) -> float | None:
        return (
            self.performed_counts.get(step, 0) / count
            if (count := self.assessed_counts.get(step))
            else None
        )

    @property
    def states(self) -> list[str]:
        return [*(step.id for step in self.procedure.steps), END]

    @cached_property
    def transitions(self) -> Floats:
        """Steps x states transition probabilities. A step that was never left has zeros."""
        rows = (self.transition_counts.get(step, {}) for step in self.states[:-1])
        counts = np.array([[row.get(state, 0) for state in self.states] for row in rows], float)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1))

    def get_transition_probability(self, before: str, after: str) -> float:
        row = self.transition_counts.get(before, {})
        return row.get(after, 0) / max(sum(row.values()), 1)

    def to_dict(self) -> dict[str, Any]:
        """Return only counts and quantiles, from which no single case can be recovered."""

        def summarize(times: Times) -> dict[str, Any]:
            return {
                key: {
                    "n": distribution.n,
                    "values": np.quantile(distribution.values, _QUANTILES).round(2).tolist(),
                }
                for key, distribution in sorted(times.items())
            }

        counts = ("transition_counts", "performed_counts", "assessed_counts", "deviation_counts")
        return {
            "n": self.n,
            "as_marked": self.as_marked and summarize(self.as_marked),
            "with_pauses": summarize(self.with_pauses),
        } | {name: dict(sorted(getattr(self, name).items())) for name in counts}

    @classmethod
    def from_dict(cls, procedure: Procedure, stored: Mapping[str, Any]) -> Self:
        times = {
            name: stored[name]
            and {
                key: Distribution(summary["n"], np.array(summary["values"]))
                for key, summary in stored[name].items()
            }
            for name in ("as_marked", "with_pauses")
        }
        return cls(procedure, **{**stored, **times})


def compute_pace(
    procedure: Procedure, durations_s: Mapping[str, float], times: Times
) -> float | None:
    """Return a weighted geometric mean of each step's duration over its median in `times`.

    Optional steps depend on the patient more than on the surgeon, and are excluded.
    """
    total = total_weight = 0.0
    for step in procedure.steps:
        if not step.optional and step.id in durations_s and (distribution := times.get(step.id)):
            total += distribution.weight * log(durations_s[step.id] / distribution.median)
            total_weight += distribution.weight
    return exp(total / total_weight) if total_weight else None


def compute_distributions(cases: Sequence[Mapping[str, float]]) -> dict[str, Distribution]:
    values = defaultdict(list)
    for durations_s in cases:
        for key, value in durations_s.items():
            values[key].append(value)
    return {key: Distribution.from_values(samples) for key, samples in values.items()}


def _compute_distributions(
    procedure: Procedure, profiles: Sequence[Profile], with_pauses: bool
) -> Times:
    cases = [profile.get_durations_s(with_pauses) for profile in profiles]
    times = compute_distributions(cases)
    paces = [pace for durations_s in cases if (pace := compute_pace(procedure, durations_s, times))]
    return times | ({PACE: Distribution.from_values(paces)} if paces else {})
