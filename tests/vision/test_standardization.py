import numpy as np
import pytest

from phaselib.vision.standardization import standardize_scores

TRUE_STEPS = np.repeat([0, 1, 2], 50)
IS_REQUIRED = [True, True, True, False]


def make_biased_scores():
    """The true step gains 2 nats, and the camera gives step 0 another 3 throughout."""
    return 2 * np.eye(4)[TRUE_STEPS] + [3, 0, 0, -2]


def test_standardize_scores_removes_bias_in_complete_operation():
    scores = standardize_scores(make_biased_scores(), np.ones(150), IS_REQUIRED, length_ratio=1)
    assert scores.argmax(axis=1).tolist() == TRUE_STEPS.tolist()


def test_standardize_scores_keeps_short_excerpt_unchanged():
    scores = make_biased_scores()[:50]
    assert standardize_scores(scores, np.ones(50), IS_REQUIRED, 0.1) == pytest.approx(scores)


def test_standardize_scores_is_independent_of_sampling_density():
    scores, repeats = make_biased_scores(), np.where(TRUE_STEPS == 1, 4, 1)
    expected = standardize_scores(scores, np.ones(150), IS_REQUIRED, 1).repeat(repeats, axis=0)
    dense = scores.repeat(repeats, axis=0), (1 / repeats).repeat(repeats)
    assert standardize_scores(*dense, IS_REQUIRED, 1) == pytest.approx(expected)
