"""The web server's client of the process that labels a live recording."""

import json
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from phaselib.system import subprocesses
from phaselib.vision.registry import InstalledModel, ModelRegistry
from phaselib.workflow.cohort import Cohort


def find_live_model(registry: ModelRegistry, procedure: str) -> InstalledModel | None:
    """Return the active model, or another one if the active model needs future frames."""
    models = (registry.get_active(procedure), *registry.list_installed(procedure))
    return next(
        (model for model in models if model and model.manifest.get_recipe().is_per_frame), None
    )


class LiveWorkerClient:
    def __init__(self, library_directory: Path, model_directory: Path, reference: Cohort) -> None:
        self._process, self._lock = (
            subprocesses.start_module("phaselib.live.worker", library_directory, model_directory),
            Lock(),
        )
        self._pending_header = json.dumps(reference.to_dict() | {"credit": reference.credit}) + "\n"

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def label(self, time_s: float, jpeg: bytes) -> dict[str, Any] | None:
        """Return the worker's response, or None if it is busy or has exited.

        Frames are never queued.
        """
        assert self._process.stdin and self._process.stdout
        if not self._lock.acquire(blocking=False):
            return None
        try:
            header, self._pending_header = (
                f"{self._pending_header}{json.dumps([time_s, len(jpeg)])}\n",
                "",
            )
            with suppress(OSError):  # its last output has the error
                self._process.stdin.write(header.encode() + jpeg)
                self._process.stdin.flush()
            response: dict[str, Any] | None = json.loads(self._process.stdout.readline() or "null")
            return response
        finally:
            self._lock.release()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
