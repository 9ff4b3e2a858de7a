"""The heads of the two papers' models, and a compact BiLSTM head."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phaselib.vision import recipes
from phaselib.vision.heads.base import Head

CHANNELS = 512
SEQUENCE_LENGTH = 90
"""The number of frames in one input sequence of a BiLSTM."""

_UNITS = 512
_COMPACT_UNITS = 128
_STRIDE = 32


class FrameNet(nn.Module):
    """The layers that PhacoTrainer trains: two convolutions, two dense layers and the output."""

    def __init__(self, size: tuple[int, int], step_count: int) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1),
            nn.ReLU(),
        )
        self.first = nn.Linear(_get_pooled_width(size), _UNITS)
        self.second = nn.Linear(_UNITS + 1, _UNITS)
        self.step = nn.Linear(_UNITS, step_count)

    def forward(self, features: Tensor, elapsed: Tensor) -> Tensor:
        return self.compute_logits(
            self.apply_dense(apply_last_pooling(self.compute_maps(features))), elapsed
        )

    def compute_maps(self, features: Tensor) -> Tensor:
        maps: Tensor = self.convolutions(features.float().movedim(3, 1))
        return maps.movedim(1, 3)

    def apply_dense(self, pooling: Tensor) -> Tensor:
        return F.relu(self.first(pooling))

    def compute_logits(self, dense: Tensor, elapsed: Tensor) -> Tensor:
        logits: Tensor = self.step(F.relu(self.second(torch.cat([dense, elapsed[:, None]], 1))))
        return logits


class BiLstm(nn.Module):
    """Maps batch x positions x features to logits for every position."""

    def __init__(self, width: int, units: int, step_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, units, batch_first=True, bidirectional=True)
        self.top = nn.Sequential(
            nn.Linear(2 * units, units),
            nn.ReLU(),
            nn.Linear(units, units),
            nn.ReLU(),
            nn.Linear(units, step_count),
        )

    def forward(self, sequences: Tensor) -> Tensor:
        logits: Tensor = self.top(self.lstm(sequences)[0])
        return logits


class Centering(nn.Module):
    """Subtracts the mean embedding, which would otherwise shift every gate at each update."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(()))

    def fit(self, sample: Tensor) -> None:
        self.mean.copy_(sample.mean(0))
        self.std.copy_((sample - sample.mean(0)).std().clamp_min(1e-6))

    def forward(self, sequences: Tensor) -> Tensor:
        return (sequences - self.mean) / self.std


class WindowLstm(nn.Module):
    """Like `BiLstm`, but reads nine frames around each position, with edge padding."""

    reach = 4

    def __init__(self, step_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_UNITS, _UNITS, batch_first=True)
        self.step = nn.Linear(_UNITS, step_count)

    def forward(self, sequences: Tensor) -> Tensor:
        windows = sequences[:, _get_window_indices(sequences.shape[1], self.reach)].flatten(0, 1)
        logits: Tensor = self.step(self.lstm(windows)[0][:, -1])
        return logits.view(*sequences.shape[:2], -1)


class TunedHead(Head):
    """A head that starts with the fine-tuned last layers of a VGG."""

    def __init__(self, size: tuple[int, int], step_count: int) -> None:
        super().__init__()
        self.frame = FrameNet(size, step_count)

    def compute_maps(self, features: Tensor) -> Tensor:
        return self.frame.compute_maps(features)

    def embed(self, maps: Tensor) -> Tensor:
        return self.from_pooling(apply_last_pooling(maps))

    def from_pooling(self, pooling: Tensor) -> Tensor:
        return self.frame.apply_dense(pooling)


class VggHead(TunedHead):
    """Per-frame probabilities, averaged over five frames."""

    reach = 2

    def compute_log_likelihoods(self, sequence: Tensor, elapsed: Tensor) -> Tensor:
        frame_scores = self.frame.compute_logits(sequence.float(), elapsed).log_softmax(1)
        return self.remove_class_prior(
            frame_scores[_get_window_indices(len(sequence), self.reach)].logsumexp(1)
        )[:, None]


class SequenceHead(Head):
    """A head whose logits come from the recurrent network in its `sequence` attribute."""

    block = SEQUENCE_LENGTH

    @property
    def network(self) -> nn.Module:
        return self.get_submodule("sequence")

    def compute_log_likelihoods(self, sequence: Tensor, elapsed: Tensor) -> Tensor:
        return self.remove_class_prior(self.compute_logits(sequence))[:, None]

    def compute_logits(self, sequence: Tensor) -> Tensor:
        logits = []
        for start in range(0, len(sequence), self.block):
            context_length = min(start, self.reach)
            window = sequence[start - context_length : start + self.block + self.reach].float()
            logits.append(
                self.network(window[None])[0, context_length : context_length + self.block]
            )
        return torch.cat(logits)


class BiLstmHead(TunedHead, SequenceHead):
    def __init__(self, size: tuple[int, int], step_count: int) -> None:
        super().__init__(size, step_count)
        width = _get_pooled_width(size)
        network = BiLstm(width, _UNITS, step_count)
        # Keras's initialization, as in the paper. torch's saturates the gates of so wide an input.
        for weights in (network.lstm.weight_ih_l0, network.lstm.weight_ih_l0_reverse):
            nn.init.xavier_uniform_(cast(Tensor, weights))
        self.sequence = nn.Sequential(Centering(width), network)

    def from_pooling(self, pooling: Tensor) -> Tensor:
        return pooling


class WindowHead(TunedHead, SequenceHead):
    reach = WindowLstm.reach

    def __init__(self, size: tuple[int, int], step_count: int) -> None:
        super().__init__(size, step_count)
        self.sequence = WindowLstm(step_count)


class CompactHead(SequenceHead):
    def __init__(self, size: tuple[int, int], step_count: int) -> None:
        super().__init__()
        self.sequence = BiLstm(2 * CHANNELS, _COMPACT_UNITS, step_count)

    def embed(self, maps: Tensor) -> Tensor:
        # A channel's maximum can be an outlier, which would saturate the LSTM's gates.
        return torch.cat([maps.mean((1, 2)), maps.amax((1, 2)).asinh() - 1], 1)


PAPER_HEADS: dict[str, Callable[[tuple[int, int], int], Head]] = {
    recipes.VGG.id: VggHead,
    recipes.BILSTM.id: BiLstmHead,
    recipes.WINDOW.id: WindowHead,
    recipes.COMPACT.id: CompactHead,
}


def _get_pooled_width(size: tuple[int, int]) -> int:
    return CHANNELS * (size[0] // _STRIDE) * (size[1] // _STRIDE)


def apply_last_pooling(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps.movedim(3, 1), 2).movedim(1, 3).flatten(1)


def _get_window_indices(length: int, radius: int) -> Tensor:
    return (torch.arange(length)[:, None] + torch.arange(-radius, radius + 1)).clamp(0, length - 1)
