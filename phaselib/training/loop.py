"""An Adam training loop with early stopping, which resumes from a checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from phaselib.progress import Progress
from phaselib.serialization import from_json, stored_keys, to_json
from phaselib.system.files import evict_cache, write_atomically
from phaselib.vision.precision import use_reduced_precision

SAVE_EVERY_S = 60.0

_PATIENCE = 3
_CHECKPOINT_BYTES = 4 * 2**30


@stored_keys("update best_loss epochs_since_best finished")
@dataclass
class _TrainingState:
    update: int = 0
    best_loss: float = float("inf")
    epochs_since_best: int = 0
    finished: bool = False


@dataclass(frozen=True)
class TrainingLoop:
    stage: str
    network: nn.Module
    learning_rate: float
    epochs: int
    updates_per_epoch: int
    loss: Callable[[int], Tensor]
    """Returns the loss of the batch with a given index. Equal indices give equal batches."""
    validation_loss: Callable[[], float] | None = None
    """If given, training stops after three epochs without improvement, and restores the best."""
    precision: torch.dtype = torch.float32
    schedule: Callable[[float], float] = lambda _: 1
    """Maps the completed fraction of the updates to a factor on `learning_rate`."""

    def run(self, checkpoint: Path, progress: Progress) -> None:
        """Train `network` in place. If `checkpoint` is of a finished run, only load it."""
        device = next(self.network.parameters()).device
        optimizer = torch.optim.Adam(self.network.parameters(), self.learning_rate, fused=True)
        scaler = torch.GradScaler(device.type, enabled=self.precision == torch.float16)
        state, best_weights = self._resume(checkpoint, optimizer)
        update_count, saved_at = self.epochs * self.updates_per_epoch, time.monotonic()
        while not state.finished:
            progress(self.stage, state.update / update_count)
            torch.manual_seed(state.update)
            self.network.train()
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate * self.schedule(
                    (state.update + 0.5) / update_count
                )
            with use_reduced_precision(device, self.precision):
                loss = self.loss(state.update)
            optimizer.zero_grad()
            torch.autograd.backward(scaler.scale(loss))
            scaler.step(optimizer)
            scaler.update()
            state.update += 1
            if self.validation_loss and state.update % self.updates_per_epoch == 0:
                self.network.eval()
                state.epochs_since_best += 1
                if (validation_loss := self.validation_loss()) < state.best_loss:
                    state.best_loss, state.epochs_since_best = validation_loss, 0
                    best_weights = {
                        name: tensor.clone() for name, tensor in self.network.state_dict().items()
                    }
            state.finished = state.update == update_count or state.epochs_since_best == _PATIENCE
            if state.finished:
                self.network.load_state_dict(best_weights or self.network.state_dict())
                optimizer.state.clear()
                best_weights = {}
            if state.finished or time.monotonic() - saved_at >= SAVE_EVERY_S:
                self._save(checkpoint, optimizer, state, best_weights)
                saved_at = time.monotonic()
        self.network.eval().zero_grad()

    def _save(
        self,
        checkpoint: Path,
        optimizer: torch.optim.Adam,
        state: _TrainingState,
        best_weights: dict[str, Tensor],
    ) -> None:
        groups = {
            "now": self.network.state_dict(),
            "best": best_weights,
            **optimizer.state_dict()["state"],
        }
        tensors = {
            f"{group}/{name}": tensor.cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        for stale_path in checkpoint.parent.glob(f"{checkpoint.name}.*.part"):
            stale_path.unlink()
        with write_atomically(checkpoint) as temporary_path:
            save_file(tensors, temporary_path, {"place": to_json(state)})
        evict_cache(checkpoint.parent, _CHECKPOINT_BYTES)

    def _resume(
        self, checkpoint: Path, optimizer: torch.optim.Adam
    ) -> tuple[_TrainingState, dict[str, Tensor]]:
        if not checkpoint.exists():
            return _TrainingState(), {}
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(checkpoint).items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = tensor.clone()  # releases the file
        self.network.load_state_dict(groups.pop("now"))
        best_weights = groups.pop("best", {})
        state = {int(index): members for index, members in groups.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        with safe_open(checkpoint, "pt") as file:
            return from_json(_TrainingState, file.metadata()["place"]), best_weights
