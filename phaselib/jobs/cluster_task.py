"""The analysis task that runs on a cluster worker. It returns values, and writes to no library."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from phaselib import __version__
from phaselib.errors import PhaselibError
from phaselib.jobs.case_analysis import (
    CaseInput,
    analyze_case,
    extract_missing_stills,
    get_recording_properties,
)
from phaselib.library.records import Draft, RecordingProperties, Rejection, Stills
from phaselib.library.storage.job_queue import CRASH_MESSAGE
from phaselib.media.probe_cache import probe_files
from phaselib.progress import Progress, ignore_progress
from phaselib.system import subprocesses
from phaselib.vision.registry import ModelRegistry

TaskResult = tuple[RecordingProperties, Stills, Draft | Rejection]


@dataclass(frozen=True)
class AnalysisTask:
    version: str
    case: CaseInput
    anyway: bool
    model_files: dict[str, bytes]
    """Contents of model and procedure files, by path relative to a library."""


def run_analysis_task(task: AnalysisTask) -> TaskResult:
    """Run `task` in a child process, so that a decoder crash does not kill the worker."""
    if task.version != __version__:
        raise PhaselibError(f"A worker has phaselib {__version__}, and needs {task.version}.")
    return subprocesses.call_in_subprocess(
        _analyze, task, progress=ignore_progress, crash_message=CRASH_MESSAGE
    )


def _analyze(task: AnalysisTask, _: Progress) -> TaskResult:
    with TemporaryDirectory() as directory:
        for name, content in task.model_files.items():
            Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
            Path(directory, name).write_bytes(content)
        case, recording = task.case, probe_files(task.case.parts, None)
        result = analyze_case(
            case, recording, ModelRegistry(Path(directory)), task.anyway, None, ignore_progress
        )
        return (
            get_recording_properties(recording),
            extract_missing_stills(case.redaction, recording, None, ()),
            result,
        )
