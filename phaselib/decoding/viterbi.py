"""The Viterbi algorithm, with a cost on changes of state only."""

import numpy as np
from numpy.typing import NDArray

from phaselib.timeline import Floats


def find_best_path(scores: Floats, transition_weights: Floats) -> NDArray[np.intp]:
    """Return the state per row that maximizes the scores plus log(weight) for each change.

    Args:
        scores: Rows x states.
        transition_weights: States x states, all positive off the diagonal, which is ignored.
    """
    state_count = scores.shape[1]
    states = np.arange(state_count)
    log_weights = np.log(np.where(np.eye(state_count), 1, transition_weights)).T
    sources = np.zeros(scores.shape, np.intp)
    totals = scores[0]
    for row in range(1, len(scores)):
        candidates = totals + log_weights
        sources[row] = candidates.argmax(axis=1)
        totals = candidates[states, sources[row]] + scores[row]
    path = np.full(len(scores), totals.argmax())
    for row in range(len(scores) - 1, 0, -1):
        path[row - 1] = sources[row, path[row]]
    return path


def find_best_path_by_runs(scores: Floats, transition_weights: Floats) -> NDArray[np.intp]:
    """Like `find_best_path`, but change state only where the two best states of a row change.

    Its cost grows with the number of such changes, not with the number of rows.
    """
    top_states = np.argsort(-scores, axis=1, kind="stable")[:, :2]
    starts = np.flatnonzero(np.diff(top_states, axis=0, prepend=-1).any(axis=1))
    path = find_best_path(np.add.reduceat(scores, starts), transition_weights)
    return path.repeat(np.diff(starts, append=len(scores)))
