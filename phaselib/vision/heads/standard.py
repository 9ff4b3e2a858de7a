"""The standard recipe's head, which scores each frame by its scene and its instruments."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaselib.vision.heads.base import Head

MEMBERS = 3

_HIDDEN_SIZE = 128
_TOP_CELL_COUNT = 3


class Member(nn.Module):
    """Scores steps from the whole grid, and each instrument from its top-scoring cells."""

    def __init__(self, channel_count: int, steps: int, instruments: int) -> None:
        super().__init__()
        self.cell = nn.Linear(channel_count, _HIDDEN_SIZE)
        self.neighbours = nn.Conv2d(_HIDDEN_SIZE, _HIDDEN_SIZE, 3, padding=1, groups=_HIDDEN_SIZE)
        self.step = nn.Linear(2 * _HIDDEN_SIZE, steps)
        # An unused output stands in when no instruments were labelled: a layer cannot be empty.
        self.instrument = nn.Linear(_HIDDEN_SIZE, max(instruments, 1))
        self._instruments = instruments

    def forward(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        cells = F.gelu(self.cell(grid))
        cells = (cells + F.gelu(self.neighbours(cells.movedim(3, 1))).movedim(1, 3)).flatten(1, 2)
        pooled = F.dropout(torch.cat([cells.mean(1), cells.amax(1)], 1), 0.3, self.training)
        top_scores = self.instrument(cells).topk(min(_TOP_CELL_COUNT, cells.shape[1]), 1).values
        return self.step(pooled), top_scores.mean(1)[:, : self._instruments]


class StandardHead(Head):
    """An ensemble of members, whose outputs are averaged."""

    cue_shares: Tensor
    """The prior of each cue: the most informative visible instrument, or 0 for none."""
    cue_given_step: Tensor
    cue_instruments: Tensor

    def __init__(
        self, channel_count: int, steps: int, instruments: int, details_only: bool
    ) -> None:
        super().__init__()
        self._details_only = details_only
        self.members = nn.ModuleList(
            Member(channel_count, steps, instruments) for _ in range(MEMBERS)
        )

    def compute_maps(self, features: Tensor) -> Tensor:
        grid = self.standardize(features)
        return grid - grid.mean((1, 2), keepdim=True) if self._details_only else grid

    def embed(self, maps: Tensor) -> Tensor:
        """Return the step logits, followed by the instrument logits."""
        return torch.stack([torch.cat(member(maps), 1) for member in self.members]).mean(0)

    def compute_log_likelihoods(self, sequence: Tensor, elapsed: Tensor) -> Tensor:
        steps, instruments = sequence.tensor_split([len(self.step_shares)], 1)
        cues = F.pad(instruments[:, self.cue_instruments], (1, 0))
        cue_likelihoods = (cues - self.cue_shares.log()).softmax(1) @ self.cue_given_step.T
        return torch.stack([self.remove_class_prior(steps), cue_likelihoods.log()], 1)
