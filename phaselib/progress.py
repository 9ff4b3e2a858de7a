"""Progress callbacks and estimates of the remaining time."""

import time
from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of the stage, as shown to the user, and the completed fraction."""


def ignore_progress(stage: str, fraction: float) -> None:
    """Do nothing. This is the default `Progress` callback."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps fractions from 0 to 1 onto `start` to `end` of `progress`."""
    return lambda stage, fraction: progress(stage, start + fraction * (end - start))


def format_estimate(seconds: float) -> str:
    """Return `seconds` as an approximate duration, rounded more coarsely as it grows.

    >>> format_estimate(12), format_estimate(200), format_estimate(9000)
    ('about 15 s', 'about 3 min', 'about 2.5 hours')
    """
    if seconds > 5400:
        return f"about {round(seconds / 1800) / 2:g} hours"
    return (
        f"about {round(seconds / 60)} min"
        if seconds > 90
        else f"about {int(seconds // 5 + 1) * 5} s"
    )


class RemainingTimeEstimator:
    """Estimates the remaining seconds from the rate of progress since the stage began."""

    def __init__(self) -> None:
        self._stage = ""
        self._start_s = 0.0
        self._start_fraction = 0.0

    def __call__(self, stage: str, fraction: float) -> float | None:
        """Return the remaining seconds, or None until `stage` has progressed and run for 2 s."""
        now_s = time.monotonic()
        if stage != self._stage:
            self._stage, self._start_s, self._start_fraction = stage, now_s, fraction
        elapsed_s, completed_fraction = now_s - self._start_s, fraction - self._start_fraction
        return (
            elapsed_s / completed_fraction * (1 - fraction)
            if elapsed_s > 2 and completed_fraction > 0
            else None
        )
