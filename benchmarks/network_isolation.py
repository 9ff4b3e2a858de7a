"""Every connection that an analysis and a visit to every page make, once models are fetched.

strace lists the server's and its children's system calls, so native libraries count too.
"""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import Page

from benchmarks.pages import READY
from benchmarks.support import narration
from benchmarks.support.browser import (
    add_owner_cookie,
    launch_chromium,
    start_recording,
    write_camera_file,
)
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.server import SERVE, run_server
from phaselib import read_timelines
from phaselib.library import CaseDetails, CaseFilter, Library, View
from phaselib.media.frames import read_frames
from phaselib.media.recording import probe_recording

_TRACED = "trace=connect,sendto,sendmsg,sendmmsg"


def main(options: Options) -> None:
    with TemporaryDirectory() as name:
        directory, requested_urls = Path(name), []
        view = View(library := Library(directory / "library"))
        if not options.small:
            run_module("phaselib", "doctor", "--fetch")
        frames = (
            frame.pixels for frame in read_frames(probe_recording(options.clips[0]), range(3), 640)
        )
        camera = write_camera_file(frames, 1, (640, 360), directory / "camera.mjpeg")
        recording = options.clips[0] if options.small else _write_narrated_video(options, directory)
        tracing = ("strace", "-f", "--seccomp-bpf", "-e", _TRACED, "-o", str(directory / "trace"))
        with (
            run_server(library.root, (*tracing, *SERVE)) as server,
            launch_chromium(camera) as browser,
        ):
            page = add_owner_cookie(browser.new_page(base_url=server.url))
            page.set_default_timeout(300_000)
            page.on("request", lambda request: requested_urls.append(request.url))
            surgeon = view.roster.save(None, "Trainee A", "Trainee", 1)
            case_id = view.recording_importer.add_by_path(
                recording, CaseDetails(None, surgeon)
            ).case_id
            while (case := view.get_case(case_id)) and any(
                job and job.active for job in (case.analysis, case.speech)
            ):
                time.sleep(0.5)
            assert (
                case
                and case.timeline
                and (options.small or view.transcripts.get_state(case_id).tracks)
            )
            _visit(page, case_id)
            while view.list_cases(CaseFilter(status="working")):
                time.sleep(0.5)
            psutil.Process(server.pid).children()[0].terminate()
            psutil.Process(server.pid).wait()
        trace = (directory / "trace").read_text()
    reached = re.findall(r".*sa_family=AF_INET.*", trace)
    foreign = [url for url in requested_urls if not url.startswith((server.url, "data:", "blob:"))]
    assert "sendto(" in trace and not reached and not foreign, (reached, foreign)
    print(
        f"The server opened no connection, and the browser's {len(requested_urls)} requests "
        "all went to it."
    )


def _write_narrated_video(options: Options, directory: Path) -> Path:
    truths = read_timelines(options.cholecystectomy / "timelines.csv", "cholecystectomy")
    utterances = narration.build_script(truth := truths[options.operation.stem], "ljspeech", 120, 0)
    audio = narration.write_audio(
        directory / "a.wav",
        narration.synthesize_room_noise(truth.duration_s),
        utterances,
        "ljspeech",
    )
    return narration.mux_audio(options.operation, audio)


def _visit(page: Page, case_id: str) -> None:
    for title, ready in READY.items():
        page.goto(f"/{title.lower().removeprefix('home')}?case={case_id}")
        page.locator(ready if title == "Gallery" else "h1").first.wait_for()
        page.wait_for_selector("[data-test-script-state=notRunning]")
    assert page.request.get(f"/api/reports?case={case_id}").ok
    start_recording(page)
    page.locator(".now").wait_for()
    page.get_by_role("button", name="Stop and save").click()
    page.get_by_text("Saved as a case").wait_for()


if __name__ == "__main__":
    main(parse_options(__doc__))
