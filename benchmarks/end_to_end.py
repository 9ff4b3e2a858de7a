"""Every feature through each user interface, on recordings of 3 minutes and of 5 hours."""

import json
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from playwright.sync_api import Page

import phaselib
from benchmarks import pages
from benchmarks.support import narration, synthetic_video
from benchmarks.support.browser import add_owner_cookie, launch_chromium
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.navigation import open_page
from benchmarks.support.server import run_server
from phaselib.library import Library, View
from phaselib.system.paths import resolve_library_directory

_CHUNK_DURATION_S = 20
_UTTERANCE_INTERVAL_S = 120


class TimingReport:
    """Elapsed seconds by feature and recording length."""

    def __init__(self) -> None:
        self.length_s = 0
        self._rows: dict[str, dict[int, float]] = defaultdict(dict)

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self._rows[name][self.length_s] = seconds = time.perf_counter() - start_time
        print(f"{name}, {self.length_s / 60:.0f} min: {seconds:.2f} s", flush=True)

    def run_command(self, name: str, *arguments: object) -> str:
        with self.measure(f"command: {name}"):
            return run_module("phaselib", *arguments).output

    def print(self) -> None:
        lengths_s = sorted({number for row in self._rows.values() for number in row})
        print(
            f"\n{'seconds':52}",
            *(f"{f'{length_s / 60:.0f} min' if length_s else '':>8}" for length_s in lengths_s),
        )
        for name, row in sorted(self._rows.items()):
            print(
                f"{name:52}",
                *(
                    f"{row[length_s]:8.2f}" if length_s in row else " " * 8
                    for length_s in lengths_s
                ),
            )


def main(options: Options) -> None:
    default_duration_s = 24 if options.small else synthetic_video.DEFAULT_DURATION_S
    small_s, large_s = (
        (default_duration_s, default_duration_s)
        if options.small
        else (default_duration_s // 10, default_duration_s * 10)
    )
    [source] = synthetic_video.make_full_hd(options.timed_operation, default_duration_s, [1])
    cataract_path = synthetic_video.make_cataract_video(options.data, default_duration_s)[0]
    sd_source = synthetic_video.transcode(source, "H.264 480p", 0, default_duration_s)
    report = TimingReport()
    report.run_command("--help", "--help")
    for kind in synthetic_video.KINDS:
        # A chunk shows one step, so there are no boundaries to refine.
        chunk = synthetic_video.transcode(
            source, kind, default_duration_s // 3, 2 if options.small else _CHUNK_DURATION_S
        )
        for report.length_s in sorted({small_s, default_duration_s}):
            with TemporaryDirectory() as name:
                path = synthetic_video.cut_to_duration(chunk, report.length_s, Path(name))
                report.run_command(f"analyze, {kind}", "analyze", path, "--anyway")
    for report.length_s in sorted({small_s, large_s}):
        with (
            TemporaryDirectory() as name,
            patch.dict(os.environ, PHASELIB_LIBRARY=f"{name}/library"),
        ):
            path = synthetic_video.cut_to_duration(sd_source, report.length_s, Path(name))
            _benchmark_commands(report, options, path)
            _benchmark_browser(report, path)
    for report.length_s in sorted({small_s, default_duration_s}):
        with TemporaryDirectory() as name:
            report.run_command(
                "analyze, cataract 1080p",
                "analyze",
                synthetic_video.cut_to_duration(cataract_path, report.length_s, Path(name)),
            )
    report.print()


def _benchmark_commands(report: TimingReport, options: Options, path: Path) -> None:
    with report.measure("Python: analyze, 480p"):
        timeline = phaselib.analyze(path).timeline
    with report.measure("Python: read_timelines and compare"):
        truths = phaselib.read_timelines(
            options.cholecystectomy / "timelines.csv", timeline.procedure
        )
        print(f"Its Wasserstein score is {phaselib.compare(timeline, truths).wasserstein}")
    utterances = narration.build_script(
        timeline, "ljspeech", min(_UTTERANCE_INTERVAL_S, report.length_s / 6), 0
    )
    audio = narration.write_audio(
        path.with_suffix(".wav"),
        narration.synthesize_room_noise(report.length_s),
        utterances,
        "ljspeech",
    )
    speech = ("--procedure", timeline.procedure, "--signals", "speech", "--microphone", audio)
    report.run_command("analyze, speech alone", "analyze", path, *speech)
    # The copy has no recordings beside it.
    table = shutil.copy(options.cholecystectomy / "timelines.csv", path.parent)
    report.run_command("import, 78 timelines", "import", table, "--procedure", timeline.procedure)
    case_id = json.loads(report.run_command("add, 480p", "add", path, "--json"))["case"]
    report.run_command("compare", "compare", case_id)
    report.run_command("report", "report", case_id, "--out", path.with_suffix(".pdf"))
    report.run_command("export", "export", "--out", path.with_suffix(".xlsx"))
    run_module("phaselib", "add", *options.clips[:2])
    view = View(Library(resolve_library_directory()))
    for case in view.list_cases(limit=3):
        view.revisions.store(case, case.timeline or timeline)
    report.run_command("train, on it and two clips", "train", "--out", path.with_name("model"))
    view.delete([case.id for case in view.list_cases(limit=3)])


def _benchmark_browser(report: TimingReport, path: Path) -> None:
    with launch_chromium() as browser:
        page = add_owner_cookie(browser.new_page(viewport={"width": 1366, "height": 900}))
        page.set_default_timeout(600_000)
        with ExitStack() as stack:
            with report.measure("browser: from serve to the list of cases"):
                with report.measure("browser: from serve to the first page"):
                    server = stack.enter_context(
                        run_server(Library(resolve_library_directory()).root)
                    )
                    page.goto(f"{server.url}/cases", wait_until="commit")
                    pages.wait_for(page, "h1")
                pages.wait_for(page, ".row")
            _benchmark_case_pages(report, page, path)
    report.run_command("backup", "backup", path.with_name("backup"))


def _benchmark_case_pages(report: TimingReport, page: Page, path: Path) -> None:
    def click(name: str, label: str, ready: str) -> None:
        with report.measure(f"browser: {name}"):
            page.locator("a, button").get_by_text(label).first.click()
            page.locator(ready).first.wait_for()

    open_page(page, "upload")
    row = page.locator(".row", has_text=path.stem)
    with report.measure("browser: upload"):
        page.locator(".zone input").set_input_files(path)
        row.wait_for()
    with report.measure("browser: from upload to draft"):
        row.locator(".mini").wait_for()
    click("open the case", path.stem, "button.step")
    click("next uncertain moment", "Next uncertain moment", ".message")
    with report.measure("browser: a mark, decoded again"):
        page.keyboard.press("3")
        page.locator(".unsaved").wait_for()
    with report.measure("browser: report"):
        assert page.request.get(
            page.get_by_role("link", name="PDF report").evaluate("e => e.href")
        ).ok
    page.get_by_role("button", name="Clip", exact=True).click()
    page.get_by_role("button", name="Save or export").click()
    for label, text in (("From", "0:00"), ("To", "0:20")):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
        page.wait_for_timeout(1000)
    click("a clip of 20 s", "Make an MP4", "a[href^='/api/clips']")
    page.keyboard.press("Escape")
    click("Grad-CAM gallery", "Gallery", "figure img")


if __name__ == "__main__":
    main(parse_options(__doc__))
