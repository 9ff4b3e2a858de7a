"""Out-of-distribution (OOD) scores of backbone features."""

from typing import Self

import torch
from torch import Tensor

_MAX_COMPONENTS = 64


class PcaSubspace:
    """PCA subspace of pooled training features. The reconstruction error is the OOD score.

    Stores the mean and up to 64 principal components, and no training sample.
    """

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows
        """The mean, then the principal components."""

    @classmethod
    def fit(cls, pooled: Tensor) -> Self:
        mean = pooled.mean(0, keepdim=True)
        components = torch.linalg.svd(pooled - mean, full_matrices=False).Vh
        return cls(torch.cat([mean, components[: min(_MAX_COMPONENTS, min(pooled.shape) // 4)]]))

    def compute_distance(self, pooled: Tensor) -> Tensor:
        """Return the squared distance of each row of `pooled` from the subspace."""
        offsets, components = pooled - self.rows[0], self.rows[1:]
        return (offsets - offsets @ components.T @ components).square().sum(1)
