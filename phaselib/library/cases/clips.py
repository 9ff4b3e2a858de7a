"""MP4 clips cut from cases, cached under a hash of everything that affects their content."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.library.access.anonymization import anonymize_job
from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.job_options import ClipOptions
from phaselib.library.records import Case, Job
from phaselib.library.storage.job_queue import delete_jobs, enqueue, list_jobs
from phaselib.serialization import serialize
from phaselib.timeline import Span

Cuts = Sequence[tuple[Case, Span]]
_RENDERER_VERSION = 2


class Clips(ViewerScopedStore):
    def get_file(self, cuts: Cuts) -> Path | None:
        """Return the cached clip, or None. A change of mask changes the key, and so is a miss."""
        path = self._library.get_clip_path(self._get_key(cuts))
        return path if path.is_file() and all(case.is_scanned for case, _ in cuts) else None

    def get_job(self, cuts: Cuts) -> Job | None:
        key = self._get_key(cuts)
        with self._library.begin_read() as db:
            job = next(iter(list_jobs(db, ("clip",), options_contain=key)), None)
        return anonymize_job(job) if self._viewer.presenting else job

    def make(self, cuts: Cuts) -> None:
        """Enqueue a job for the clip, unless the clip is cached or its job is active."""
        if not all(case.is_scanned for case, _ in cuts):
            raise PhaselibError("Wait until the recordings have been scanned for names.")
        if not (self.get_file(cuts) or ((job := self.get_job(cuts)) and job.active)):
            with self._library.begin_write() as db:
                enqueue(db, None, "clip", _build_options(cuts), interactive=True)

    def cancel(self, job: Job) -> None:
        with self._begin_write_as_viewer(
            *(cut[0] for cut in job.get_options(ClipOptions).cuts)
        ) as db:
            delete_jobs(db, ("clip",), job_id=job.id)

    def _get_key(self, cuts: Cuts) -> str:
        with self._begin_read_as_viewer(*(case.id for case, _ in cuts)):
            return _build_options(cuts).key


def _build_options(cuts: Cuts) -> ClipOptions:
    serialized_cuts = [
        (case.id, float(span.start_s), float(span.end_s), serialize(case.redaction))
        for case, span in cuts
    ]
    key_text = json.dumps(
        [_RENDERER_VERSION, serialized_cuts, [case.media_version for case, _ in cuts]]
    )
    return ClipOptions(serialized_cuts, hashlib.sha256(key_text.encode()).hexdigest()[:32])
