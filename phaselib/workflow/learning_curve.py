"""Learning curves: a power law through a trainee's times, with its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from phaselib.timeline import Floats
from phaselib.workflow.cohort import MIN_REFERENCE_SIZE

_POINT_COUNT = 24


@dataclass(frozen=True, eq=False)
class Curve:
    numbers: Floats
    """Case numbers, from the first to the last."""
    fitted: Floats
    low: Floats
    """With `high`, the 95% confidence band of the curve, not of single cases."""
    high: Floats
    trend: Literal["faster", "slower", "no clear change"]

    @classmethod
    def fit(cls, numbers: Sequence[int], values: Sequence[float]) -> Self | None:
        """Return the least-squares fit on a log-log scale, or None for too few cases."""
        from scipy.special import stdtrit  # slow to import

        if len(numbers) < MIN_REFERENCE_SIZE:
            return None
        x, y = np.log(numbers), np.log(values)
        coefficients, covariance = np.polyfit(x, y, 1, cov=True)
        design_matrix = np.column_stack(
            [np.linspace(x.min(), x.max(), _POINT_COUNT), np.ones(_POINT_COUNT)]
        )
        t = stdtrit(len(x) - 2, 0.975)
        fitted, margin = (
            design_matrix @ coefficients,
            t * np.sqrt(((design_matrix @ covariance) * design_matrix).sum(axis=1)),
        )
        is_significant = abs(coefficients[0]) > t * np.sqrt(covariance[0, 0]) + 1e-9
        return cls(
            np.exp(design_matrix[:, 0]),
            np.exp(fitted),
            np.exp(fitted - margin),
            np.exp(fitted + margin),
            "no clear change"
            if not is_significant
            else "faster"
            if coefficients[0] < 0
            else "slower",
        )

    @property
    def change(self) -> float:
        """The relative change from the first case to the last: -0.3 is 30% less time."""
        return float(self.fitted[-1] / self.fitted[0] - 1)
