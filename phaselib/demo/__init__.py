"""A sample department of simulated cases, in a library of its own."""

import json
from pathlib import Path

from filelock import FileLock

from phaselib import __version__
from phaselib.errors import PhaselibError
from phaselib.progress import Progress
from phaselib.system import subprocesses
from phaselib.system.files import remove_path
from phaselib.system.paths import get_cache_directory


def prepare(progress: Progress, fresh: bool = False) -> Path:
    """Return the sample library's directory.

    A child process builds it, since that loads a model.
    """
    directory = get_cache_directory() / f"demo-{__version__}"
    temporary_directory = directory.with_name(f"{directory.name}.part")
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_name("demo.lock")):
        if fresh:
            remove_path(directory)
        if not directory.exists():
            remove_path(temporary_directory)
            stage = ""
            with subprocesses.start_module("phaselib.demo.build", temporary_directory) as builder:
                for line in builder.stdout or ():
                    stage, fraction = json.loads(line)
                    progress(stage, fraction)
            if builder.returncode:
                raise PhaselibError(f"The sample department could not be made. {stage}")
            temporary_directory.rename(directory)
    return directory
