"""Export of torch networks as ONNX graphs."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from phaselib.vision.onnx.graphs import INPUT_NAME, ExportError


class _Function(nn.Module):
    """A module whose forward pass is `function`, which uses the weights of `network`."""

    def __init__(self, network: nn.Module, function: Callable[[Tensor], object]) -> None:
        super().__init__()
        self.network, self._function = network, function

    def forward(self, batch: Tensor) -> object:
        return self._function(batch)


def export_graph(
    network: nn.Module,
    function: Callable[[Tensor], object],
    example: Tensor,
    path: Path,
    quantize: bool = False,
) -> None:
    """Write `function` of `network` to `path`, for inputs with the shape and type of `example`.

    If `quantize`, linear layers use int8 weights, and their inputs are quantized as they run.
    """
    # The exporter and the quantizer print advice for developers, partly on the root logger.
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Function(network, function).eval(),
                (example,),
                input_names=[INPUT_NAME],
                verbose=False,
            )
            assert program
            if quantize:
                _write_quantized(program, path)
            else:
                program.save(path, external_data=False)
    except torch.onnx.OnnxExporterError as error:
        raise ExportError(f"{type(network).__name__} cannot be exported to ONNX.") from error
    finally:
        logging.disable(previous_level)


def _write_quantized(program: torch.onnx.ONNXProgram, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # Without VNNI instructions, products of full-range int8 weights saturate.
    quantize_dynamic(program.model_proto, path, ["MatMul"], per_channel=True, reduce_range=True)
