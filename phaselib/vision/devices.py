"""The device that models run on, and the fallback to the CPU. Importing it loads no torch."""

import ctypes
import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from phaselib.errors import PhaselibError

if TYPE_CHECKING:
    import torch

DEVICE_VARIABLE = "PHASELIB_DEVICE"

_MIN_FAST_CORE_COUNT = 8

_used_accelerators: set[str] = set()
_failures: list[str] = []


def select_device() -> torch.device:
    """Return the device in `PHASELIB_DEVICE`, else an accelerator that works, else the CPU."""
    import torch

    name = _get_requested_device()
    if name == "auto":
        fallback = "mps" if torch.backends.mps.is_available() else "cpu"
        name = "cuda" if torch.cuda.is_available() else fallback
    if name != "cpu" and not _failures and name not in _used_accelerators:
        try:  # `is_available` only counts devices, and an unsupported one fails at its first kernel
            torch.ones(2, device=name).sum().item()
            _used_accelerators.add(name)
        except (RuntimeError, AssertionError) as error:
            _record_failure(error)
    return torch.device("cpu" if _failures else name)


def should_use_onnx() -> bool:
    """Return whether the standard recipe runs on the CPU. Only a possible GPU makes it load torch.

    Apple's GPU is used for that recipe only on request, since loading torch for it takes seconds.
    """
    name = _get_requested_device()
    return name == "cpu" or (name == "auto" and not _has_cuda()) or select_device().type == "cpu"


def should_analyze_with_onnx() -> bool:
    """Like `should_use_onnx`, but many cores finish an analysis before torch has started a GPU."""
    has_many_cores = (os.process_cpu_count() or 1) >= _MIN_FAST_CORE_COUNT
    return (has_many_cores and _get_requested_device() == "auto") or should_use_onnx()


def run_with_cpu_fallback[T](function: Callable[[], T]) -> T:
    """Return `function()`, repeating it on the CPU if an accelerator fails or is full.

    `function` must load its own models. The process then stays on the CPU.
    """
    try:
        return function()
    except RuntimeError as error:  # the base of all of torch's device errors
        if _failures or not _used_accelerators:
            raise
        _record_failure(error)
    return function()


def list_device_warnings() -> tuple[str, ...]:
    return tuple(f"The GPU could not be used, so the CPU was. {message}" for message in _failures)


def _get_requested_device() -> str:
    name = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,2})?", name):
        raise PhaselibError(
            f'{DEVICE_VARIABLE} must be auto, cpu, mps, cuda or cuda:N, not "{name}".'
        )
    return name


def _has_cuda() -> bool:
    """Return whether NVIDIA's driver and a CUDA build of torch are both installed."""
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    spec = find_spec("torch")
    return bool(spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*torch_cuda*")))


def _record_failure(error: Exception) -> None:
    first_sentence = re.split(r"\. |\n", str(error).strip())[0].rstrip(".")
    _failures.append(f"{first_sentence or type(error).__name__}.")
