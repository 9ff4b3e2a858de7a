"""The child process that runs jobs of one kind, reading `[job_id, attempt]` lines from stdin.

On the first failure it prints the error message as JSON, and exits.
"""

import json
import signal
import sys
import time
from pathlib import Path

from phaselib.errors import describe_failure
from phaselib.jobs import case_jobs, clips, download, speech
from phaselib.library import Job, Library
from phaselib.library.job_options import TrainingOptions
from phaselib.library.storage.job_queue import JobQueue, JobSupersededError
from phaselib.progress import Progress, RemainingTimeEstimator
from phaselib.system import subprocesses
from phaselib.vision.loading import retain_predictors

_REPORT_INTERVAL_S = 0.5
_HANDLERS = {
    "analysis": case_jobs.run_analysis_job,
    "scan": case_jobs.run_scan_job,
    "gallery": case_jobs.run_gallery_job,
    "clip": clips.run_clip_job,
    "speech": speech.run_speech_job,
    "link": download.run_download_job,
}


def run(library: Library, job: Job) -> None:
    progress = _make_progress_reporter(JobQueue(library), job)
    if job.kind == "training" and job.get_options(TrainingOptions).is_speech:
        speech.run_speech_training_job(library, job, progress)
    elif job.kind == "training":
        from phaselib.jobs.training import run_training_job  # it imports torch

        run_training_job(library, job, progress)
    else:
        _HANDLERS[job.kind](library, job, progress)


def _make_progress_reporter(queue: JobQueue, job: Job) -> Progress:
    estimate_remaining_s = RemainingTimeEstimator()
    reported_at = -float("inf")

    def report(stage: str, fraction: float) -> None:
        nonlocal reported_at
        remaining_s = estimate_remaining_s(stage, fraction)
        if time.monotonic() - reported_at > _REPORT_INTERVAL_S:
            queue.report(job, stage, fraction, remaining_s)
            reported_at = time.monotonic()

    return report


@retain_predictors()
def _main(library_directory: str) -> int:
    # Ctrl+C reaches the whole process group. The supervisor kills this child and requeues its job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    input_lines = subprocesses.exit_with_parent()
    subprocesses.configure_interpreter()
    try:
        queue = JobQueue(library := Library(Path(library_directory)))
        for job_id, attempt in map(json.loads, input_lines):
            if not ((job := queue.get(job_id)) and job.attempt == attempt):
                raise JobSupersededError
            subprocesses.lower_priority(19 if job.kind == "training" else 10)
            run(library, job)
            queue.end(job, "done")
    except JobSupersededError:
        return 0
    except Exception as error:
        print(json.dumps(describe_failure(error)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
