"""From a synthetic voice to a timeline, with the real transcriber and the bundled speech models."""

import subprocess
import sys

import av
import numpy as np
import pytest

import phaselib
from benchmarks.support import narration
from phaselib.decoding.editing import Edit
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.library import CaseDetails
from phaselib.library.storage.job_queue import JobQueue, JobSupersededError
from phaselib.media.audio import SAMPLE_RATE, AudioSource
from phaselib.media.recording import probe_recording
from phaselib.pipeline.speech import classify_utterances
from phaselib.procedures import ProcedureRegistry
from phaselib.progress import ignore_progress
from phaselib.speech.hmm import has_hmmlearn
from phaselib.speech.model import OTHER, load_active_model
from phaselib.speech.utterance import Utterance
from phaselib.speech.vad import detect_speech
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import IDLE
from tests.media.segments import write_played_video
from tests.support import (
    add_procedure,
    finish_next_analysis,
    insert_case_row,
    mark_scanned,
    mux_audio,
    parse_json_lines,
    require_hmmlearn,
    run_cli,
    run_jobs,
)
from tests.synthetic import (
    CALOT,
    CLIP,
    PACKAGING,
    PREP,
    list_steps,
    make_canonical_timeline,
    make_timeline,
    write_synthetic_video,
)

pytestmark = pytest.mark.slow

CHOLE = "cholecystectomy"
LINES = {
    20: "Anybody fancy pizza once this list finishes?",
    200: "Pass me the clip applier, I am clipping the duct.",
    380: "The gallbladder goes into the retrieval bag now.",
}


@pytest.fixture(scope="module")
def narrated(tmp_path_factory, cholecystectomy_video):
    """Its sound starts late, and is missing between the sentences."""
    pieces = {
        at: np.r_[narration.synthesize_speech(name, "ljspeech"), np.zeros(SAMPLE_RATE, "f4")]
        for at, name in LINES.items()
    }
    return mux_audio(
        cholecystectomy_video, tmp_path_factory.mktemp("narrated") / "narrated.mkv", pieces
    )


@pytest.fixture
def case_id(view, library_with_model, narrated, tmp_path):
    upload = tmp_path / "upload"
    upload.write_bytes(narrated.read_bytes())
    case_id = view.uploads.add_file(upload, "narrated.mkv", CaseDetails(CHOLE)).case_id
    run_jobs(library_with_model, "analysis")
    return case_id


def classify_texts(procedure, *texts):
    speech_predictions = classify_utterances(
        [Utterance(0, 1, text) for text in texts],
        ProcedureRegistry(resolve_library_directory()).load(procedure),
        resolve_library_directory(),
        ignore_progress,
    )
    return [
        speech_predictions.classes[class_index]
        for class_index in speech_predictions.probabilities.argmax(axis=1)
    ]


def test_analyze_keeps_timestamps_of_sparse_utterances_and_fuses_them(
    capsys, narrated, synthetic_model
):
    [result] = parse_json_lines(
        run_cli(capsys, "analyze", narrated, "--model", synthetic_model, "--json")[1]
    )
    assert (result["signals"], result["warnings"]) == (["video", "speech"], [])
    assert [utterance["start_s"] for utterance in result["transcript"]] == pytest.approx(
        list(LINES), abs=1
    )
    assert [utterance["step"] for utterance in result["transcript"]] == [None, CLIP, PACKAGING]
    assert compute_accuracy(phaselib.Timeline.from_dict(result), make_canonical_timeline()) > 0.93


def test_analyze_with_speech_only_uses_microphone_file_without_video_model(
    cholecystectomy_video, tmp_path
):
    require_hmmlearn()
    lines = [Utterance(2, 6, LINES[200]), Utterance(12, 16, LINES[380])]
    microphone = narration.write_audio(
        tmp_path / "mic.wav", narration.synthesize_room_noise(20), lines, "ljspeech"
    )
    result = phaselib.analyze(
        cholecystectomy_video,
        CHOLE,
        signals="speech",
        microphone=microphone,
        offset_s=100,
        language="en",
    )
    assert list_steps(result.timeline) == [CLIP, PACKAGING]
    assert 106 < result.timeline.segments[1].start_s < 112


def test_analyze_with_speech_only_rejects_recording_without_speech(cholecystectomy_video):
    require_hmmlearn()
    with pytest.raises(phaselib.PhaselibError, match="Nobody speaks"):
        phaselib.analyze(cholecystectomy_video, CHOLE, signals="speech")


def test_classify_utterances_accepts_misspelled_terms_and_ignores_future_steps():
    texts = (
        "Starting the capsule rexus.",
        "On to fecobulsification.",
        "Before the phaco, I always check the tip.",
    )
    assert classify_texts("cataract", *texts) == ["capsulorrhexis", "phacoemulsification", OTHER]
    texts = "Dissecting Calif's triangle.", "Later we will clip.", "Pongo otro clip en el conducto."
    assert classify_texts(CHOLE, *texts) == [CALOT, OTHER, CLIP]


@pytest.mark.parametrize("kind", ["silence", "room", "music"])
def test_find_voice_finds_none_in_silence_noise_or_music(tmp_path, kind):
    under = narration.synthesize_room_noise(70) * (kind != "silence") + narration.synthesize_music(
        70
    ) * (kind == "music")
    path = narration.write_audio(tmp_path / "a.wav", under)
    assert detect_speech(AudioSource.from_microphone(path, path.name, 0, 70)).spans == ()


def test_analyze_imports_no_speech_model_for_recording_without_speech(
    cholecystectomy_video, synthetic_model, tmp_path
):
    path = mux_audio(
        cholecystectomy_video, tmp_path / "a.mp4", {0: narration.synthesize_room_noise(30)}
    )
    script = (
        "import sys, phaselib;"
        f"found = phaselib.analyze({str(path)!r}, model={str(synthetic_model)!r});"
        "print(found.warnings, {'faster_whisper', 'sentence_transformers'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "() set()\n"


def test_analyze_runs_transcriber_in_separate_process(narrated):
    require_hmmlearn()
    script = (
        "import sys, phaselib;"
        f"found = phaselib.analyze({str(narrated)!r}, 'cholecystectomy', signals='speech');"
        "print(len(found.transcript), 'ctranslate2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3 False\n"


def test_analyze_falls_back_to_video_for_invalid_transcriber_or_damaged_audio(
    narrated, cholecystectomy_video, synthetic_model, tmp_path
):
    whole = bytearray(
        mux_audio(
            cholecystectomy_video, tmp_path / "a.mp4", {0: narration.synthesize_room_noise(20)}
        ).read_bytes()
    )
    with av.open(tmp_path / "a.mp4") as mp4:
        for packet in (packet for packet in mp4.demux(audio=0) if packet.size):
            whole[packet.pos : packet.pos + packet.size] = b"\x47" * packet.size
    (tmp_path / "broken.mp4").write_bytes(whole)
    video = phaselib.analyze(narrated, model=synthetic_model, signals="video")
    for path, options, cause in (
        (narrated, {"transcriber": str(tmp_path)}, "is not a faster-whisper model"),
        (tmp_path / "broken.mp4", {}, "sound of broken.mp4 is damaged"),
    ):
        result = phaselib.analyze(path, model=synthetic_model, **options)
        assert list_steps(result.timeline) == list_steps(video.timeline)
        assert cause in " ".join(result.warnings)


def test_speech_job_refines_video_draft_and_keeps_transcript_corrections(view, library, case_id):
    first = view.get_case(case_id)
    assert first.timeline
    assert first.speech.state == "queued"
    run_jobs(library, "speech")
    speech, case = view.transcripts.get_state(case_id), view.get_case(case_id)
    assert list(speech.tracks) == ["video", *["speech"] * has_hmmlearn(), "both"]
    assert speech.language == "en"
    assert (speech.tracks["video"], speech.tracks["both"]) == (first.timeline, case.timeline)
    assert case.revision != first.revision
    assert not case.confirmed

    for line, text in zip(speech.utterances, ("", "Nice weather today.", ""), strict=True):
        view.transcripts.correct(case, line.id, text)
    view.analyze([case_id])
    run_jobs(library, "analysis", "speech")
    assert [utterance.text for utterance in view.transcripts.get_state(case_id).utterances] == [
        "Nice weather today."
    ]
    assert view.get_case(case_id).timeline == first.timeline


@pytest.mark.parametrize("confirmed", [False, True])
def test_speech_job_keeps_manual_edits(view, library, case_id, confirmed):
    session = view.editor.open(view.get_case(case_id))
    session = view.editor.edit(case_id, session.version, session.work, Edit("move", 60, IDLE, 50))
    if confirmed:
        view.editor.confirm(case_id, session.version, session.work, False)
    before = view.get_case(case_id)
    run_jobs(library, "speech")
    assert view.get_case(case_id).revision == before.revision
    assert view.transcripts.get_state(case_id).utterances


def test_remove_audio_erases_audio_and_transcript_of_upload(view, library, case_id):
    run_jobs(library, "scan", "speech")
    view.transcripts.transcribe(view.get_case(case_id), None, 0)
    running = JobQueue(library).claim("speech")
    view.transcripts.remove_audio(view.get_case(case_id))
    assert not view.playback.get_source(case_id).keeps_audio
    with pytest.raises(JobSupersededError):
        JobQueue(library).report(running, "", 0, 0)
    view.analyze([case_id])
    run_jobs(library, "scan", "analysis", "speech")
    case = view.get_case(case_id)
    assert not view.transcripts.get_state(case_id).utterances
    assert view.playback.get_source(case_id)
    assert case.parts[0].verify_path()
    assert b"pizza" not in (library.root / "library.sqlite").read_bytes()
    for path in library.get_case_directory(case_id).iterdir():
        with av.open(path) as container:
            assert not container.streams.audio
    with pytest.raises(phaselib.PhaselibError, match="has been removed"):
        view.transcripts.transcribe(case, None, 0)


def test_remove_audio_keeps_external_file_and_serves_it_without_audio(view, library, tmp_path):
    path = mux_audio(
        write_synthetic_video(tmp_path / "a.mp4", make_timeline((PREP, 4))),
        tmp_path / "b.mp4",
        {0: narration.synthesize_room_noise(4)},
    )
    content, case_id = (
        path.read_bytes(),
        view.recording_importer.add_by_path(path, CaseDetails(CHOLE)).case_id,
    )
    mark_scanned(library, case_id)
    finish_next_analysis(library, length_s=4)
    assert probe_recording(write_played_video(view, case_id, tmp_path / "before.mp4")).has_audio
    view.transcripts.remove_audio(view.get_case(case_id))
    run_jobs(library, "scan")
    with av.open(write_played_video(view, case_id, tmp_path / "after.mp4")) as served:
        assert not served.streams.audio
        assert path.read_bytes() == content


def test_speech_training_learns_local_phrases_and_ignores_unrelated_ones(view, library):
    hernia = library.procedures.load(add_procedure(library.root))
    texts = "Bring the orange gizmo.", "Time for the wombat.", "Fetch me the sock."
    texts_by_step = dict(zip(hernia.step_ids, texts, strict=True))
    truth = make_timeline(*((step, 100) for step in texts_by_step), procedure=hernia)
    for name in "abcd":
        case_id = insert_case_row(view, name, truth)
        lines = [
            (
                case_id,
                at,
                at + 2,
                texts_by_step[truth.get_steps_at(at)] if at % 50 else "What a lovely hat.",
            )
            for at in range(0, 300, 25)
        ]
        with library.begin_write() as db:
            db.execute("INSERT INTO speech (case_id, transcribed) VALUES (?, 1)", (case_id,))
            db.executemany("INSERT INTO utterances VALUES (NULL, ?, ?, ?, ?, NULL)", lines)
    view.speech_models.train(hernia.id)
    run_jobs(library, "training")
    about = view.speech_models.get_trained(hernia.id).metadata
    assert about["own"] == {"right": 24, "wrong": 0}
    assert about["plain"]["right"] < 24
    view.speech_models.activate(hernia.id)
    assert classify_texts(hernia.id, *texts, "What a lovely hat.") == [*texts_by_step, OTHER]
    view.speech_models.deactivate(hernia.id)
    with pytest.raises(phaselib.PhaselibError, match="no speech model"):
        load_active_model(hernia, library.root)
