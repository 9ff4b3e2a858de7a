"""Online decoding: the current step and the timeline so far, from past frames only."""

import numpy as np

from phaselib.decoding.hmm import ForwardFilter
from phaselib.decoding.prior import Prior
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE, Floats, Segment, Timeline

_COMPLETE_OPERATION_PROBABILITY = 0.9
# The label changes only once another step is this many times as likely, which prevents flicker.
_MIN_SWITCH_RATIO = 3


class LiveDecoder:
    """An online decoder whose cost per frame does not grow with the recording's duration."""

    def __init__(self, prior: Prior, steps: tuple[str, ...], procedure: Procedure) -> None:
        """`steps` names the elements of each `log_likelihood` that is passed to `add`."""
        self._prior, self._procedure = prior, procedure
        self._filter = ForwardFilter(prior, _COMPLETE_OPERATION_PROBABILITY)
        self._label_columns = np.equal.outer(steps, prior.labels)
        self._starts: list[tuple[float, str]] = []
        self._time_s = 0.0
        self.confidence = 0.0

    def add_frame(self, time_s: float, log_likelihood: Floats | None) -> None:
        """Add the frame at `time_s`. `log_likelihood` is None if the field is out of view."""
        elapsed_s, seconds = time_s - self._time_s, int(time_s) - int(self._time_s)
        if elapsed_s < 0:
            return
        self._time_s = time_s
        if self._starts:  # the operation begins with the first frame that shows the field
            self._filter.advance(seconds)
        if log_likelihood is None:
            return
        sample_weight = (
            min(elapsed_s, max(self._procedure.scan_interval_s, 1)) / self._procedure.correlation_s
        )
        scores = (sample_weight if self._starts else 1) * log_likelihood @ self._label_columns
        scores[~self._label_columns.any(axis=0)] = -np.inf
        probabilities = dict(zip(self._prior.labels, self._filter.update(scores), strict=True))
        best_step = max(probabilities, key=probabilities.__getitem__)
        if (
            not self._starts
            or probabilities[best_step] > _MIN_SWITCH_RATIO * probabilities[self._starts[-1][1]]
        ):
            self._switch_step(best_step)
        self.confidence = float(probabilities[self._starts[-1][1]])

    @property
    def timeline(self) -> Timeline | None:
        """The timeline, which ends with the current step. None until a frame shows the field."""
        if not self._starts:
            return None
        ends_s = [start_s for start_s, _ in self._starts[1:]] + [self._time_s + 1e-3]
        segments = (
            Segment(start_s, end_s, step)
            for (start_s, step), end_s in zip(self._starts, ends_s, strict=True)
            if start_s < end_s
        )
        return Timeline.from_spans(self._prior.procedure, segments, self._prior.marks_idle)

    def _switch_step(self, step: str) -> None:
        """Start `step` now. A return to it within two correlation times undoes the last switch."""
        previous_step = self._starts[-2][1] if len(self._starts) > 1 else None
        if (
            step == previous_step != IDLE
            and self._time_s - self._starts[-1][0] < 2 * self._procedure.correlation_s
        ):
            self._starts.pop()
        else:
            self._starts.append((self._time_s, step))
