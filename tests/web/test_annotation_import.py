import datetime
import re

import pytest
from playwright.sync_api import expect

from phaselib import read_timelines
from tests.formats.tables import ROWS, write_rows
from tests.support import insert_case_row, select_option, wait_until
from tests.synthetic import (
    CALOT,
    CATARACT_TIMELINE,
    CLIP,
    PREP,
    make_timeline,
    write_synthetic_video,
)

MARKUP = "<b>x</b> **y**"
MARCH = datetime.date(2024, 3, 1)


def upload_tables(page, procedure, *paths):
    page.goto("/upload")
    select_option(page, "Procedure", procedure)
    expect(hint := page.get_by_text("Add a table of steps")).to_be_attached()
    page.get_by_role("tab", name="Import labels").click()
    expect(hint).to_be_visible()
    uploader = page.get_by_test_id("stFileUploader").filter(has_text="annotation files")
    uploader.locator("input").set_input_files(paths)


def choose_and_wait(page, box_name, option):
    """Wait for the run that applies the choice, which replaces the boxes."""
    page.wait_for_selector("[data-test-script-state=notRunning]")
    box = page.get_by_role("combobox", name=box_name).element_handle()
    select_option(page, box_name, option)
    box.wait_for_element_state("hidden")


def click_import(page, case_count):
    noun = "case" if case_count == 1 else "cases"
    page.get_by_role("button", name=f"Import {case_count} {noun}").click()
    expect(page.get_by_text(f"Added {case_count} {noun}.")).to_be_visible()


def select_cell(page, row_index, column_index):
    """The grid is a canvas, so its cells are reached by the keyboard."""
    page.get_by_test_id("data-grid-canvas").click(position={"x": 60, "y": 50}, force=True)
    page.wait_for_timeout(500)
    for key in ["ArrowDown"] * row_index + ["ArrowRight"] * column_index:
        page.keyboard.press(key, delay=100)


def type_into_cell(page, text):
    page.keyboard.press("Enter")
    editor = page.locator(
        "#portal :is(textarea, input), .gdg-clip-region :is(textarea, input)"
    ).first
    editor.fill(text)
    editor.press("Enter")
    expect(editor).to_have_count(0)
    page.wait_for_timeout(500)


def test_import_tab_previews_maps_and_imports_table_that_exports_unchanged(page, view, tmp_path):
    rows = [["case", "step", "start", "end", MARKUP], [MARKUP, "prep", 0, 40, MARKUP]]
    rows += [[MARKUP, MARKUP, 40, 100], ["b", "prep", 0, 90], ["b", "calot", 50, 200]]
    upload_tables(page, "Laparoscopic", write_rows(tmp_path / "steps.csv", rows))
    expect(page.locator(".error")).to_contain_text([f'"{MARKUP}" is not a', "row 5 (cell C5)"])
    choose_and_wait(page, "Unknown label 1", "Calot")
    click_import(page, 1)

    page.get_by_role("link", name=MARKUP).click()
    page.get_by_text("This case has no recording yet").click()
    truth = make_timeline((PREP, 40), (CALOT, 60))
    page.locator(".zone input").set_input_files(
        write_synthetic_video(tmp_path / "any.mp4", truth, fps=1)
    )
    expect(page.locator("video")).to_be_visible()
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Table (Excel)").click()
    download.value.save_as(tmp_path / "out.xlsx")
    assert read_timelines(tmp_path / "out.xlsx", "cholecystectomy") == {MARKUP: truth}


def test_import_tab_imports_wide_sheet_with_log(page, view, tmp_path):
    names = [f"Case {number}" for number in range(200)]
    rows = [
        ["", *(cell for name in names for cell in (name, ""))],
        ["Step", *["Start", "End"] * 200],
    ]
    rows += [[label, *times * 200] for label, *times in ROWS]
    log = [["Case", "Resident", "Date"], *([name, "Trainee A", MARCH] for name in names)]
    paths = write_rows(tmp_path / "steps.xlsx", rows), write_rows(tmp_path / "log.xlsx", log)
    upload_tables(page, "Cataract", *paths)
    expect(page.get_by_text("Trainee A · 1 Mar 2024").first).to_be_visible()
    click_import(page, 200)
    surgeon_names = view.roster.get_names()
    assert {
        (surgeon_names[c.surgeon_id], c.date, c.timeline.duration_s) for c in view.list_cases()
    } == {("Trainee A", MARCH, 750)}


def test_import_tab_saves_mapping_of_unknown_layout_for_next_file(page, view, tmp_path):
    rows = [["Was", "T1", "T2"], *([label, a / 60, b / 60] for label, a, b in ROWS)]
    upload_tables(page, "Cataract", write_rows(tmp_path / "first.csv", rows))
    choose_and_wait(page, "Column B", re.compile("^Start$"))
    expect(page.locator(".error")).to_contain_text("far too short")
    choose_and_wait(page, "Times are", re.compile("^Minutes$"))
    page.get_by_label("Name of this mapping").fill("Ours")
    page.get_by_role("button", name="Save the mapping").click()
    expect(page.get_by_text("Read with the saved mapping")).to_be_visible()
    click_import(page, 1)
    upload_tables(page, "Cataract", write_rows(tmp_path / "second.csv", rows))
    click_import(page, 1)
    assert [case.timeline.duration_s for case in view.list_cases()] == [750, 750]


def test_import_tab_corrects_overlap_and_invalid_case_in_preview(page, view, tmp_path):
    rows = [["case", "step", "start", "end"], ["a", "Incision", 0, 62], ["a", "Phaco", 60, 400]]
    rows += [["b", "Incision", 0, "6o"], ["b", "Phaco", 60, 500]]
    upload_tables(page, "Cataract", write_rows(tmp_path / "steps.csv", rows))
    page.get_by_text("Shorten steps that overlap by up to 2 s", exact=True).click()
    page.get_by_role("button", name="Import 1 case").wait_for()
    select_option(page, "Correct a case here", "b")
    select_cell(page, 0, 2)
    type_into_cell(page, "60")
    page.get_by_role("button", name="Check it again").click()
    click_import(page, 2)
    assert {c.title: c.timeline.segments[0].end_s for c in view.list_cases()} == {"a": 60, "b": 60}


def test_case_grid_writes_only_edited_cells(page, view):
    case_id = insert_case_row(view, "a", CATARACT_TIMELINE)
    page.goto("/cases")
    page.get_by_role("button", name="Edit in a table").click()
    select_cell(page, 0, 3)
    view.edit([case_id], title="Renamed in another tab")
    type_into_cell(page, "2024-03-01")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    wait_until(lambda: view.get_case(case_id).date == MARCH)
    assert view.get_case(case_id).title == "Renamed in another tab"


@pytest.mark.parametrize("names", [["a.mp4", "a (2).mp4"], ["GH020007.MP4", "GH010008.MP4"]])
def test_upload_page_joins_parts_in_recording_order(page, view, tmp_path, names):
    paths = [
        write_synthetic_video(tmp_path / name, make_timeline((CLIP, 4)), seed)
        for seed, name in enumerate(names)
    ]
    page.goto("/upload")
    select_option(page, "Procedure", "Hernia")
    page.get_by_text("parts of one operation").click()
    page.get_by_text("Drop the parts of one operation").wait_for()
    page.locator(".zone input").set_input_files(paths[::-1])
    wait_until(
        lambda: [[part.name for part in case.parts] for case in view.list_cases()] == [names]
    )
