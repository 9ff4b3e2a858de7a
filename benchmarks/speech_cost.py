"""The cost of speech analysis, with noise only and with five minutes of speech in thirty."""

import json
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.support import narration
from benchmarks.support.harness import Options, Run, parse_options, run_module
from benchmarks.support.synthetic_video import DEFAULT_DURATION_S, make_full_hd
from phaselib import read_timelines
from phaselib.speech.utterance import Utterance

_UTTERANCE_INTERVAL_S = 16


def main(options: Options) -> None:
    truths = read_timelines(options.cholecystectomy / "timelines.csv", "cholecystectomy")
    duration_s = 20 if options.small else DEFAULT_DURATION_S
    [silent] = make_full_hd(options.timed_operation, duration_s, [1])
    with TemporaryDirectory() as name:
        directory = Path(name)
        noisy = narration.mux_audio(
            silent,
            narration.write_audio(
                directory / "room.wav", narration.synthesize_room_noise(duration_s)
            ),
        )
        runs = [[_analyze(path).seconds for path in (silent, noisy)] for _ in range(3)]
        without_s, with_s = map(median, zip(*runs, strict=True))
        print(
            f"no sound {without_s:.1f} s, no speech {with_s:.1f} s: {with_s / without_s - 1:+.1%}"
        )

        utterances = narration.build_script(truths["video03"], "ljspeech", _UTTERANCE_INTERVAL_S, 0)
        for minutes in (1,) if options.small else (30, 90):
            excerpt_utterances = [
                utterance for utterance in utterances if utterance.end_s < 60 * minutes
            ]
            path = narration.write_audio(
                directory / "talk.wav",
                narration.synthesize_room_noise(60 * minutes),
                excerpt_utterances,
                "ljspeech",
            )
            recording = options.cholecystectomy / "surgeries" / "video03.mp4"
            run = _analyze(
                recording,
                "--procedure",
                "cholecystectomy",
                "--signals",
                "speech",
                "--microphone",
                path,
            )
            print(
                f"{minutes} min with "
                f"{sum(utterance.duration_s for utterance in excerpt_utterances) / 60:.1f} "
                "min of talk: "
                f"{run.seconds:.0f} s, {run.peak_mb:.0f} MB, "
                f"{_describe_timing(excerpt_utterances, run)}"
            )


def _analyze(recording: Path, *arguments: object) -> Run:
    return run_module("phaselib", "analyze", recording, "--json", *arguments)


def _describe_timing(utterances: list[Utterance], run: Run) -> str:
    starts_s = np.array([stored["start_s"] for stored in json.loads(run.output)["transcript"]])
    off_s = np.array([abs(starts_s - utterance.start_s).min() for utterance in utterances])
    return f"{(off_s < 1).sum()} of {len(utterances)} sentences start within 1 s"


if __name__ == "__main__":
    main(parse_options(__doc__))
