"""The jobs that read one case's recording."""

from phaselib.jobs.case_analysis import (
    CaseInput,
    analyze_case,
    extract_missing_stills,
    get_recording_properties,
    scan_case,
)
from phaselib.library import Job, Library
from phaselib.library.job_options import AnalysisOptions, GalleryOptions
from phaselib.library.job_results import JobResults
from phaselib.media.audio_removal import LossyRemovalError, write_without_audio
from phaselib.media.probe_cache import probe_files
from phaselib.media.recording import Recording
from phaselib.pipeline.video import get_features_path
from phaselib.progress import Progress
from phaselib.vision.devices import run_with_cpu_fallback
from phaselib.vision.feature_cache import read_features
from phaselib.vision.loading import LOADING_STAGE
from phaselib.vision.registry import ModelRegistry


def run_analysis_job(library: Library, job: Job, progress: Progress) -> None:
    results, recording = _inspect_case(library, job, progress)
    case, anyway = results.case, job.get_options(AnalysisOptions).anyway
    features_directory = library.get_features_directory(case.id)
    registry = ModelRegistry(library.root)
    result = analyze_case(
        CaseInput.from_case(case), recording, registry, anyway, features_directory, progress
    )
    results.finish_analysis(get_recording_properties(recording), result)
    library.evict_feature_cache()


def run_scan_job(library: Library, job: Job, progress: Progress) -> None:
    """Read the recording, delete audio that is marked as removed, and scan it if necessary."""
    results, recording = _inspect_case(library, job, progress)
    case = results.case
    removal_error = None
    if case.audio_removed and case.uploaded and recording.has_audio:
        progress("Removing the sound", 0)
        for part, (_, part_recording) in zip(case.parts, recording.parts, strict=True):
            try:
                if part.uploaded and part_recording.has_audio:
                    with results.write_silent_upload(part) as target:
                        write_without_audio(part_recording, target)
            except LossyRemovalError as error:  # the case must still be scanned
                removal_error = error
        results, recording = _inspect_case(library, job, progress)
    if not results.case.is_scanned:
        registry = ModelRegistry(library.root)
        results.save_scan(scan_case(case.procedure, recording, registry, progress))
    if removal_error:
        raise removal_error


def run_gallery_job(library: Library, job: Job, progress: Progress) -> None:
    results, recording = _inspect_case(library, job, progress)
    case = results.case
    installed_model = ModelRegistry(library.root).find_by_name(
        job.get_options(GalleryOptions).model_id
    )

    def create_samples() -> None:
        progress(LOADING_STAGE, 0)
        from phaselib.pipeline.gradcam import make_gallery  # these import torch
        from phaselib.vision.model import Model

        model = Model.load(installed_model, progress)
        features_path = get_features_path(library.get_features_directory(case.id), model.manifest)
        features = read_features(features_path) if features_path else None
        assert case.timeline
        samples = make_gallery(
            recording.apply_trim(case.trim),
            case.timeline,
            case.redaction,
            model,
            features,
            progress,
        )
        results.finish_gallery(model.manifest.name, samples)

    run_with_cpu_fallback(create_samples)


def _inspect_case(library: Library, job: Job, progress: Progress) -> tuple[JobResults, Recording]:
    """Probe the job's recording, and store its properties and any missing stills."""
    results = JobResults(library, job)
    progress("Reading the recording", 0)
    recording = probe_files(results.case.parts, library.probe_cache)
    results.save_properties(get_recording_properties(recording))
    # Reload the case, since saving the properties may have corrected its masks and stills.
    results = JobResults(library, job)
    case = results.case
    results.save_stills(
        extract_missing_stills(
            case.redaction, recording, case.timeline, results.list_still_times_s()
        )
    )
    return results, recording
