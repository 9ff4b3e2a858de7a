"""Sessions of ONNX Runtime."""

from pathlib import Path
from typing import Any


def create_session(path: Path) -> Any:
    """Return a CPU session for the graph at `path`, which runs in its caller's thread alone."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
