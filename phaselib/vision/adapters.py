"""Low-rank adapters (LoRA, Hu et al. 2022) on the linear layers of a backbone."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F

AdapterWeights = Mapping[str, Tensor]
"""`LAYER.down` and `LAYER.up` for each adapted layer, whose weight gains `up @ down`."""

RANK = 16


class Adapters(nn.Module):
    """Trainable adapters for `network`, which start as the identity."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._layers = {n: m for n, m in network.named_modules() if isinstance(m, nn.Linear)}
        shapes = [layer.weight.shape for layer in self._layers.values()]
        self.downs = nn.ParameterList(torch.randn(RANK, size) / size**0.5 for _, size in shapes)
        self.ups = nn.ParameterList(torch.zeros(size, RANK) for size, _ in shapes)

    @contextmanager
    def attach(self) -> Iterator[None]:
        """Add the adapters' outputs to those of their layers."""
        with ExitStack() as stack:
            for layer, down, up in zip(self._layers.values(), self.downs, self.ups, strict=True):
                hook = partial(_add_adapter_output, down, up)
                stack.enter_context(layer.register_forward_hook(hook))
            yield

    def export_weights(self) -> AdapterWeights:
        return {
            f"{name}.{part}": weight.detach().half().cpu()
            for name, down, up in zip(self._layers, self.downs, self.ups, strict=True)
            for part, weight in (("down", down), ("up", up))
        }


def _add_adapter_output(
    down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor], output: Tensor
) -> Tensor:
    return output + F.linear(F.linear(inputs[0], down), up)


@torch.no_grad()
def merge_adapters(network: nn.Module, weights: AdapterWeights) -> None:
    """Fold `weights` into the layers of `network`, so that they cost no time at inference."""
    for name in {key.rpartition(".")[0] for key in weights}:
        weight = network.get_parameter(f"{name}.weight")
        weight.data = weight.addmm(weights[f"{name}.up"].float(), weights[f"{name}.down"].float())


def compute_adapters_digest(weights: AdapterWeights) -> str:
    """Return the SHA-256 of `weights`, or an empty string if there are none."""
    return hashlib.sha256(save(dict(weights))).hexdigest() if weights else ""
