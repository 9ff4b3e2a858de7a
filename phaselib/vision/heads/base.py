"""The trained part of a model, which reads a backbone's grid of features."""

from abc import ABC, abstractmethod
from inspect import get_annotations

import torch
from torch import Tensor, nn

from phaselib.vision.heads.ood import PcaSubspace


class Head(nn.Module, ABC):
    """Maps features to activation maps, then to frame embeddings, then to log-likelihoods.

    A sequence is the embeddings of a recording, in time order and at the model's frame rate.
    """

    mean: Tensor
    std: Tensor
    appearance: Tensor
    """The `PcaSubspace` rows of the training features."""
    unlike: Tensor
    """The `PcaSubspace` rows of the negative examples. Empty if there were none."""
    usual_distance: Tensor
    """The median distance from `appearance` of the frames of held-out operations."""
    step_shares: Tensor
    """The class prior of each step in the training set."""

    block = 1
    """A sequence is scored in blocks of this length."""
    reach = 0
    """The number of positions outside a block that affect the scores inside it."""

    def compute_maps(self, features: Tensor) -> Tensor:
        """Return the last convolutional layer, channels last, which Grad-CAM reads."""
        return self.standardize(features)

    @abstractmethod
    def embed(self, maps: Tensor) -> Tensor:
        """Return one embedding row for each frame."""

    @abstractmethod
    def compute_log_likelihoods(self, sequence: Tensor, elapsed: Tensor) -> Tensor:
        """Return positions x outputs x steps log-likelihoods, without the class prior."""

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Load the stored `tensors`. Those without a dot in their name are statistics."""
        weight_names = self.state_dict().keys()
        self.register_statistics(
            **{name: value for name, value in tensors.items() if "." not in name}
        )
        if missing := ({*weight_names, *self._list_statistic_names()} - tensors.keys()):
            raise KeyError(min(missing))
        self.load_state_dict(tensors, assign=True)

    def register_statistics(self, **statistics: Tensor) -> None:
        for name, value in statistics.items():
            self.register_buffer(name, value.contiguous())

    def standardize(self, features: Tensor) -> Tensor:
        return (features.float() - self.mean) / self.std

    def pool_features(self, features: Tensor) -> Tensor:
        return self.standardize(features.mean((1, 2), dtype=torch.float32))

    def compute_ood_scores(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return `FramePredictions.distance` and `FramePredictions.unlike` for `features`."""
        pooled = self.pool_features(features)
        distance = PcaSubspace(self.appearance).compute_distance(pooled)
        negative_distance = (
            PcaSubspace(self.unlike).compute_distance(pooled) if len(self.unlike) else torch.inf
        )
        return distance / self.usual_distance, distance > negative_distance

    def remove_class_prior(self, logits: Tensor) -> Tensor:
        return (logits.float() - self.step_shares.log()).log_softmax(-1)

    @classmethod
    def _list_statistic_names(cls) -> set[str]:
        head_classes = (base for base in cls.mro() if issubclass(base, Head))
        return {name for head_class in head_classes for name in get_annotations(head_class)}
