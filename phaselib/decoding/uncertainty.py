"""Finding the spans in which a timeline depends on the prior rather than on the evidence."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from phaselib.decoding.viterbi import find_best_path_by_runs
from phaselib.timeline import Floats, UncertainSpan, find_runs

# Evidence is sustained if its log-likelihood gain exceeds the penalty for two step changes.
_CHANGE_PENALTY_NATS = 2.0
_MIN_CONFIDENT_PROBABILITY = 0.7
_MIN_LOW_CONFIDENCE_S = 10

_Candidate = tuple[int, int, Literal["overruled", "unseen", "unsure"], int]


def find_uncertain_spans(
    steps: tuple[str, ...],
    edges_s: Floats,
    path: NDArray[np.intp],
    scores: Floats,
    probabilities: Floats,
) -> tuple[UncertainSpan, ...]:
    """Return the uncertain spans in order of time.

    Where reasons overlap, "unseen" takes precedence over "overruled", and both over "unsure".
    """
    is_covered = np.zeros(len(path), bool)
    uncertain_spans = []
    candidates = (
        *_find_unsupported(path, scores),
        *_find_overruled(path, scores),
        *_find_low_confidence(path, probabilities),
    )
    for start, stop, reason, alternative_index in candidates:
        for run_start, run_stop in find_runs(is_covered[start:stop]):
            if not is_covered[start + run_start]:
                span_s = edges_s[[start + run_start, start + run_stop]].tolist()
                uncertain_spans.append(
                    UncertainSpan(span_s[0], span_s[1], reason, steps[alternative_index])
                )
        is_covered[start:stop] = True
    return tuple(sorted(uncertain_spans, key=lambda span: span.start_s))


def _find_unsupported(path: NDArray[np.intp], scores: Floats) -> Iterator[_Candidate]:
    """Yield the segments whose evidence fits a neighboring step at least as well as their own."""
    for start, stop in find_runs(path):
        totals = scores[start:stop].sum(axis=0)
        neighbors = [int(path[index]) for index in (start - 1, stop) if 0 <= index < len(path)]
        alternative_index = max(neighbors, key=totals.__getitem__, default=None)
        if alternative_index is not None and totals[alternative_index] >= totals[path[start]]:
            yield start, stop, "unseen", alternative_index


def _find_overruled(path: NDArray[np.intp], scores: Floats) -> Iterator[_Candidate]:
    """Yield the spans that a decoder without a prior on the order assigns to another step."""
    step_count = scores.shape[1]
    unordered_path = find_best_path_by_runs(
        scores, np.full((step_count, step_count), np.exp(-_CHANGE_PENALTY_NATS))
    )
    for start, stop in find_runs(unordered_path * step_count + path):
        totals = scores[start:stop].sum(axis=0)
        if totals[unordered_path[start]] - totals[path[start]] > 2 * _CHANGE_PENALTY_NATS:
            yield start, stop, "overruled", int(unordered_path[start])


def _find_low_confidence(path: NDArray[np.intp], probabilities: Floats) -> Iterator[_Candidate]:
    is_low = probabilities[np.arange(len(path)), path] < _MIN_CONFIDENT_PROBABILITY
    for start, stop in find_runs(np.where(is_low, path, -1)):
        if is_low[start] and stop - start >= _MIN_LOW_CONFIDENCE_S:
            totals = probabilities[start:stop].sum(axis=0)
            totals[path[start]] = -1
            yield start, stop, "unsure", int(totals.argmax())
