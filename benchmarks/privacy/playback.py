"""On-demand playback of 30 minutes of 1080p HEVC and interlaced MPEG-2, from an empty cache.

The recordings are synthetic: 20 s made from an operation's frames, and looped. Set
PHASELIB_TEST_FIREFOX to the path of Firefox to use it in place of Chromium.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event

from playwright.sync_api import Browser, Page

from benchmarks.support import synthetic_video
from benchmarks.support.browser import add_owner_cookie, launch_browser
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.server import Server, run_server
from benchmarks.support.streamlit_client import StreamlitClient
from phaselib.library import Case, Library, View
from phaselib.media.segments import SEGMENT_DURATION_S

_KINDS = ("HEVC 1080p", "MPEG-2 1080i")
_SEEK_COUNT = 12
_FAST_PLAYBACK_S = 6
_BUFFERED_SEGMENT_COUNT = 8
_VIEWER_INTERVAL_S = 8
_HAS_FRAME = "video => video.readyState >= 2"
_SEEK = """(video, time_s) => new Promise((resolve) => {
    const startedAt = performance.now();
    const finish = () => resolve((performance.now() - startedAt) / 1000);
    video.addEventListener("seeked", finish, {once: true});
    video.currentTime = time_s;
})"""
_PLAY = """async (video, rate) => {
    video.playbackRate = rate;
    await video.play();
    const startFrameCount = video.getVideoPlaybackQuality().totalVideoFrames;
    Object.assign(video, {stallCount: 0, startTime_s: video.currentTime, startFrameCount});
    video.onwaiting = () => video.stallCount++;
}"""
_STOP = """(video) => {
    video.pause();
    const frameCount = video.getVideoPlaybackQuality().totalVideoFrames - video.startFrameCount;
    return [video.currentTime - video.startTime_s, video.stallCount, frameCount];
}"""


def wait_for_first_frame(page: Page) -> None:
    while not page.locator("video").evaluate(_HAS_FRAME):
        time.sleep(0.02)


def measure_opening(browser: Browser, server: Server, case: Case) -> Page:
    """Open `case` from the list of cases, seek in it, and return its page."""
    page = add_owner_cookie(browser.new_page(viewport={"width": 1366, "height": 768}))
    page.goto(f"{server.url}/cases")
    (link := page.get_by_role("link", name=case.title).first).wait_for()
    time.sleep(3)
    started_at = time.perf_counter()
    link.click()
    wait_for_first_frame(page)
    opening_s, rng = time.perf_counter() - started_at, Random(0)
    seeks_s = [
        page.locator("video").evaluate(_SEEK, rng.uniform(0, case.length_s))
        for _ in range(_SEEK_COUNT)
    ]
    print(
        f"{case.title}: first frame in {opening_s:.2f} s. "
        f"A seek takes {median(seeks_s):.2f} s, and at most {max(seeks_s):.2f} s."
    )
    return page


def measure_playing(pages: dict[str, Page], rate: int, start_s: float, duration_s: float) -> None:
    """Seek, and after a moment play all `pages` at once."""
    for page in pages.values():
        page.locator("video").evaluate(_SEEK, start_s)
    time.sleep(1)
    for page in pages.values():
        page.locator("video").evaluate(_PLAY, rate)
    time.sleep(duration_s)
    for title, page in pages.items():
        played_s, stall_count, frame_count = page.locator("video").evaluate(_STOP)
        print(
            f"{title} at {rate}x for {duration_s} s: played {played_s:.0f} s, "
            f"{stall_count} stalls, {frame_count / duration_s:.1f} frames per second"
        )


def simulate_viewer(server: Server, case: Case, first_index: int, stop: Event) -> str | int:
    """Fetch segments as a player does. Return the server's refusal, or else the stall count."""
    stall_count, deadline = 0, None
    with StreamlitClient(server.url) as client:
        for index in count(first_index):
            response = client.get(
                f"/api/cases/{case.id}/segment?index={index}&stream={first_index}"
            )
            if not response.is_success:
                stop.set()
                return response.text
            now = time.monotonic()
            stall_count += deadline is not None and now > deadline
            deadline = max(deadline or now, now) + SEGMENT_DURATION_S
            if stop.wait(deadline - now - _BUFFERED_SEGMENT_COUNT * SEGMENT_DURATION_S):
                break
    return stall_count


def measure_capacity(server: Server, case: Case) -> None:
    """Add viewers at different positions until one is refused."""
    stop = Event()
    viewers: list[Future[str | int]] = []
    with ThreadPoolExecutor(32) as executor:
        while not stop.is_set():
            first_index = 100 * len(viewers) + 50
            viewers.append(executor.submit(simulate_viewer, server, case, first_index, stop))
            stop.wait(_VIEWER_INTERVAL_S)
    *stall_counts, refusal = (viewer.result() for viewer in viewers)
    print(f"{case.title}: {len(stall_counts)} viewers, with {stall_counts} stalls. Next: {refusal}")


def measure_cases(library: Path, cases: Sequence[Case], play_s: int) -> None:
    with run_server(library) as server, launch_browser() as browser:
        pages = {case.title: measure_opening(browser, server, case) for case in cases}
        measure_playing(pages, 1, 100, play_s)
        for title, page in pages.items():
            for rate, start_s in ((2, 500), (4, 700), (8, 1000)):
                measure_playing({title: page}, rate, start_s, _FAST_PLAYBACK_S)
    for case in cases:
        with run_server(library) as server:
            measure_capacity(server, case)


def main(options: Options) -> None:
    [source] = synthetic_video.make_full_hd(options.timed_operation, 20, [1])
    with TemporaryDirectory() as name:
        library = Path(name, "library")
        for kind in _KINDS:
            chunk = synthetic_video.transcode(source, kind, 0, 20)
            path = synthetic_video.cut_to_duration(chunk, 1800, Path(name))
            path = path.rename(path.with_stem(kind))
            run_module(
                "phaselib", "add", path, "--procedure", "cholecystectomy", "--library", library
            )
        measure_cases(library, View(Library(library)).list_cases(), 30 if options.small else 300)


if __name__ == "__main__":
    main(parse_options(__doc__))
