"""The labeled frames that a standard head is trained on, and its loss."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from phaselib.timeline import IDLE, Floats
from phaselib.training.dataset import LabeledCase
from phaselib.training.instrument_priors import compute_instrument_presence
from phaselib.training.trainer import encode_labels

_LABEL_SMOOTHING = 0.05
# A case that marks no idle time hides some inside its steps. Its frames get this probability of
# being idle as their target, with this weight.
_HIDDEN_IDLE_TARGET, _HIDDEN_IDLE_WEIGHT = 0.1, 0.15


@dataclass(frozen=True, eq=False)
class Examples:
    """One row for each labeled frame."""

    steps: tuple[str, ...]
    """The head's outputs. Idle, if it is one, is last."""
    case_indices: NDArray[np.intp]
    frame_indices: NDArray[np.intp]
    step_indices: NDArray[np.intp]
    marks_idle: NDArray[np.bool_]
    instruments: Floats
    """1 or 0 for each instrument, and NaN in a case whose instruments were not labeled."""
    probabilities: Floats
    """Sampling probabilities, balanced so that no long step of one operation dominates."""

    @classmethod
    def collect(
        cls,
        cases: Sequence[LabeledCase],
        times_s: Sequence[Floats],
        steps: tuple[str, ...],
        instruments: tuple[str, ...],
        balance: float,
    ) -> Self:
        """Return the examples at `times_s`, a row for each of `cases`. See `Procedure.balance`."""
        pairs = list(zip(cases, times_s, strict=True))
        rows = [
            (case_index, frame_index, step_index)
            for case_index, (case, case_times_s) in enumerate(pairs)
            for frame_index, step_index in enumerate(
                encode_labels(case.timeline.get_steps_at(case_times_s), steps).tolist()
            )
            if step_index >= 0
        ]
        counts = Counter((case_index, step_index) for case_index, _, step_index in rows)
        weights = np.array([counts[case_index, step] ** -balance for case_index, _, step in rows])
        visible = [
            compute_instrument_presence(case, instruments, case_times_s)
            for case, case_times_s in pairs
        ]
        case_indices, frame_indices, step_indices = np.array(rows).T
        return cls(
            steps,
            case_indices,
            frame_indices,
            step_indices,
            np.array([case.timeline.marks_idle for case in cases])[case_indices],
            np.array([visible[case_index][frame_index] for case_index, frame_index, _ in rows]),
            weights / weights.sum(),
        )

    def draw(self, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
        return rng.choice(len(self.probabilities), count, p=self.probabilities)

    def compute_class_priors(self) -> Tensor:
        return torch.tensor(np.bincount(self.step_indices, self.probabilities)).float()

    def compute_loss(self, rows: NDArray[np.intp], logits: tuple[Tensor, Tensor]) -> Tensor:
        """Return the mean loss of one member's step and instrument `logits` for `rows`."""
        step_logits, instrument_logits = (part.float() for part in logits)
        device = step_logits.device
        targets = torch.as_tensor(self.instruments[rows], device=device).float()
        instrument_losses = F.binary_cross_entropy_with_logits(
            instrument_logits, targets.nan_to_num(), ~targets.isnan(), reduction="sum"
        )
        return (self._compute_step_loss(rows, step_logits) + instrument_losses) / len(rows)

    def _compute_step_loss(self, rows: NDArray[np.intp], logits: Tensor) -> Tensor:
        """Cross-entropy, factored into idle or not, and the step given that it is not idle."""
        targets = torch.as_tensor(self.step_indices[rows], device=logits.device)
        if IDLE not in self.steps:
            return F.cross_entropy(
                logits, targets, reduction="sum", label_smoothing=_LABEL_SMOOTHING
            )
        idle_index = len(self.steps) - 1
        step_loss = F.cross_entropy(
            logits[:, :idle_index],
            targets,
            ignore_index=idle_index,
            reduction="sum",
            label_smoothing=_LABEL_SMOOTHING,
        )
        is_idle = targets == idle_index
        is_known = is_idle | torch.as_tensor(self.marks_idle[rows], device=logits.device)
        return step_loss + F.binary_cross_entropy_with_logits(
            logits[:, idle_index] - logits[:, :idle_index].logsumexp(1),
            torch.where(is_known, is_idle.float(), _HIDDEN_IDLE_TARGET),
            torch.where(is_known, 1, _HIDDEN_IDLE_WEIGHT),
            reduction="sum",
        )
