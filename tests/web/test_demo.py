import re

from playwright.sync_api import expect

from benchmarks.support.navigation import open_page
from phaselib import __version__
from phaselib.evaluation.metrics import compute_accuracy
from phaselib.library import CaseFilter, Library, View
from phaselib.system.paths import get_cache_directory
from tests.web.accessibility import list_violations

SELECTORS = {
    "Home": "text=Reviews to answer",
    "Timeline": "button.step",
    "Durations": ".gauge",
    "Compare": ".sides",
    "Trainees": ".heat",
    "Committee": "text=of 40 required",
    "Programme": "text=not validated",
    "Meetings": ".item",
    "Gallery": "figure img",
    "Models": "text=It knows only drawn recordings",
    "Surgeons": "text=Trainee A",
    "Upload": ".zone",
    "Live": ".camera",
    "Cases": ".row",
}
TABS = {
    "Timeline": ("Correct", "Comments (", re.compile("^Rate$")),
    "Compare": ("Timelines", "Deviations and order"),
}


def test_demo_opens_from_empty_library_with_accessible_content_on_every_page(
    page, view, browser, axe_source
):
    page.goto("/")
    page.get_by_role("button", name="Look at a sample department").click()
    link = page.get_by_role("link", name="Open the sample department")
    expect(link).to_be_visible(timeout=300_000)
    with browser.new_page() as sample:
        sample.set_default_timeout(90_000)
        sample.goto(link.get_attribute("href"))
        expect(sample.get_by_text("every case is simulated")).to_be_visible()
        for name, selector in SELECTORS.items():
            open_page(sample, name.lower())
            expect(sample.locator(selector).first).to_be_visible()
            assert list_violations(sample, axe_source) == [], name
            for tab in TABS.get(name, ()):
                sample.get_by_text(tab).first.click()
                assert list_violations(sample, axe_source) == [], tab
    assert not view.list_cases()

    demo = View(Library(get_cache_directory() / f"demo-{__version__}"))
    assert len(demo.list_cases(CaseFilter(status="draft"))) == 4
    histories = [demo.revisions.list_history(case) for case in demo.list_cases() if case.parts]
    checked = [
        compute_accuracy(history[1].timeline, history[0].timeline)
        for history in histories
        if len(history) > 1
    ]
    assert len(checked) == 2
    assert min(checked) > 0.85
