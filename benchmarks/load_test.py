"""Twenty clients that browse and play video on a server while it analyzes recordings.

The clients render nothing, since real browsers would run on other computers. One Chromium also
runs, on the server's cores.
"""

import re
import shutil
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.pages import READY, click_time_ms, fill
from benchmarks.support import synthetic_video
from benchmarks.support.browser import launch_chromium, sign_in
from benchmarks.support.harness import Options, parse_options
from benchmarks.support.navigation import find_page_link
from benchmarks.support.server import run_server
from benchmarks.support.streamlit_client import StreamlitClient, Tab, fetch_token
from phaselib import demo
from phaselib.library import Case, CaseDetails, Library, View, Viewer
from phaselib.media.segments import SEGMENT_DURATION_S
from phaselib.progress import ignore_progress

_PASSWORD = "only for this benchmark"
_PAGES = ("home", "timeline", "cases", "timeline", "durations", "compare", "trainees", "meetings")
_THINK_TIME_S = (3, 9)
_VIDEO_BYTES_PER_SECOND = 1_250_000
_Times = dict[str, list[float]]


def main(options: Options) -> None:
    client_count, case_count, test_duration_s, video_duration_s = (
        (3, 0, 8, 20) if options.small else (20, 500, 120, synthetic_video.DEFAULT_DURATION_S)
    )
    [video_path] = synthetic_video.make_full_hd(options.timed_operation, video_duration_s, [1])
    with TemporaryDirectory() as directory:
        library = Library(
            Path(shutil.copytree(demo.prepare(ignore_progress), Path(directory, "library")))
        )
        shutil.rmtree(library.root / "models")
        fill(library, case_count)
        view, viewers = View(library), _create_accounts(library, client_count)
        video_case = next(case for case in view.list_cases() if case.parts and case.confirmed)
        played_id = view.recording_importer.add_by_path(
            video_path, CaseDetails("cholecystectomy")
        ).case_id
        long_path = synthetic_video.cut_to_duration(
            video_path, 2 * video_duration_s, Path(directory)
        )
        with run_server(library.root) as server, ThreadPoolExecutor(client_count + 1) as pool:
            while not ((case := view.get_case(played_id)) and case.timeline):
                time.sleep(0.5)
            view.sharing.share(case, [viewer.id for viewer in viewers])
            analyzed_id = view.recording_importer.add_by_path(
                long_path, CaseDetails("cholecystectomy")
            ).case_id
            deadline = time.monotonic() + test_duration_s
            futures = [
                pool.submit(_browse, server.url, View(library, viewer), played_id, deadline, seed)
                for seed, viewer in enumerate(viewers)
            ]
            futures.append(
                pool.submit(
                    _browse_in_chromium, server.url, viewers[0].name, video_case.id, deadline
                )
            )
            analyses = 1
            while time.monotonic() < deadline:
                if (case := view.get_case(analyzed_id)) and case.status != "working":
                    assert case.timeline, case.analysis
                    analyses += view.analyze([analyzed_id])
                time.sleep(0.2)
            results = [future.result() for future in futures]  # re-raises any client's error
    print(f"No errors for {client_count} people in {test_duration_s} s, during {analyses} analyses")
    print(f"{'seconds':24}{'count':>6}{'median':>8}{'95%':>7}{'most':>7}")
    for name in sorted({name for times_by_name in results for name in times_by_name}):
        times_s = [time_s for times_by_name in results for time_s in times_by_name.get(name, ())]
        figures = "".join(
            f"{quantile_s:7.2f}" for quantile_s in np.quantile(times_s, [0.5, 0.95, 1])
        )
        print(f"{name:24}{len(times_s):6} {figures}")


def _create_accounts(library: Library, count: int) -> list[Viewer]:
    """Create one administrator, educators for a quarter of the clients, and trainees."""
    view = View(library)
    viewers = [Viewer(view.accounts.add("Admin A", "administrator", _PASSWORD), "Admin A")]
    staff, trainees = (
        [person for person in view.roster.list_people() if (person.role == "Staff") == flag]
        for flag in (True, False)
    )
    for person in [*staff[: count // 4], *trainees][: count - 1]:
        viewer = Viewer(person.id, person.name, "educator" if person in staff else "trainee")
        view.accounts.add(viewer.name, viewer.access, _PASSWORD)
        viewers.append(viewer)
    return viewers


def _browse(url: str, view: View, played_id: str, deadline: float, seed: int) -> _Times:
    """Load pages with their images, while streaming 1080p video."""
    rng = np.random.default_rng(seed)
    times_s: _Times = defaultdict(list)
    case_ids = [case.id for case in view.list_cases(limit=20) if case.timeline]
    played_case = view.get_case(played_id)
    assert played_case
    time.sleep(rng.uniform(0, _THINK_TIME_S[0]))
    with (
        StreamlitClient(url, fetch_token(url, view.viewer.name, _PASSWORD)) as client,
        client.open_tab() as tab,
    ):
        while not times_s or time.monotonic() < deadline:
            page, start_time = str(rng.choice(_PAGES)), time.perf_counter()
            sent = _check_response(
                tab.open(page, f"case={rng.choice([*case_ids, *[played_id] * 10])}")
            )
            for thumbnail_url in set(re.findall(rb"/api/cases/\w+/thumbnail", sent)):
                client.get(thumbnail_url.decode()).raise_for_status()
            for name in ("any page", f"page {page}"):
                times_s[name].append(time.perf_counter() - start_time)
            times_s["video, one second of it"] += _watch(client, tab, played_case, rng)
    return times_s


def _watch(client: StreamlitClient, tab: Tab, case: Case, rng: np.random.Generator) -> list[float]:
    times_s, first = [], int(rng.integers(10))
    for second in range(1, int(rng.integers(*_THINK_TIME_S)) + 1):
        start_time = time.perf_counter()
        _fetch_video(client, case, first + second)
        times_s.append(time.perf_counter() - start_time)
        for fragment, interval_s in list(tab.polls_s.items()):
            if fragment in tab.polls_s and second % max(round(interval_s), 1) == 0:
                _check_response(tab.poll(fragment))
        if second % 4 == 0:
            client.get("/api/session").raise_for_status()
        time.sleep(max(start_time + 1 - time.perf_counter(), 0))
    return times_s


def _fetch_video(client: StreamlitClient, case: Case, time_s: int) -> None:
    """Request the video at `time_s`: a redacted segment for a viewer, else the original's bytes."""
    if case.needs_redaction:
        url = f"/api/cases/{case.id}/segment?index={int(time_s / SEGMENT_DURATION_S)}"
        while (response := client.get(url)).status_code == HTTPStatus.SERVICE_UNAVAILABLE:
            time.sleep(int(response.headers["Retry-After"]))
    else:
        offset = time_s * _VIDEO_BYTES_PER_SECOND
        headers = {"Range": f"bytes={offset}-{offset + _VIDEO_BYTES_PER_SECOND}"}
        response = client.get(f"/api/cases/{case.id}/video", headers=headers)
    response.raise_for_status()


def _check_response(sent: bytes) -> bytes:
    assert b"notice error" not in sent, re.findall(rb"notice error.{200}", sent, re.DOTALL)
    return sent


def _browse_in_chromium(url: str, name: str, case_id: str, deadline: float) -> _Times:
    times_s: _Times = defaultdict(list)
    with launch_chromium() as browser:
        page = browser.new_page(base_url=url, viewport={"width": 1600, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(f"/durations?case={case_id}")
        sign_in(page, name, _PASSWORD)
        page.locator(READY["Durations"]).first.wait_for()
        while not times_s or time.monotonic() < deadline:
            page.goto(f"/durations?case={case_id}")  # selects a case that already has steps
            page.locator(READY["Durations"]).first.wait_for()
            for title in ("Timeline", "Durations", "Trainees", "Home", "Cases"):
                link = find_page_link(page, title.lower())
                elapsed_s = click_time_ms(page, link, READY[title]) / 1000
                for group in ("any page", title.lower()):
                    times_s[f"Chromium, {group}"].append(elapsed_s)
                page.wait_for_timeout(
                    1000 * min(_THINK_TIME_S[0], max(deadline - time.monotonic(), 0))
                )
    return times_s


if __name__ == "__main__":
    main(parse_options(__doc__))
