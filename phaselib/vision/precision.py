"""Selection of the floating-point type in which a torch network runs fastest."""

import torch
from torch import nn


def select_precision(device: torch.device) -> torch.dtype:
    """Return a 16-bit type only if `device` supports it natively, since emulation is slower."""
    if device.type != "cpu":
        return torch.float16
    is_native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if is_native and uses_avx512 else torch.float32


def use_reduced_precision(device: torch.device, precision: torch.dtype) -> torch.autocast:
    is_reduced = precision != torch.float32
    return torch.autocast(device.type, precision if is_reduced else None, is_reduced)


def convert_weights(network: nn.Module, precision: torch.dtype) -> None:
    """Convert the weights once, as autocast would otherwise do for each batch."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.to(precision)
