"""The papers' VGG16, truncated where its frozen part ends."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models.vgg import VGG
from torch import Tensor, nn

from phaselib.errors import PhaselibError
from phaselib.media.image import Crop, Pixels
from phaselib.procedures import CropMode
from phaselib.vision.backbone import Backbone
from phaselib.vision.preprocessing import get_center_square

# Two convolutions, each with its activation, and the pooling after them.
_TUNED_LAYERS = 5


class FrozenVgg(Backbone):
    """A whole VGG, whose features come from its last pooling layer."""

    def _load(self, network: Any, weights: dict[str, Tensor]) -> nn.Sequential:
        if not isinstance(network, VGG) or not isinstance(network.features[1], nn.ReLU):
            raise PhaselibError("The papers' recipes need a plain VGG as their backbone.")
        layer_weights = {
            name: weights[f"features.{name}"] for name in network.features.state_dict()
        }
        network.features.load_state_dict(layer_weights, assign=True)
        return network.features

    def _compute_grid(self, pixels: Tensor) -> Tensor:
        grid: Tensor = self.network(pixels)
        return grid


class VggTrunk(FrozenVgg):
    """A VGG without its last two convolutions, which the head trains."""

    def set_pixel_mean(self, pixel_mean: Sequence[float]) -> None:
        """Subtract `pixel_mean` from inputs from now on, in place of ImageNet's mean."""
        self._mean = torch.tensor(pixel_mean, device=self.device).view(3, 1, 1)

    def crop(self, pixels: Pixels, mode: CropMode) -> Crop:
        return get_center_square(pixels)

    def _load(self, network: Any, weights: dict[str, Tensor]) -> nn.Sequential:
        layers = list(super()._load(network, weights))
        self.tuned_weights = nn.Sequential(*layers[-_TUNED_LAYERS:]).state_dict()
        """The pretrained weights of the layers that were removed."""
        return nn.Sequential(*layers[:-_TUNED_LAYERS])
