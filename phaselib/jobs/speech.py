"""The jobs that refine a draft with speech, and that train a speech model."""

from phaselib.decoding.decoder import decode
from phaselib.errors import PhaselibError
from phaselib.library import Case, Job, Library
from phaselib.library.cases.evidence import get_case_prior, load_evidence
from phaselib.library.cases.transcripts import Transcripts, TranscriptState
from phaselib.library.job_options import SpeechOptions, TrainingOptions
from phaselib.library.job_results import JobResults, SpeechResults
from phaselib.library.model_store import ModelStore, SpeechModelStore
from phaselib.media.probe_cache import probe_files
from phaselib.pipeline.analysis import VideoDraft, analyze_speech, start_transcription
from phaselib.pipeline.speech import TranscriptionOptions
from phaselib.progress import Progress
from phaselib.speech.hmm import has_hmmlearn
from phaselib.speech.utterance import Transcript


def run_speech_job(library: Library, job: Job, progress: Progress) -> None:
    case, transcripts = JobResults(library, job).case, Transcripts(library)
    results, initial_state = SpeechResults(library, job, case), transcripts.get_state(case.id)
    if job.get_options(SpeechOptions).force or not initial_state.transcribed:
        results.save_transcript(_transcribe_case(library, case, initial_state, progress))
    utterances = transcripts.get_state(case.id).utterances
    if not (case.procedure and (utterances or initial_state.tracks)):
        return
    video_draft = _decode_video_alone(library, case)
    predictions, fused = analyze_speech(
        utterances, library.procedures.load(case.procedure), video_draft, library.root, progress
    )
    has_speech_track = case.length_s and has_hmmlearn()
    timelines = {
        "video": video_draft.timeline if video_draft else None,
        "speech": predictions.decode_timeline(case.length_s) if has_speech_track else None,
        "both": fused.timeline if fused else None,
    }
    results.finish(
        predictions.label_utterances(),
        {name: timeline for name, timeline in timelines.items() if timeline},
        predictions.to_evidence(),
        fused.video_weight if fused else 1.0,
    )


def run_speech_training_job(library: Library, job: Job, progress: Progress) -> None:
    from phaselib.speech.adaptation import adapt  # imports scikit-learn

    procedure = library.procedures.load(job.get_options(TrainingOptions).procedure)
    transcripts = Transcripts(library)
    transcribed_cases = {
        case.id: (case.timeline, utterances)
        for case in ModelStore(library).list_confirmed_cases(procedure.id)
        if case.timeline and (utterances := transcripts.get_state(case.id).utterances)
    }
    SpeechModelStore(library).install(procedure.id, adapt(procedure, transcribed_cases, progress))


def _decode_video_alone(library: Library, case: Case) -> VideoDraft | None:
    evidence = load_evidence(library, case.id, weighted=False).get("video")
    if not (case.timeline and evidence and (prior := get_case_prior(library, case))):
        return None
    end_s, out_of_view = case.end_s or case.length_s, case.timeline.out_of_view
    timeline = decode(prior, [evidence], end_s, (), case.start_s, out_of_view).timeline
    return VideoDraft(prior, evidence, timeline, case.start_s)


def _transcribe_case(
    library: Library, case: Case, state: TranscriptState, progress: Progress
) -> Transcript:
    progress("Listening for speech", 0)
    microphone_path = library.get_microphone_path(case.id) if state.microphone else None
    offset_s = state.offset_s if microphone_path else 0
    options = TranscriptionOptions(state.chosen_language, None, microphone_path, offset_s)
    recording = probe_files(case.parts, library.probe_cache).apply_trim(case.trim)
    if not (audio := options.get_audio(recording, state.microphone)) and state.transcribed:
        raise PhaselibError(f"{recording.name} has no sound.")
    with start_transcription(audio, options, progress, case.start_s) as transcribe:
        transcript = transcribe()
    recording.check_unchanged()
    return transcript
