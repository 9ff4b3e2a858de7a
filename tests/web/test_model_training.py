"""From labels to a department's own model, in the browser."""

from playwright.sync_api import expect

from benchmarks.support.navigation import open_page
from phaselib.library import CaseDetails
from tests.support import select_option, wait_until
from tests.synthetic import CALOT, PREP, STEPS, make_timeline, write_synthetic_video, write_table

MARKUP = "<b>x</b> **y**"
TRAINING_TIMEOUT_S = 1800


def open_import(page):
    page.goto("/upload")
    select_option(page, "Procedure", "Laparoscopic")
    expect(hint := page.get_by_text("Add a table of steps")).to_be_attached()
    page.get_by_role("tab", name="Import labels").click()
    expect(hint).to_be_visible()


def test_gallery_page_shows_gradcam_samples_of_draft(page, view, cholecystectomy_video):
    case_id = view.recording_importer.add_by_path(
        cholecystectomy_video, CaseDetails("cholecystectomy")
    ).case_id
    page.goto(f"/gallery?case={case_id}")
    expect(page.locator("section h3")).to_have_count(len(STEPS))
    card = (
        page.locator("section", has=page.get_by_role("heading", name="Clipping"))
        .locator("figure")
        .first
    )
    wait_until(lambda: card.locator("img").evaluate("picture => picture.naturalWidth"))
    why = card.locator("canvas").evaluate("canvas => canvas.toDataURL()")
    card.locator("select").select_option(label="Why this and not Packaging?")
    wait_until(lambda: card.locator("canvas").evaluate("canvas => canvas.toDataURL()") != why)
    page.get_by_label("Opacity").fill("0.2")
    expect(card.locator("canvas")).to_have_css("opacity", "0.2")
    card.get_by_role("link", name="Watch at").click()
    expect(page.locator(".now")).to_contain_text("Clipping and cutting")


def test_models_page_trains_validates_activates_and_reverts_model(page, view, tmp_path):
    """It trains the real standard recipe, whose backbone is downloaded if it is not here."""
    truth, directory = make_timeline((PREP, 8), (CALOT, 8)), tmp_path / "labelled"
    directory.mkdir()
    for seed, name in enumerate("abc"):
        write_synthetic_video(directory / f"{name}.mp4", truth, seed, fps=0.5)
    write_table(directory / "steps.csv", dict.fromkeys("abc", truth))
    draft = view.recording_importer.add_by_path(
        write_synthetic_video(tmp_path / "d.mp4", truth), CaseDetails("cholecystectomy")
    )
    first = view.registry.get_active("cholecystectomy")
    open_import(page)
    page.get_by_label("Or a file or folder").fill(str(directory))
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Import 3 cases").click()
    expect(page.get_by_text("Added 3 cases.")).to_be_visible()

    open_page(page, "models")
    expect(page.get_by_text("3 of 5 are ready")).to_be_visible()
    expect(page.get_by_text("No chosen case has: Clipping and cutting")).to_be_visible()
    page.get_by_role("button", name="Train on 3 cases").click()
    expect(page.get_by_text("In all it should take about")).to_be_visible()
    # Training runs at the lowest priority, so on a busy machine it outlasts the page's timeout.
    wait_until(lambda: not view.models.get_training_job().active, TRAINING_TIMEOUT_S)
    expect(page.get_by_text("in 3 cases that it had not seen. The model then")).to_be_visible()
    for name, shows in (
        ("Timelines", ".barlayer"),
        ("Mix-ups", ".hm"),
        ("Curves", ".scatterlayer"),
    ):
        page.get_by_text(name, exact=True).click()
        expect(page.locator(f"{shows} > *").first).to_be_attached()
    page.get_by_role("button", name="Use this model").click()
    page.get_by_role("button", name="Redo 1 draft with it").click()
    new = view.registry.get_active("cholecystectomy")
    wait_until(
        lambda: view.get_case(draft.case_id).model == new.manifest.name != first.manifest.name
    )

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").first.click()
    download.value.save_as(tmp_path / "own.phaselib")
    page.get_by_role("button", name="Go back to the previous model").click()
    expect(page.get_by_role("button", name="Use this model")).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete the model").click()
    wait_until(lambda: not new.directory.exists())
    assert view.registry.get_active("cholecystectomy").id == first.id
    page.get_by_text("Import a model from a file").click()
    page.get_by_test_id("stFileUploader").locator("input").set_input_files(
        tmp_path / "own.phaselib"
    )
    page.get_by_role("button", name="Import", exact=True).click()
    wait_until(new.directory.exists)
