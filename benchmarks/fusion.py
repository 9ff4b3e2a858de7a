"""Video, speech and both, on real operations with synthetic narration and unseen video models."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.support import narration
from benchmarks.support.harness import Options, parse_options
from benchmarks.support.held_out import iter_folds, train_weak_model
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.media.audio import AudioSource, Samples
from phaselib.pipeline.fusion import fuse, fuse_equally
from phaselib.pipeline.speech import TranscriptionOptions, classify_utterances, transcribe_audio
from phaselib.pipeline.video import VideoAnalysis, analyze_video
from phaselib.procedures import load_bundled_procedure
from phaselib.progress import ignore_progress
from phaselib.speech.predictions import SpeechPredictions
from phaselib.speech.sentences import generate_examples
from phaselib.speech.utterance import Utterance
from phaselib.speech.vad import detect_speech
from phaselib.system.paths import resolve_library_directory
from phaselib.timeline import Timeline

PROCEDURE = load_bundled_procedure("cholecystectomy")

_EVERY_S = 20
_VOICES = ("ljspeech", "es", "john", "es")
_WEAK_FROM_EVERY = (3, 12)


def main(options: Options) -> None:
    print(f"Longest run of words shared with the training set: {_find_longest_shared_ngram()}")
    weak_models = {
        f"weakened (1 still in {n})": train_weak_model(options, n) for n in _WEAK_FROM_EVERY
    }
    tables: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed, ((case, model), voice) in enumerate(zip(iter_folds(options), _VOICES, strict=False)):
        truth, recording = case.timeline, case.probe()
        utterances = narration.build_script(truth, voice, _EVERY_S, seed)
        speech_predictions = classify_audio(
            narration.synthesize_room_noise(truth.duration_s, seed), utterances, voice
        )
        print(
            f"{case.name}, {voice}: {len(utterances)} sentences spoken, "
            f"{len(speech_predictions.transcript)} written down"
        )
        video = analyze_video(recording, model)
        analyses = {"unseen": video} | {
            name: analyze_video(recording, weak_model) for name, weak_model in weak_models.items()
        }
        for name, analysis in analyses.items():
            for signals, timeline in _build_timelines(analysis, speech_predictions):
                tables[f"{name} video model"][signals].append(compute_accuracy(timeline, truth))
        control_scores = tables["unseen video model, with nothing useful to hear"]
        control_scores["video"].append(compute_accuracy(video.timeline, truth))
        for kind, predictions in _list_uninformative_audio(truth, voice, seed):
            control_scores[kind].append(
                compute_accuracy(dict(_build_timelines(video, predictions))["ours"], truth)
            )
            print(f"  {kind}: {len(predictions.transcript)} utterances")
    for title, rows in tables.items():
        print(f"\n{title:50}  mean   each operation")
        for name, scores in rows.items():
            print(f"  {name:48} {mean(scores):6.2%}", *(f"{score:7.2%}" for score in scores))


def classify_audio(
    background: Samples, utterances: list[Utterance], voice: str
) -> SpeechPredictions:
    with TemporaryDirectory() as directory:
        path = narration.write_audio(Path(directory, "sound.wav"), background, utterances, voice)
        audio = AudioSource.from_microphone(path, path.name, 0, np.inf)
        transcript = transcribe_audio(
            audio, detect_speech(audio), TranscriptionOptions(), ignore_progress
        )
    return classify_utterances(
        transcript.utterances, PROCEDURE, resolve_library_directory(), ignore_progress
    )


def _build_timelines(
    video: VideoAnalysis, speech_predictions: SpeechPredictions
) -> Iterator[tuple[str, Timeline]]:
    yield "video", video.timeline
    if alone := speech_predictions.decode_timeline(video.timeline.duration_s):
        yield "speech", alone
    yield "the paper's fusion", fuse_equally(video.decoding, speech_predictions)
    fused = fuse(video.manifest.prior, video.evidence["video"], video.timeline, speech_predictions)
    yield "ours", fused.timeline


def _list_uninformative_audio(
    truth: Timeline, voice: str, seed: int
) -> Iterator[tuple[str, SpeechPredictions]]:
    room = narration.synthesize_room_noise(truth.duration_s, seed)
    chatter = narration.build_script(truth, voice, 2 * _EVERY_S, seed, small_talk_only=True)
    yield "small talk", classify_audio(room, chatter, voice)
    yield "music", classify_audio(room + narration.synthesize_music(truth.duration_s), [], voice)
    yield "beeps", classify_audio(room, [], voice)
    yield "silence", classify_audio(0 * room, [], voice)


def _find_longest_shared_ngram() -> int:
    def list_ngrams(text: str) -> set[tuple[str, ...]]:
        words = re.findall(r"[^\W_]+", text.lower())
        return {tuple(words[a:b]) for b in range(len(words) + 1) for a in range(b)}

    learned = {run for example in generate_examples(PROCEDURE) for run in list_ngrams(example.text)}
    spoken = (
        line
        for voice in set(_VOICES)
        for step_lines in narration.read_lines(voice).values()
        for line in step_lines
    )
    return max(len(run) for line in spoken for run in list_ngrams(line) & learned)


if __name__ == "__main__":
    main(parse_options(__doc__))
