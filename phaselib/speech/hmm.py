"""The HMM of the speech-alone track, by hmmlearn, which is optional since it needs a compiler."""

from importlib.util import find_spec

from phaselib.errors import PhaselibError
from phaselib.timeline import Floats

MISSING_HMMLEARN_MESSAGE = (
    "The timeline of speech alone needs hmmlearn. Install a C++ compiler, and then phaselib's "
    'extra "hmm".'
)


def has_hmmlearn() -> bool:
    return find_spec("hmmlearn") is not None


def check_hmmlearn() -> None:
    if not has_hmmlearn():
        raise PhaselibError(MISSING_HMMLEARN_MESSAGE)


def compute_state_posteriors(initial: Floats, transitions: Floats, scores: Floats) -> Floats:
    """Return rows x states posteriors, for rows x states log-likelihoods `scores`."""
    check_hmmlearn()
    from hmmlearn.base import BaseHMM

    class PrecomputedHMM(BaseHMM):  # type: ignore[misc]
        """An HMM whose observations are already log-likelihoods."""

        def _compute_log_likelihood(self, observations: Floats) -> Floats:
            return observations

    model = PrecomputedHMM(n_components=len(initial), implementation="scaling")
    model.startprob_, model.transmat_ = initial, transitions
    posteriors: Floats = model.predict_proba(scores)
    return posteriors
