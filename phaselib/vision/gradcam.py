"""Grad-CAM (Selvaraju et al. 2017), with the gradient taken through a model's whole head."""

import numpy as np
import torch
from numpy.typing import NDArray

from phaselib.vision.feature_cache import Features
from phaselib.vision.model import FrameEmbeddings, Model, list_run_indices

Maps = NDArray[np.float32]
"""Steps x rows x columns: each cell's contribution to a step, relative to the mean step.

The heat map of a step is the positive part of its map. The contrastive map of two steps is the
positive part of their difference, since gradients are additive.
"""


def compute_gradcam(
    model: Model,
    embeddings: FrameEmbeddings,
    frame_index: int,
    features: Features,
    duration_s: float,
) -> Maps:
    """Return the maps of the frame at `frame_index` of `embeddings`.

    `features` are that frame's, as a batch of one. Neighboring frames enter through `embeddings`,
    so a sequence model keeps its context.
    """
    head, device = model.head, model.backbone.device
    indices = list_run_indices(embeddings.times_s, model.manifest.interval_s)
    first, last = np.flatnonzero(indices == frame_index)[[0, -1]]
    start = max(first - head.reach, 0) // head.block * head.block
    stop = ((last + head.reach) // head.block + 1) * head.block
    context = indices[start:stop]
    is_target = torch.tensor(context == frame_index, device=device)
    elapsed = embeddings.compute_elapsed_fractions(context, duration_s)
    # cuDNN gives no gradient through an LSTM that is not training.
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        maps = head.compute_maps(torch.tensor(features, device=device)).requires_grad_()
        sequence = torch.where(
            is_target[:, None], head.embed(maps), embeddings.embeddings[context].float()
        )
        scores = head.compute_log_likelihoods(sequence, elapsed)[is_target].sum(1).mean(0)
        gradients = [
            torch.autograd.grad(score, maps, retain_graph=True)[0][0]
            for score in scores - scores.mean()
        ]
    weights = torch.stack(gradients).mean((1, 2))
    return torch.einsum("sc,hwc->shw", weights, maps[0].detach()).cpu().numpy()
