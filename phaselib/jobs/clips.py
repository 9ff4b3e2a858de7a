"""The job that cuts an MP4 from one or more cases."""

from functools import cache

from phaselib.library import Job, Library
from phaselib.library.cases import queries
from phaselib.library.job_options import ClipOptions
from phaselib.library.storage.job_queue import JobQueue, JobSupersededError
from phaselib.media.clips import Cut, write_clip
from phaselib.media.probe_cache import probe_files
from phaselib.media.recording import Recording
from phaselib.media.redaction import Redaction
from phaselib.progress import Progress
from phaselib.serialization import deserialize
from phaselib.timeline import Span


def run_clip_job(library: Library, job: Job, progress: Progress) -> None:
    @cache
    def probe_recording(case_id: str) -> Recording:
        progress("Reading the recordings", 0)
        if not (case := queries.get_case(library, case_id)):
            raise JobSupersededError
        return probe_files(case.parts, library.probe_cache)

    options = job.get_options(ClipOptions)
    cuts = [
        Cut(probe_recording(case_id), Span(start_s, end_s), deserialize(Redaction, redaction))
        for case_id, start_s, end_s, redaction in options.cuts
    ]
    with JobQueue(library).publish_file(job, library.get_clip_path(options.key)) as temporary_path:
        write_clip(cuts, temporary_path, progress)
    library.evict_clip_cache()
