"""Long-running measurements. Run each as `python -m benchmarks.NAME`."""

import phaselib  # noqa: F401  It turns telemetry off, before a benchmark imports anything else.
