"""Page loads, clicks and reports in Chromium, with 2,000 simulated cases and with the sample."""

import datetime
import os
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from playwright.sync_api import Locator, Page

from benchmarks.support.browser import add_owner_cookie, launch_chromium
from benchmarks.support.harness import Options, parse_options, run_module
from benchmarks.support.navigation import find_page_link, open_page
from benchmarks.support.server import TOKEN, run_server
from phaselib import demo
from phaselib.demo.simulation import simulate
from phaselib.library import CaseDetails, Library, View
from phaselib.library.assessment.ratings import store_score
from phaselib.library.cases.creation import insert_case
from phaselib.library.cases.revisions import add_revision
from phaselib.library.storage.schema import OWNER_ID
from phaselib.procedures import load_bundled_procedure
from phaselib.progress import ignore_progress
from phaselib.rubrics import OVERALL
from phaselib.workflow.published import load_published_cohorts

CASES = 2000
_RATINGS_PER_CASE = 6

READY = {
    "Timeline": "button.step",
    "Durations": ".gauge",
    "Compare": ".sides",
    "Gallery": "figure img",
    "Trainees": ".heat",
    "Committee": "a[href^='/committee?']",
    "Meetings": ".item",
    "Programme": ".downloads a[href^='/api/rubrics']",
    "Models": ".downloads a[href^='/api/models']",
    "Surgeons": "[class*=st-key-remove_]",
    "Admin": "[data-testid=stForm]",
    "Live": ".camera",
    "Upload": ".zone",
    "Home": "section a",
    "Cases": "label.all:not([hidden])",
}
_IS_PRESENT_JS = """(selector) => {
    const hosts = [...document.querySelectorAll("[data-testid=stBidiComponentIsolated]")];
    return [document, ...hosts.map((each) => each.shadowRoot)]
        .some((root) => root?.querySelector(selector));
}"""
# Measures in the browser, from the pointer event until the expected element exists.
_TIMER_JS = """(selector) => {
    window.took = new Promise((done, fail) => addEventListener("click", ({ timeStamp }) => {
        const end = () => done(performance.now() - timeStamp);
        const look = () => ((THERE)(selector) ? end() : setTimeout(look, 15));
        setTimeout(() => fail(new Error(`${selector} never came`)), 120000);
        look();
    }, { once: true, capture: true }));
}""".replace("THERE", _IS_PRESENT_JS)


def main(options: Options) -> None:
    with TemporaryDirectory() as directory:
        os.environ["PHASELIB_CACHE"] = directory
        start_time = time.perf_counter()
        sample = demo.prepare(ignore_progress)
        print(f"The sample department took {time.perf_counter() - start_time:.0f} s")
        columns = []
        for count in (200,) if options.small else (0, CASES):
            library = Library(Path(shutil.copytree(sample, Path(directory, f"library-{count}"))))
            fill(library, count)
            columns.append(_measure(library, 1 if options.small else 5))
    print(f"{'ms, median (first time)':36}{'sample':>14}{'large':>14}  ratio")
    for name, large in columns[-1].items():
        cells = (
            f"{median(column[name]):7.0f} ({column[name][0]:4.0f})"
            for column in (columns[0], columns[-1])
        )
        print(f"{name:36}", *cells, f"{median(large) / median(columns[0][name]):5.1f}")


def fill(library: Library, count: int) -> None:
    """Add older cataract cases, which have the most segments, over 30 trainees and 6 staff.

    Each of the staff rates each case.
    """
    view, rng, procedure = (
        View(library),
        np.random.default_rng(0),
        load_bundled_procedure("cataract"),
    )
    cohort, missing = (
        next(iter(load_published_cohorts(procedure).values())),
        count - len(view.list_titles()),
    )
    roles = ["Staff"] * 6 + ["Trainee"] * 30 if missing > 0 else []
    people = [view.roster.save(None, f"{role} {n}", role, None) for n, role in enumerate(roles)]
    with library.begin_write() as db:
        for number in range(missing):
            case_id, date = (
                secrets.token_hex(8),
                datetime.date.today() - datetime.timedelta(missing - number),
            )
            details = CaseDetails(procedure.id, people[number % len(people)], date)
            insert_case(db, case_id, f"Case {number}", details, OWNER_ID)
            add_revision(db, case_id, simulate(cohort, {}, rng), confirmed_by=OWNER_ID)
            db.execute(
                "UPDATE cases SET added_at = ?, complications_recorded = 1 WHERE id = ?",
                (number, case_id),
            )
            for rater_id in people[:_RATINGS_PER_CASE]:
                for item in OVERALL.items:
                    score = int(rng.integers(len(item.levels))) + 1
                    store_score(db, case_id, "supervisor", rater_id, OVERALL.id, item.id, score)


def _measure(library: Library, rounds: int) -> dict[str, list[float]]:
    times_ms = defaultdict(list)
    case = View(library).list_cases(limit=1)[0]
    with run_server(library.root) as server, launch_chromium() as browser:
        page = add_owner_cookie(
            browser.new_page(base_url=server.url, viewport={"width": 1366, "height": 900})
        )
        page.set_default_timeout(120_000)
        page.goto("/cases")
        page.locator(READY["Cases"]).first.wait_for()
        page.wait_for_timeout(5000)  # as a person looks for their case
        for number in range(rounds):
            for name, took_ms in _measure_clicks(page):
                times_ms[name].append(took_ms)
            times_ms["Durations, loading the whole app"].append(_measure_ms(_reload, page))
            open_page(page, "cases")
            page.wait_for_timeout(1000)
            url = f"{server.url}/api/reports?case={case.id}&token={TOKEN}"
            times_ms["case report, from a page"].append(_measure_ms(page.request.get, url))
            packet_url = f"{server.url}/api/packets/pdf?token={TOKEN}"
            times_ms["committee packet"].append(_measure_ms(page.request.get, packet_url))
            out = library.root / f"{number}.pdf"
            run = run_module("phaselib", "--library", library.root, "report", case.id, "--out", out)
            times_ms["case report, whole command"].append(1000 * run.seconds)
    return times_ms


def click_time_ms(page: Page, target: Locator, ready: str) -> float:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_timeout(700)
    page.evaluate(_TIMER_JS, ready)
    target.click()
    return float(page.evaluate("window.took"))


def wait_for(page: Page, ready: str) -> None:
    """Poll on every animation frame, since a locator polls only twice a second."""
    page.wait_for_function(_IS_PRESENT_JS, arg=ready, polling=30)


def _measure_clicks(page: Page) -> Iterator[tuple[str, float]]:
    click = partial(click_time_ms, page)
    for name, ready in READY.items():
        yield name, click(find_page_link(page, name.lower()), ready)
        if name == "Timeline":
            yield (
                "  next uncertain moment",
                click(page.get_by_role("button", name="Next uncertain moment"), ".message"),
            )
            yield "  a mark", click(page.locator("button.key").first, ".unsaved")
            page.get_by_role("button", name="Discard changes").click()
            page.get_by_role("tab", name="Steps").click()
        elif name == "Compare":
            views = {
                "Timelines": ".bars",
                "Deviations and order": "figure svg",
                "Transition matrices": ".hm",
            }
            for view, url in views.items():
                yield f"  {view.lower()}", click(page.get_by_text(view, exact=True), url)
        elif name == "Trainees":
            yield "  one trainee", click(page.locator("td a").first, ".scatterlayer .point")
            for tab, selector in {"Ratings": ".hm", "Complications": ".shapelayer path"}.items():
                yield f"  {tab.lower()}", click(page.get_by_role("radio", name=tab), selector)
        elif name == "Committee":
            yield "  one review", click(page.locator("td a").first, "textarea")
        elif name == "Durations":
            page.get_by_role("combobox", name="Compared with").click()
            other = page.get_by_role("option", name="All other cases")
            yield "  another reference", click(other, 'a[href*="against=all"]')


def _reload(page: Page) -> None:
    page.goto("/durations", wait_until="commit")
    wait_for(page, READY["Durations"])


def _measure_ms(work: Callable[[Any], object], argument: object) -> float:
    start_time = time.perf_counter()
    work(argument)
    return 1000 * (time.perf_counter() - start_time)


if __name__ == "__main__":
    main(parse_options(__doc__))
