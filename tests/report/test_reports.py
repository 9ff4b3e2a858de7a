import csv
import io
import json

import openpyxl
import pytest

from phaselib import compare
from phaselib.formats.sheet_writer import encode_csv, encode_xlsx
from phaselib.library.department import Department
from phaselib.report.trainees import build_case_log
from tests.support import extract_pdf_text, insert_case_row, run_cli, strip_whitespace
from tests.synthetic import PACKAGING, RETRACTION, STEPS, make_canonical_timeline, make_timeline

NASTY = '=1+1 #panic("x") *b* <i>y</i> $z$ \\u{41} @ref Müller Ёжик'
STAFF = [make_canonical_timeline(*[seconds] * 7) for seconds in (80, 90, 100, 110, 120)]
SUBJECT = make_timeline(*((step, 150) for step in (*STEPS[:6], PACKAGING, RETRACTION)))


@pytest.fixture
def case_id(view):
    staff = view.roster.save(None, "Staff A", "Staff", None)
    for timeline in STAFF:
        insert_case_row(view, "usual", timeline, staff)
    case_id = insert_case_row(
        view, NASTY + " t", SUBJECT, view.roster.save(None, NASTY + " n", "Trainee", 2)
    )
    view.comments.save_comment(view.get_case(case_id), 65, NASTY + " c\n" + "long" * 200)
    return case_id


@pytest.fixture
def report(capsys, tmp_path):
    def read_report_text(*arguments):
        (tmp_path / "out.pdf").unlink(missing_ok=True)
        assert run_cli(capsys, "report", *arguments, "--out", tmp_path / "out.pdf")[::2] == (0, "")
        return extract_pdf_text((tmp_path / "out.pdf").read_bytes())

    return read_report_text


def test_compare_command_pdf_and_api_give_same_statistics(capsys, case_id, report):
    expected = compare(SUBJECT, STAFF)
    for subject in (case_id, NASTY + " N"):
        figures = json.loads(run_cli(capsys, "compare", subject, "--json")[1])
        assert (figures["pace"], figures["wasserstein"]) == (expected.pace, expected.wasserstein)
        assert figures["reference"]["n"] == 5
        assert figures["to_work_on"][0] == PACKAGING
        for text in (strip_whitespace(run_cli(capsys, "compare", subject)[1]), report(subject)):
            assert f"{expected.pace - 1:.0%}longer" in text
            assert "staff(n=5)" in text
            assert f"{expected.wasserstein:.3f}" in text
            assert "Repeated" in text


def test_report_prints_user_text_literally_unless_anonymous(case_id, report):
    for arguments in ([case_id], ["--all-trainees"]):
        text = report(*arguments)
        assert all(strip_whitespace(f"{NASTY} {field}") in text for field in "tnc")
        assert "long" * 200 in text
        assert "Müller" in text
        assert "Müller" not in report(*arguments, "--anonymous")


def test_report_warns_only_for_draft(view, case_id, report):
    draft = insert_case_row(view, "x", SUBJECT, confirmed=False)
    draft_text, confirmed_text = report(draft), report(case_id)
    for phrase in map(strip_whitespace, ("Draft", "no person has checked")):
        assert phrase in draft_text
        assert phrase not in confirmed_text


def test_report_without_local_reference_credits_bundled_one(view, report):
    text = report(insert_case_row(view, "x", SUBJECT))
    assert strip_whitespace("Another hospital") in text
    assert "Twinanda" in text


def test_report_gives_advice_only_against_local_reference(view, report):
    # Packaging is slow against either reference, so only the kind of reference differs.
    case_id = insert_case_row(view, "x", make_canonical_timeline(*[100] * 4, 3000, 100, 100))
    advice_heading = strip_whitespace("To work on")
    bundled_text = report(case_id)
    assert strip_whitespace("Another hospital") in bundled_text
    assert advice_heading not in bundled_text

    for timeline in STAFF:
        insert_case_row(view, "reference", timeline)
    assert advice_heading in report(case_id)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", "nobody"], 'no case, surgeon or reference "nobody"'),
        (["compare", "usual"], "Give a case by its id"),
        (["compare", "Staff A", "--against", "staff"], "has no other confirmed routine case"),
        (["compare", "Staff A", "--against", "cataract-1k"], "Choose from"),
        (["compare", "Staff A", "--procedure", "cataract"], "no case of this procedure"),
        (["report"], "--all-trainees"),
        (["report", "Staff A", "--out", __file__], "exists already"),
    ],
)
def test_compare_and_report_name_cause_of_invalid_input(capsys, case_id, arguments, cause):
    status, output, errors = run_cli(capsys, *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_build_case_log_lists_only_performed_steps_and_escapes_formulas(view, case_id):
    view.edit([case_id], excluded="@SUM(1);=2+2")
    view.performers.assign(view.get_case(case_id), {RETRACTION: None})
    rows = list(
        build_case_log(Department(view, "cholecystectomy"), view.get_case(case_id).surgeon_id)
    )
    [line] = csv.DictReader(io.StringIO(encode_csv(rows).decode("utf-8-sig")))
    assert (line["Case"], line["Excluded because"]) == (f"'{NASTY} t", "'@SUM(1);'=2+2")
    assert (line["Packaging (s)"], line["Specimen extraction (s)"]) == ("300", "")
    cells = openpyxl.load_workbook(io.BytesIO(encode_xlsx(rows, "Log"))).active[2]
    assert [cell.value for cell in cells[:2]] == [f"{NASTY} t", f"{NASTY} n"]
    assert "f" not in {cell.data_type for cell in cells}
