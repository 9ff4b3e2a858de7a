"""Submission of analysis jobs to a Dask cluster, and storage of their results."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from phaselib import __version__
from phaselib.errors import PhaselibError, describe_failure
from phaselib.jobs.background import POLL_INTERVAL_S, BackgroundThread
from phaselib.jobs.case_analysis import CaseInput
from phaselib.jobs.cluster_task import AnalysisTask, run_analysis_task
from phaselib.library import Job, Library
from phaselib.library.job_options import AnalysisOptions
from phaselib.library.job_results import JobResults
from phaselib.library.storage.job_queue import CRASH_MESSAGE, JobQueue, JobSupersededError
from phaselib.vision.manifest import MANIFEST, WEIGHTS
from phaselib.vision.registry import ModelRegistry


def is_confidential(address: str) -> bool:
    """Return whether traffic to a Dask address is encrypted, or never leaves this computer."""
    import psutil

    url = urlsplit(address if "://" in address else f"tcp://{address}")
    local_hosts = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    local_hosts |= {"localhost", socket.gethostname().lower()}
    return url.scheme in ("tls", "wss", "inproc") or url.hostname in local_hosts


class Cluster(BackgroundThread):
    """Submits queued analysis jobs inside a `with` block, one for each worker thread."""

    def __init__(self, library: Library, address: str) -> None:
        if not is_confidential(address):
            raise PhaselibError(
                f"Stills of patients would reach {address} unencrypted. Set the cluster up with "
                "TLS, and give its address as tls://HOST:PORT."
            )
        try:
            import distributed
        except ImportError as error:
            raise PhaselibError("A cluster needs Dask. Install phaselib's extra `dask`.") from error
        try:
            client_class: Any = distributed.Client
            self._client = client_class(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PhaselibError(f"No Dask scheduler answers at {address}.") from error
        except (TypeError, RuntimeError) as error:
            raise PhaselibError(f"Dask's TLS settings do not fit {address}: {error}") from error
        self._library, self._queue = library, JobQueue(library)
        self._jobs_by_future: dict[Any, tuple[Job, JobResults]] = {}
        self._error_message: str | None = None

    def check(self) -> None:
        """Raise `PhaselibError` if the submitting thread has stopped with an error."""
        if self._error_message:
            raise PhaselibError(
                f"The cluster was lost. Run the command again. {self._error_message}"
            )

    def _run(self) -> None:
        try:
            while not self._stop.wait(POLL_INTERVAL_S):
                for future in [future for future in self._jobs_by_future if future.done()]:
                    self._store_result(future, *self._jobs_by_future[future])
                    del self._jobs_by_future[future]
                thread_counts = self._client.nthreads()
                if insecure_workers := [
                    worker for worker in thread_counts if not is_confidential(worker)
                ]:
                    raise PhaselibError(f"The worker {insecure_workers[0]} does not use TLS.")
                free_thread_count = sum(thread_counts.values()) - len(self._jobs_by_future)
                while free_thread_count > 0 and (
                    job := self._queue.claim("analysis", on_cluster=True)
                ):
                    with suppress(JobSupersededError):
                        self._submit(job)
                    free_thread_count -= 1
        except Exception as error:
            self._error_message = str(error) or type(error).__name__
        finally:
            for job, _ in self._jobs_by_future.values():
                self._queue.end(job, "queued")
            self._client.close()

    def _submit(self, job: Job) -> None:
        results = JobResults(self._library, job)
        case, anyway = CaseInput.from_case(results.case), job.get_options(AnalysisOptions).anyway
        try:
            task = AnalysisTask(__version__, case, anyway, self._read_model_files())
        except OSError as error:
            self._queue.end(job, "failed", describe_failure(error))
            return
        self._queue.report(job, "On the cluster", 0, None)
        self._jobs_by_future[self._client.submit(run_analysis_task, task, pure=False)] = (
            job,
            results,
        )

    def _read_model_files(self) -> dict[str, bytes]:
        """Return the custom procedures and active models, by their paths in a new library."""
        root = self._library.root
        files: dict[str, Path] = {}
        for procedure, directory in ModelRegistry(root).get_active_directories().items():
            files |= {
                f"models/{procedure}/{name}": directory / name for name in (MANIFEST, WEIGHTS)
            }
        files |= {f"procedures/{path.name}": path for path in root.glob("procedures/*.toml")}
        return {name: path.read_bytes() for name, path in files.items()}

    def _store_result(self, future: Any, job: Job, results: JobResults) -> None:
        if future.cancelled():
            raise PhaselibError("Its scheduler has gone.")
        if error := future.exception():  # Dask has already retried on other workers
            message = (
                CRASH_MESSAGE if type(error).__name__ == "KilledWorker" else describe_failure(error)
            )
            self._queue.end(job, "failed", message)
            return
        properties, stills, result = future.result()
        with suppress(JobSupersededError):
            results.save_properties(properties)
            results.save_stills(stills)
            results.finish_analysis(properties, result)
