"""Import of recordings from URLs, through download jobs."""

from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.ingest.recording_import import RecordingImporter
from phaselib.library.job_options import DownloadOptions
from phaselib.library.records import CaseDetails, Job
from phaselib.library.storage.job_queue import delete_jobs, enqueue, list_jobs
from phaselib.network.urls import redact_url, validate_url


class UrlImporter(ViewerScopedStore):
    def add(self, url: str, details: CaseDetails) -> int:
        """Enqueue a download of `url`, and return the job's id."""
        url = validate_url(url)
        details = RecordingImporter(self._library, self._viewer).authorize_details(details)
        options = DownloadOptions(redact_url(url), self._viewer.id, details, url)
        with self._library.begin_write() as db:
            return enqueue(db, None, "link", options, interactive=True)

    def list_jobs(self) -> dict[int, Job]:
        """Return the viewer's downloads by id."""
        with self._library.begin_read() as db:
            jobs = list_jobs(db, ("link",))
        viewer_id = self._viewer.id
        return {
            job.id: job for job in jobs if job.get_options(DownloadOptions).person_id == viewer_id
        }

    def dismiss(self, job_id: int) -> None:
        """Delete one of the viewer's download jobs, which cancels it if it is running."""
        if job_id in self.list_jobs():
            with self._library.begin_write() as db:
                delete_jobs(db, ("link",), job_id=job_id)
