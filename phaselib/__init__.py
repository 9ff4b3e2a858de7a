"""Timelines of surgical steps from recordings."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from phaselib.errors import PhaselibError

if TYPE_CHECKING:
    from phaselib.formats.api import read_timelines
    from phaselib.pipeline.analysis import analyze
    from phaselib.pipeline.validation import Refusal
    from phaselib.pipeline.video import Analysis
    from phaselib.timeline import Segment, Timeline
    from phaselib.workflow.comparison import Comparison, compare
    from phaselib.workflow.dataframes import tabulate_durations

__version__ = "0.5.0"
__all__ = [
    "Analysis",
    "Comparison",
    "PhaselibError",
    "Refusal",
    "Segment",
    "Timeline",
    "analyze",
    "compare",
    "read_timelines",
    "tabulate_durations",
]

# The hub's client and onnxruntime read these once, when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Third-party progress bars would interleave with ours and with one-line error messages.
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
# Otherwise importing POT imports torch, which pages and reports do not need.
os.environ.setdefault("POT_BACKEND_DISABLE_PYTORCH", "1")

_EXPORT_MODULES = {
    "Analysis": "pipeline.video",
    "Refusal": "pipeline.validation",
    "analyze": "pipeline.analysis",
    "read_timelines": "formats.api",
    "Segment": "timeline",
    "Timeline": "timeline",
    "Comparison": "workflow.comparison",
    "tabulate_durations": "workflow.dataframes",
    "compare": "workflow.comparison",
}


def __getattr__(name: str) -> Any:
    """Import `name` on first use, so that the command and its child processes start quickly."""
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
