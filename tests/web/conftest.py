import os
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import Page, expect

from benchmarks.support.browser import (
    add_owner_cookie,
    find_chromium,
    launch_browser,
    write_camera_file,
)
from benchmarks.support.server import run_server
from phaselib.library import CaseDetails, Library, View
from phaselib.library.cases.evidence import store_evidence
from phaselib.library.cases.revisions import add_revision
from tests.support import add_procedure, mark_scanned, skip_unless, wait_until
from tests.synthetic import CALOT, PREP, STEPS, draw_scene, make_evidence, write_synthetic_video

AXE_PACKAGE = "axe-core@4.14.2"

expect.set_options(timeout=90_000)


@pytest.fixture(autouse=True)
def _replaced_elements_ignored(monkeypatch):
    """Exclude the replaced elements that Streamlit keeps hidden until a run ends."""

    by_css = Page.locator

    def exclude_retained(find):
        def find_current(page, *arguments, **options):
            return find(page, *arguments, **options).and_(by_css(page, ":not([data-retained] *)"))

        return find_current

    for name in ("locator", "get_by_text", "get_by_label", "get_by_placeholder", "get_by_test_id"):
        monkeypatch.setattr(Page, name, exclude_retained(getattr(Page, name)))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    has_browser = find_chromium() or os.environ.get("PHASELIB_TEST_FIREFOX")
    skip_unless(has_browser, "neither chromium nor google-chrome is on the PATH")
    frames = (draw_scene(step, np.random.default_rng(0)) for step in (PREP, CALOT))
    with launch_browser(
        write_camera_file(frames, 30, (384, 216), tmp_path_factory.mktemp("camera") / "a.mjpeg")
    ) as browser:
        yield browser


@pytest.fixture(scope="session")
def axe_source(tmp_path_factory):
    skip_unless(npm := shutil.which("npm"), "axe-core needs npm")
    directory = tmp_path_factory.mktemp("axe")
    subprocess.run([npm, "install", "--no-audit", "--prefix", directory, AXE_PACKAGE], check=True)
    return (directory / "node_modules/axe-core/axe.min.js").read_text("utf-8")


@pytest.fixture(scope="module")
def dashboard(browser, tmp_path_factory, synthetic_model, cataract_model):
    library = Library(tmp_path_factory.mktemp("site"))
    shutil.copytree(synthetic_model, library.root / "models" / "cholecystectomy")
    shutil.copytree(cataract_model, library.root / "models" / "cataract")
    add_procedure(library.root)
    with run_server(library.root) as server:
        yield server.url, library


@pytest.fixture
def view(dashboard, _isolated_library, monkeypatch):
    monkeypatch.setenv("PHASELIB_LIBRARY", str(dashboard[1].root))
    view = View(dashboard[1])
    yield view
    view.delete(view.list_titles())


@pytest.fixture
def page(browser, dashboard):
    """A page that fails its test on a script error, or on a request to another origin."""
    with browser.new_context(
        base_url=dashboard[0], viewport={"width": 1366, "height": 900}
    ) as context:
        page, errors = add_owner_cookie(context.new_page()), []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))
        allowed_prefixes = (dashboard[0], "data:", "blob:")
        page.on(
            "request",
            lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
        )
        yield page
        expect(page.get_by_text("Something went wrong")).to_have_count(0)
        assert not errors


@pytest.fixture
def add_video_case(view, tmp_path):
    """Add a case whose steps are confirmed, or a model's draft, without running a model."""
    seeds = iter(range(99))

    def add(name, timeline, draft=False, procedure="hernia", **details):
        path = write_synthetic_video(tmp_path / f"{name}.mp4", timeline, next(seeds), fps=1)
        case_id = view.recording_importer.add_by_path(
            path, CaseDetails(procedure, **details)
        ).case_id
        mark_scanned(view._library, case_id)
        wait_until(lambda: view.get_case(case_id).status != "working")
        if draft:
            with view._library.begin_write() as db:
                add_revision(db, case_id, timeline, model="m")
                store_evidence(db, case_id, {"video": make_evidence(timeline, STEPS, 0.3)})
                db.execute("UPDATE cases SET withheld = NULL")
        elif draft is False:
            view.revisions.store(view.get_case(case_id), timeline)
        return case_id

    return add
