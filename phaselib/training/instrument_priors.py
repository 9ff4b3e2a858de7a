"""The likelihood of instruments given the step, from every case with instrument labels.

Such a case needs no frames. The cue at each time is the most informative visible instrument.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import rel_entr

from phaselib.timeline import Floats
from phaselib.training.dataset import LabeledCase

# The minimum KL divergence, in nats, by which a cue shifts the distribution of steps.
_MIN_DIVERGENCE = 0.1


def compute_instrument_presence(
    case: LabeledCase, instruments: Sequence[str], times_s: Floats
) -> Floats:
    """Return times x instruments: 1 or 0, or NaN if `case` has no instrument labels."""
    presence = np.full((len(times_s), len(instruments)), 0.0 if case.instruments else np.nan)
    for column, name in enumerate(instruments):
        for span in case.instruments.get(name, ()):
            presence[(span.start_s <= times_s) & (times_s < span.end_s), column] = 1
    return presence


def compute_cue_statistics(
    cases: Sequence[LabeledCase],
    steps: Sequence[str],
    instruments: Sequence[str],
    frame_presence: Floats,
    weights: Floats,
) -> dict[str, torch.Tensor]:
    """Return the head's cue tables. `frame_presence` and `weights` describe its frames."""
    presence, one_hot_steps = np.zeros((0, len(instruments))), np.zeros((0, len(steps)))
    for case in cases:
        if case.instruments:
            seconds = np.arange(case.timeline.duration_s, dtype=float)
            presence = np.vstack(
                [presence, compute_instrument_presence(case, instruments, seconds)]
            )
            one_hot_steps = np.vstack(
                [one_hot_steps, case.timeline.get_steps_at(seconds)[:, None] == np.array(steps)]
            )
    divergences = rel_entr(
        _normalize_counts(presence.T @ one_hot_steps + 1),
        _normalize_counts(one_hot_steps.sum(axis=0) + 1),
    ).sum(axis=1)
    cue_indices = np.array(
        [index for index in np.argsort(divergences) if divergences[index] > _MIN_DIVERGENCE], int
    )
    cues = np.eye(len(cue_indices) + 1)
    is_labeled = ~np.isnan(frame_presence).any(axis=1)
    cue_weights = weights[is_labeled] @ cues[_compute_cue(frame_presence[is_labeled], cue_indices)]
    return {
        "cue_instruments": torch.from_numpy(cue_indices),
        "cue_shares": torch.from_numpy(_normalize_counts(cue_weights + 1e-3)).float(),
        "cue_given_step": torch.from_numpy(
            _normalize_counts(one_hot_steps.T @ cues[_compute_cue(presence, cue_indices)] + 1)
        ).float(),
    }


def _compute_cue(presence: Floats, cue_indices: NDArray[np.intp]) -> NDArray[np.intp]:
    ranks = presence[:, cue_indices].astype(int) * np.arange(1, len(cue_indices) + 1)
    return np.asarray(ranks.max(axis=1, initial=0))


def _normalize_counts(counts: Floats) -> Floats:
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))
