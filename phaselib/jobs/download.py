"""The job that downloads a URL and adds it as a case."""

from dataclasses import replace

from phaselib.errors import PhaselibError
from phaselib.library import Job, Library, View
from phaselib.library.access.sessions import Sessions
from phaselib.library.job_options import DownloadOptions
from phaselib.library.storage.job_queue import JobQueue
from phaselib.media.muxing import mux_tracks
from phaselib.progress import Progress


def run_download_job(library: Library, job: Job, progress: Progress) -> None:
    from phaselib.network.download import download_recording  # other jobs need no HTTP client

    sessions, queue = Sessions(library), JobQueue(library)
    options = job.get_options(DownloadOptions)
    if options.url is None:  # an earlier attempt has finished the download
        return
    if not (viewer := sessions.get_viewer(options.person_id)):
        raise PhaselibError("The account that asked for this link has been removed.")
    uploads = View(library, viewer).uploads
    allowed_hosts = library.get_setting("link_hosts") if sessions.is_required() else None
    with library.create_temporary_directory() as directory:
        tracks, name = download_recording(
            options.url, directory, allowed_hosts, uploads.check_free_space, progress
        )
        path = tracks[0] if len(tracks) == 1 else directory / "muxed"
        if len(tracks) > 1:
            mux_tracks(tracks, path, options.display_url)
        queue.report(job, "Checking the file", 1, None)
        result = uploads.add_file(path, name, options.details)
    queue.update_options(
        job, replace(options, url=None, case_id=result.case_id, is_new=result.is_new)
    )
