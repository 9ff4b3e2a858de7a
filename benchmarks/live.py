"""Live against offline labels on held-out operations, and a one-hour replay in Chromium."""

import time
from itertools import pairwise
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.support.browser import launch_detached_chromium, start_recording, write_camera_file
from benchmarks.support.harness import Options, measure_resident_mb, parse_options
from benchmarks.support.held_out import (
    STORED_EVERY_S,
    analyze_frames,
    iter_folds,
    read_stored_frames,
)
from benchmarks.support.server import run_server
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.library import Library, View
from phaselib.live.worker import LivePredictor
from phaselib.timeline import Span
from phaselib.training.dataset import LabeledCase
from phaselib.vision.model import Model

_HEADINGS = (
    "                picture to label, ms   oldest        memory, MB\n"
    " until  labels  median     99%    most   shown  server   model     tab"
)
_LISTEN = "window.labels = []; addEventListener('phaselib-label', (e) => labels.push(e.detail))"


def main(options: Options) -> None:
    unseen = list(iter_folds(options))
    print(f"{'':10}{'live':>7}{'offline':>9}  changes of label (true)")
    scores = [_compare(case, model, 10 if options.small else None) for case, model in unseen]
    print(
        f"{'mean':10}{mean(score[0] for score in scores):7.1%}"
        f"{mean(score[1] for score in scores):9.1%}",
        flush=True,
    )
    case, model = max(unseen, key=lambda fold: fold[0].timeline.duration_s)
    _replay(case, model, *((2, 10) if options.small else (6, 600)))


def _compare(case: LabeledCase, model: Model, max_count: int | None) -> tuple[float, float]:
    """Score each second by the label displayed at that time, without later revisions."""
    frames, predictor, displayed = read_stored_frames(case, max_count), LivePredictor(model), []
    for number, pixels in enumerate(frames):
        predictor.add_frame(number * STORED_EVERY_S, pixels)
        so_far = predictor.decoder.timeline
        displayed += [so_far.segments[-1].step if so_far else ""] * STORED_EVERY_S
    seconds = np.arange(min(len(displayed), int(case.timeline.duration_s)))
    truth = case.timeline.get_steps_at(seconds)
    live = float((np.array(displayed)[seconds] == truth).mean())
    offline = float((analyze_frames(frames, model).get_steps_at(seconds) == truth).mean())
    changes = sum(one != next_one for one, next_one in pairwise(displayed))
    print(f"{case.name:10}{live:7.1%}{offline:9.1%}  {changes} ({len(case.timeline.segments) - 1})")
    return live, offline


def _replay(case: LabeledCase, model: Model, rounds: int, round_s: int) -> None:
    with TemporaryDirectory() as name:
        directory, count = Path(name), rounds * round_s // STORED_EVERY_S + 20
        camera = write_camera_file(
            read_stored_frames(case, count), STORED_EVERY_S, (854, 480), directory / "c.mjpeg"
        )
        model.save(directory / "library" / "models" / "cholecystectomy")
        view, right = View(Library(directory / "library")), []
        with (
            run_server(directory / "library") as server,
            launch_detached_chromium(camera, directory / "profile") as tab,
        ):
            with tab() as page:
                start_recording(page, server.url)
                page.evaluate(_LISTEN)
                page.wait_for_function("labels.splice(0).length")
            print(_HEADINGS)
            for number in range(1, rounds + 1):
                time.sleep(round_s)
                tab_mb = _measure_tab_mb()
                with tab() as page:
                    labels = page.evaluate("labels.splice(0)")
                taken_s, displayed_s = (
                    np.array([label[key] for label in labels]) for key in ("taken_s", "shown_s")
                )
                right += list(
                    case.timeline.get_steps_at(taken_s) == [label.get("step") for label in labels]
                )
                elapsed_s = np.quantile(1000 * (displayed_s - taken_s), [0.5, 0.99, 1])
                oldest = 1000 * (displayed_s[1:] - taken_s[:-1]).max()
                web_mb = measure_resident_mb(server.pid, children=False)
                memory = (web_mb, measure_resident_mb(server.pid) - web_mb, tab_mb)
                figures = "".join(
                    f"{value:8.0f}" for value in (len(labels), *elapsed_s, oldest, *memory)
                )
                print(f"{number * round_s:4} s{figures}", flush=True)
            with tab() as page:
                page.get_by_role("button", name="Stop and save").click()
                page.get_by_text("Saved as a case").wait_for()
            while (saved := view.list_cases()[0]).status == "working":
                time.sleep(0.5)
    assert saved.timeline, saved.analysis
    truth = case.timeline.apply_trim(Span(0, saved.length_s))
    print(
        f"{case.name} through the browser: {np.mean(right):.1%} live, and "
        f"{compute_accuracy(saved.timeline, truth):.1%} for the saved case of "
        f"{saved.length_s:.0f} s"
    )


def _measure_tab_mb() -> float:
    renderers = (
        process
        for process in psutil.Process().children(True)
        if "--type=renderer" in " ".join(process.cmdline())
    )
    return max(measure_resident_mb(renderer.pid, children=False) for renderer in renderers)


if __name__ == "__main__":
    main(parse_options(__doc__))
