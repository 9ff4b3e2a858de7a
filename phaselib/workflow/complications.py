"""Complication rates with confidence intervals, and the CUSUM of a series of cases."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log, sqrt
from statistics import NormalDist

from phaselib.errors import PhaselibError

ANY_COMPLICATION = "Any complication"
CUSUM_ERROR_RATE = 0.1
"""Both alpha and beta of the sequential test."""
_Z_95 = NormalDist().inv_cdf(0.975)


def count_complications(cases: Iterable[Collection[str]]) -> dict[str, int]:
    """Return the number of `cases` with each type, by frequency, and with `ANY_COMPLICATION`."""
    affected_cases = [names for names in cases if names]
    counts = Counter(name for names in affected_cases for name in dict.fromkeys(names))
    return dict(counts.most_common()) | {ANY_COMPLICATION: len(affected_cases)}


def compute_wilson_interval(event_count: int, case_count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a rate.

    >>> [round(bound, 3) for bound in compute_wilson_interval(2, 20)]
    [0.028, 0.301]
    """
    center = event_count + _Z_95**2 / 2
    margin = _Z_95 * sqrt(event_count * (case_count - event_count) / case_count + _Z_95**2 / 4)
    denominator = case_count + _Z_95**2
    return max((center - margin) / denominator, 0), min((center + margin) / denominator, 1)


@dataclass(frozen=True)
class Cusum:
    """A sequential probability ratio test of `acceptable_rate` against `unacceptable_rate`.

    >>> cusum = Cusum(0.05, 0.1)
    >>> round(cusum.decrement, 4), round(cusum.limit, 2)
    (0.0724, 2.94)
    >>> [round(value, 3) for value in cusum.compute_values([False, True, False])]
    [-0.072, 0.855, 0.783]
    """

    acceptable_rate: float
    unacceptable_rate: float

    def __post_init__(self) -> None:
        if not 0 < self.acceptable_rate < self.unacceptable_rate < 1:
            raise PhaselibError(
                f"The acceptable rate, {self.acceptable_rate:.1%}, must be above 0% and below the "
                f"unacceptable rate, {self.unacceptable_rate:.1%}, which must be below 100%."
            )

    @property
    def decrement(self) -> float:
        """The amount subtracted for each case. A case with an event also adds 1."""
        return log((1 - self.acceptable_rate) / (1 - self.unacceptable_rate)) / self._log_odds_ratio

    @property
    def limit(self) -> float:
        """The upper decision limit. The lower one is its negative."""
        return log((1 - CUSUM_ERROR_RATE) / CUSUM_ERROR_RATE) / self._log_odds_ratio

    def compute_values(self, events: Sequence[bool]) -> list[float]:
        return list(accumulate(has_event - self.decrement for has_event in events))

    @property
    def _log_odds_ratio(self) -> float:
        low, high = self.acceptable_rate, self.unacceptable_rate
        return log(high * (1 - low) / (low * (1 - high)))
