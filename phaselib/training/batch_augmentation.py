"""Augmentation of whole batches with tensor operations, on the device that trains."""

from math import pi

import torch
from torch import Tensor
from torch.nn import functional as F

_CHANNEL_SHIFT = 20  # of 255; the paper gives no range


def augment_as_published(frames: Tensor) -> Tensor:
    """Apply PhacoTrainer's rotation, zoom within 10%, channel shift and brightness within 20%.

    `frames` and the result are batch x RGB x height x width, from 0 to 255.
    """
    sampler = _Sampler(frames)
    zoom = sampler.draw_uniform(0.9, 1.1)
    frames = _warp(frames, sampler.draw_uniform(-pi, pi), 1 / zoom, 1 / zoom, frames.shape[2:])
    shifts = sampler.draw_uniform(-_CHANNEL_SHIFT, _CHANNEL_SHIFT, channels=3)
    return ((frames + shifts) * sampler.draw_uniform(0.8, 1.2)).clamp(0, 255)


def get_canvas_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return the size of the frames that `augment_across_cameras` needs to zoom in sharply."""
    return size[0] * 3 // 2, size[1] * 3 // 2


def augment_across_cameras(frames: Tensor, size: tuple[int, int]) -> Tensor:
    """Vary what differs between cameras: framing, colour, surround, sharpness and overlays.

    `frames` and the result are batch x RGB x height x width, from 0 to 255. The result has `size`,
    a width and a height.
    """
    sampler = _Sampler(frames)
    frames = _augment_framing(frames / 255, size, sampler)
    frames = _augment_sharpness(
        _augment_surround(_augment_color(frames, sampler), sampler), sampler
    )
    frames = _add_overlay(frames, sampler, width=0.7, height=0.1, density=0.4)  # a caption
    frames = _add_overlay(frames, sampler, width=0.3, height=0.35, density=0.9)  # an inset
    return 255 * frames.clamp(0, 1)


class _Sampler:
    """Draws one random value per frame, shaped to broadcast over a batch."""

    def __init__(self, frames: Tensor) -> None:
        self._count, self._device = len(frames), frames.device

    def draw_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self._count, channels, 1, 1, device=self._device).uniform_(low, high)

    def draw_normal(self, std: float, channels: int = 1) -> Tensor:
        return torch.empty(self._count, channels, 1, 1, device=self._device).normal_(0, std)

    def draw_bernoulli(self, probability: float) -> Tensor:
        return (self.draw_uniform(0, 1) < probability).float()


def _warp(
    frames: Tensor,
    angle: Tensor,
    scale_x: Tensor,
    scale_y: Tensor,
    shape: tuple[int, ...],
    offsets: Tensor | None = None,
) -> Tensor:
    """Resample to `shape`, a height and a width. Pixels from outside a frame are 0."""
    aspect, cos, sin = shape[1] / shape[0], angle.cos(), angle.sin()
    x, y = (torch.zeros_like(angle),) * 2 if offsets is None else offsets.chunk(2, 1)
    rows = [scale_x * cos, -scale_y * sin / aspect, x, scale_x * sin * aspect, scale_y * cos, y]
    matrices = torch.cat(rows, 1).view(-1, 2, 3)
    grid = F.affine_grid(matrices, [len(frames), 3, *shape], align_corners=False)
    return F.grid_sample(frames, grid, align_corners=False)


def _augment_framing(frames: Tensor, size: tuple[int, int], sampler: _Sampler) -> Tensor:
    angle = sampler.draw_uniform(-1, 1) * torch.where(sampler.draw_bernoulli(0.5) > 0, pi, 0.4)
    scale = sampler.draw_uniform(-0.2, 0.18).exp()
    scale_x = scale * sampler.draw_normal(0.06).exp() * (1 - 2 * sampler.draw_bernoulli(0.5))
    fill = frames.mean((2, 3), keepdim=True) * sampler.draw_bernoulli(0.8)
    antialiased = F.avg_pool2d(frames, 2, 1) - fill
    offsets = sampler.draw_uniform(-0.12, 0.12, channels=2)
    return _warp(antialiased, angle, scale_x, scale, size[::-1], offsets) + fill


def _augment_color(frames: Tensor, sampler: _Sampler) -> Tensor:
    gains = (sampler.draw_normal(0.15, channels=3) + sampler.draw_normal(0.2)).exp()
    gammas = (sampler.draw_normal(0.06, channels=3) + sampler.draw_normal(0.2)).exp()
    frames = (frames * gains).clamp(1e-4, 1) ** gammas
    gray = frames.mean(1, keepdim=True)
    return gray + (frames - gray) * sampler.draw_normal(0.35).exp() * sampler.draw_bernoulli(0.9)


def _augment_surround(frames: Tensor, sampler: _Sampler) -> Tensor:
    x, y = _get_coordinates(frames)
    aspect = frames.shape[3] / frames.shape[2]
    radius = torch.hypot(
        aspect * (x - sampler.draw_uniform(-0.2, 0.2)), y - sampler.draw_uniform(-0.2, 0.2)
    )
    outside = torch.sigmoid(8 * (radius - sampler.draw_uniform(0.8, 1.4)))
    return frames * (1 - outside * sampler.draw_uniform(0.6, 1) * sampler.draw_bernoulli(0.3))


def _augment_sharpness(frames: Tensor, sampler: _Sampler) -> Tensor:
    scale = float(torch.empty(1).uniform_(0.35, 0.7))
    small = F.interpolate(frames, scale_factor=scale, mode="bilinear", antialias=True)
    blurred = F.interpolate(small, frames.shape[2:], mode="bilinear")
    frames = frames + (blurred - frames) * (
        sampler.draw_bernoulli(0.35) - sampler.draw_bernoulli(0.2)
    )
    return frames + torch.randn_like(frames) * sampler.draw_uniform(0, 0.03)


def _add_overlay(
    frames: Tensor, sampler: _Sampler, width: float, height: float, density: float
) -> Tensor:
    """Paint a speckled box of one color, of up to these fractions of the frame's size."""
    x, y = _get_coordinates(frames)
    inside = (x - sampler.draw_uniform(-1, 1)).abs() < sampler.draw_uniform(width / 3, width)
    inside = inside & (
        (y - sampler.draw_uniform(-1, 1)).abs() < sampler.draw_uniform(height / 3, height)
    )
    speckles = F.interpolate(torch.rand_like(frames[:, :1, ::2, ::2]), frames.shape[2:]) < density
    color = sampler.draw_uniform(0, 1, channels=3)
    return frames + (color - frames) * (inside & speckles) * sampler.draw_bernoulli(0.3)


def _get_coordinates(frames: Tensor) -> tuple[Tensor, Tensor]:
    height, width = frames.shape[2:]
    x, y = (torch.linspace(-1, 1, count, device=frames.device) for count in (width, height))
    return x, y[:, None]
