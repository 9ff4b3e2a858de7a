"""Synthetic narration: voices over the noise of an operating room."""

import subprocess
import wave
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice
from scipy.signal import lfilter, resample_poly

from benchmarks.support.synthetic_video import run_ffmpeg
from phaselib.media.audio import SAMPLE_RATE, Samples
from phaselib.network.model_hub import limit_timeouts
from phaselib.speech.utterance import Utterance
from phaselib.timeline import Timeline

VOICES = ("ljspeech", "john", "es")
"""Two of Piper's, and espeak-ng's Spanish."""
SMALL_TALK, ANOTHER_STEP = "small talk", "another step"

_LOUDNESS, _NOISE = 0.06, 0.006


def read_lines(voice: str) -> dict[str, list[str]]:
    lines_by_step, heading = defaultdict(list), ""
    for line in Path(__file__).with_name("narration.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            heading = line.strip("[]")
        elif " | " in line:
            lines_by_step[heading].append(line.split(" | ")[voice == "es"])
    return lines_by_step


def build_script(
    truth: Timeline, voice: str, interval_s: float, seed: int, small_talk_only: bool = False
) -> list[Utterance]:
    """Return sentences, of which 40% are off-topic and 10% describe another step."""
    rng, utterances, time_s = np.random.default_rng(seed), list[Utterance](), 2.0
    kinds: list[str | None] = []
    while time_s < truth.duration_s - 6:
        kinds = kinds or [
            *rng.permutation(np.array([SMALL_TALK] * 4 + [ANOTHER_STEP] + [None] * 5))
        ]
        kind = SMALL_TALK if small_talk_only else kinds.pop()
        step = str(truth.get_steps_at(time_s + 1))
        text = str(rng.choice(read_lines(voice)[kind or step]))
        end_s = time_s + len(synthesize_speech(text, voice)) / SAMPLE_RATE
        utterances.append(Utterance(time_s, end_s, text, None if kind else step))
        time_s = end_s + 1 + rng.exponential(max(interval_s - 1 - (end_s - time_s), 0.1))
    return utterances


@cache
def synthesize_speech(text: str, voice: str) -> Samples:
    with TemporaryDirectory() as directory:
        path = str(Path(directory, "said.wav"))
        if voice in VOICES[:2]:
            with wave.open(path, "wb") as file:
                _load_voice(voice).synthesize_wav(text, file)
        else:
            subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", path, text], check=True)
        with wave.open(path) as file:
            pcm, rate = np.frombuffer(file.readframes(-1), np.int16), file.getframerate()
    samples = resample_poly(pcm.astype(float), SAMPLE_RATE, rate)
    loud = np.flatnonzero(abs(samples) > 0.02 * abs(samples).max())
    samples = samples[loud[0] : loud[-1]]
    return np.asarray(_LOUDNESS * samples / samples.std(), np.float32)


def synthesize_room_noise(duration_s: float, seed: int = 0) -> Samples:
    """Ventilation and hum 20 dB under the voice, a pulse monitor, and suction now and then."""
    rng, count = np.random.default_rng(seed), round(duration_s * SAMPLE_RATE)
    times_s = np.arange(count) / SAMPLE_RATE
    air = lfilter([1], [1, -0.9], rng.standard_normal(count, np.float32))
    noise = _NOISE * (air / air.std() + 0.4 * np.sin(2 * np.pi * 100 * times_s))
    noise += 0.03 * np.sin(2 * np.pi * 880 * times_s) * (times_s % 0.85 < 0.12)
    noise += 0.015 * rng.standard_normal(count, np.float32) * (times_s % 47 > 44.5)
    return np.asarray(noise, np.float32)


def synthesize_music(duration_s: float) -> Samples:
    """Plucked chords and a drum."""
    rng, times_s = np.random.default_rng(0), np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    notes = 220 * 2 ** (np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) / 12)

    def synthesize_beat() -> Samples:
        pitches = np.outer(rng.choice(notes, 3), np.arange(1, 6)).reshape(-1, 1)
        chord = (np.sin(2 * np.pi * pitches * times_s) * 220 / pitches).sum(axis=0)
        drum = rng.standard_normal(len(times_s)) * np.exp(-40 * times_s)
        return np.asarray(0.04 * (chord * np.exp(-4 * times_s) + drum), np.float32)

    return np.resize(
        np.concatenate([synthesize_beat() for _ in range(120)]), round(duration_s * SAMPLE_RATE)
    )


def write_audio(
    path: Path, under: Samples, utterances: Sequence[Utterance] = (), voice: str = ""
) -> Path:
    samples = under.copy()
    for utterance in utterances:
        stretch = samples[round(utterance.start_s * SAMPLE_RATE) :][
            : len(speech_samples := synthesize_speech(utterance.text, voice))
        ]
        stretch += speech_samples[: len(stretch)]
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return path


def _load_voice(voice: str) -> PiperVoice:
    """Load a voice. Piper seeds its noise on loading, so a new instance is deterministic."""
    onnxruntime.set_seed(0)
    stem = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    limit_timeouts()
    model, config = (
        hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in ("", ".json")
    )
    return PiperVoice.load(model, config)


def mux_audio(video_path: Path, audio: Path) -> Path:
    """With 48 kHz stereo AAC, as recorders write it."""
    target = audio.with_suffix(".mp4")
    options = ["-c:v", "copy", "-c:a", "aac", "-aac_coder", "fast", "-ar", "48000", "-ac", "2"]
    run_ffmpeg("-i", video_path, "-i", audio, *options, target)
    return target
