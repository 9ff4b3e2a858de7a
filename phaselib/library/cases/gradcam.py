"""Storage of Grad-CAM galleries."""

import hashlib

from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.job_options import GalleryOptions
from phaselib.library.records import Case, Job
from phaselib.library.storage.job_queue import delete_jobs, enqueue, list_jobs
from phaselib.serialization import from_json
from phaselib.vision.gradcam_sample import GradCamSample
from phaselib.vision.registry import InstalledModel


class Galleries(ViewerScopedStore):
    def list_samples(self, case: Case, model: InstalledModel) -> dict[int, GradCamSample]:
        """Return the samples by id. Empty if none match `model` and the current steps and masks."""
        if case.timeline is None:
            return {}
        with self._begin_read_as_viewer(case.id) as db:
            rows = db.execute(
                "SELECT id, about FROM exhibits WHERE case_id = ? AND model = ? AND steps = ?",
                (case.id, model.manifest.name, compute_steps_digest(case)),
            )
            return {row["id"]: from_json(GradCamSample, row["about"]) for row in rows}

    def get_image(self, case: Case, sample_id: int) -> bytes | None:
        with self._begin_read_as_viewer(case.id) as db:
            row = db.execute(
                "SELECT jpeg FROM exhibits WHERE case_id = ? AND id = ? AND steps = ?",
                (case.id, sample_id, compute_steps_digest(case)),
            ).fetchone()
        return row["jpeg"] if row and not case.is_withheld else None

    def request_job(self, case: Case, model: InstalledModel) -> Job:
        """Return the gallery job, enqueued if needed. A failed or cancelled one is not retried."""
        job = case.gallery
        if job and job.state != "done" and job.get_options(GalleryOptions).model_id == model.id:
            return job
        with self._begin_write_as_viewer(case.id) as db:
            delete_jobs(db, ("gallery",), case_id=case.id)
            job_id = enqueue(db, case.id, "gallery", GalleryOptions(model.id), interactive=True)
            return list_jobs(db, job_id=job_id)[0]


def compute_steps_digest(case: Case) -> str:
    """Return a hash of the steps and the redaction. Confirming keeps it, and so the gallery."""
    steps = (
        [(segment.step, segment.end_s) for segment in case.timeline.segments]
        if case.timeline
        else []
    )
    return hashlib.sha256(
        repr(
            [*steps, *case.redaction.boxes, *case.redaction.blanks, *case.redaction.text_regions]
        ).encode()
    ).hexdigest()[:16]
