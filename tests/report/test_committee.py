"""The committee's packet and the complication figures, against hand calculations."""

import io
import json
from datetime import date

import openpyxl
import pytest
from pypdf import PdfReader

from phaselib.errors import PhaselibError
from phaselib.library.assessment.committee import Committee
from phaselib.library.assessment.programme import ProgrammeSettings
from phaselib.library.assessment.review_records import Estimate
from phaselib.workflow.periods import Period
from tests.formats.tables import write_rows
from tests.support import extract_pdf_text, insert_case_row, run_cli, strip_whitespace
from tests.synthetic import CALOT, STEPS, make_canonical_timeline

CHOLE = "cholecystectomy"
PERIOD = Period(date(2026, 7, 1), date(2026, 12, 31))
RANGE_OPTIONS = ("--from", "2026-07-01", "--to", "2026-12-31")
NASTY = "=1+1 #pagebreak() <b>"
LOG = [
    ["case", "surgeon", "date", "supervisor", "autonomy", "complication"],
    ["c5", "Trainee A", "2026-12-31", "Staff B", "Supervision only", "none"],
    ["c1", "Trainee A", "2025-12-31", "Staff A", "1", "none"],
    ["c2", "Trainee A", "2026-06-30", "Staff A", "show & tell", "Bleeding"],
    ["c3", "Trainee A", "2026-07-01", "Staff A", "2 - Active help", ""],
    ["c4", "Trainee A", "2026-08-01", "", "3", "Bleeding; Spilled stones"],
    ["c6", "Trainee A", "", "Staff A", "", "none"],
    ["d1", "Trainee B", "2026-09-01", "Staff A", "", ""],
]


@pytest.fixture
def import_log(capsys, tmp_path):
    def run_import(rows=LOG, *options):
        path = write_rows(tmp_path / "log.csv", rows)
        return run_cli(capsys, "import", path, "--procedure", CHOLE, *options)

    return run_import


@pytest.fixture
def trainee_id(view):
    """Trainee A's Calot dissections: 300 s before the period, and 100, 120 and 200 s in it."""
    staff_id, person_id = (
        view.roster.save(None, f"{role} A", role, None) for role in ("Staff", "Trainee")
    )
    for calot_s in (50, 60, 70, 80, 90):
        insert_case_row(view, "staff", make_timeline_with(calot_s), staff_id)
    for month, calot_s, autonomy, view_scores in (
        (3, 300, 1, ()),
        (7, 100, 2, (2, 2, 1)),
        (8, 120, 3, (2, 1, 1)),
        (9, 200, None, (2, 2)),
    ):
        case_id = insert_case_row(
            view, "own", make_timeline_with(calot_s), person_id, date(2026, month, 1)
        )
        case = view.get_case(case_id)
        view.ratings.set_score(case, "supervisor", "step-autonomy", CALOT, autonomy)
        for item_id, score in zip(
            ("two_structures", "triangle", "cystic_plate"), view_scores, strict=False
        ):
            view.ratings.set_score(case, "supervisor", "critical-view", item_id, score)
    return person_id


def make_timeline_with(calot_s):
    return make_canonical_timeline(60, calot_s, 60, 60, 60, 60, 60)


def get_review(view, person_id):
    return Committee(view, PERIOD, person_id).list_reviews()[0]


def test_compare_json_gives_complications_and_cusum_for_log_without_timelines(import_log, capsys):
    assert import_log()[0] == 0
    figures = json.loads(run_cli(capsys, "compare", "Trainee A", "--json")[1])
    assert figures["complications"] == {
        "recorded_count": 5,
        "case_count": 2,
        "counts_by_type": {"Bleeding": 2, "Spilled stones": 1},
    }
    assert (figures["cusum"]["acceptable_rate"], figures["cusum"]["unacceptable_rate"]) == (
        0.05,
        0.1,
    )
    assert figures["cusum"]["values"] == pytest.approx([-0.0724, 0.8553, 1.7829, 1.7106], abs=1e-4)
    figures = json.loads(run_cli(capsys, "compare", "Trainee A", "--json", *RANGE_OPTIONS)[1])
    assert figures["complications"]["recorded_count"] == 2
    assert figures["cusum"]["values"] == pytest.approx([0.9276, 0.8553], abs=1e-4)


def test_committee_workbook_matches_hand_calculation(import_log, view, capsys, tmp_path):
    import_log()
    view.programme.save_settings(CHOLE, ProgrammeSettings(85))
    path = tmp_path / "packet.xlsx"
    assert run_cli(capsys, "report", "--committee", *RANGE_OPTIONS, "--out", path)[0] == 0
    rows = openpyxl.load_workbook(path)["Figures"].iter_rows(min_row=2, values_only=True)
    values = {(row[2], row[5]): row[8:13] for row in rows if row[0] == "Trainee A"}
    assert {key: row[:2] for key, row in values.items()} == {
        ("Cases", "before"): (1, None),
        ("Cases", "now"): (3, None),
        ("Cases to date", None): (5, None),
        ("Cases required", None): (85, None),
        ("Cases without a date", None): (1, None),
        ("Autonomy", "before"): (1, 1),
        ("Autonomy", "now"): (3, 3),
        ("Any complication", "before"): (1, 1),
        ("Any complication", "now"): (0.5, 2),
        ("Bleeding", "before"): (1, 1),
        ("Bleeding", "now"): (0.5, 2),
        ("Spilled stones", "before"): (0, 1),
        ("Spilled stones", "now"): (0.5, 2),
    }
    assert values["Any complication", "now"][2:] == pytest.approx((1, 0.0945, 0.9055), abs=1e-4)


def test_review_gives_step_figures_and_satisfactory_views(view, trainee_id):
    [figures] = get_review(view, trainee_id).procedures
    step = figures.steps[1]
    assert (step.previous_autonomy, step.autonomy) == (Estimate(1, 1), Estimate(2, 2.5))
    assert (step.previous_s, step.current_s) == (Estimate(1, 300), Estimate(3, 120))
    assert step.reference_s == Estimate(5, 70)
    [measure] = (measure for measure in figures.measures if measure.name.startswith("Critical"))
    assert measure.current == Estimate(2, 1)


def test_review_counts_case_only_if_trainee_did_half_of_its_steps(view, trainee_id):
    for case, step_count in zip(view.list_cases(), (3, 4), strict=False):
        view.performers.assign(case, dict.fromkeys(STEPS[:step_count]))
    assert get_review(view, trainee_id).procedures[0].case_count == 2


def test_compare_with_date_range_counts_only_its_cases(trainee_id, capsys):
    figures = json.loads(
        run_cli(capsys, "compare", "Trainee A", "--json", "--to", "1 July 2026")[1]
    )
    assert (figures["n"], figures["times"][CALOT]["seconds"]) == (2, 200)


def test_signed_review_survives_deletion_of_cases_and_reference(view, trainee_id):
    view.reviews.add_goal(trainee_id, "First goal")
    review = get_review(view, trainee_id)
    view.reviews.sign(review, "Continue.", "Staff A")
    view.delete(list(view.list_titles()))
    view.reviews.delete_goal(trainee_id, review.goals[0].id)
    signed = get_review(view, trainee_id)
    assert (signed.procedures, signed.goals) == (review.procedures, review.goals)
    with pytest.raises(PhaselibError, match="signed meanwhile"):
        view.reviews.sign(review, "From a second tab.", "Staff B")
    view.reviews.sign(signed, "Addendum.", "Staff B")
    assert [d.text for d in get_review(view, trainee_id).decisions] == ["Continue.", "Addendum."]


def test_packet_has_one_page_per_trainee_and_keeps_text_literal(view, trainee_id, capsys, tmp_path):
    view.roster.save(None, NASTY, "Trainee", 1)
    for index in range(45):
        view.reviews.add_goal(trainee_id, f"{NASTY} {index}")
    view.reviews.sign(get_review(view, trainee_id), NASTY, NASTY)
    for name in ("a.pdf", "a.xlsx"):
        assert (
            run_cli(capsys, "report", "--committee", *RANGE_OPTIONS, "--out", tmp_path / name)[0]
            == 0
        )
    content = (tmp_path / "a.pdf").read_bytes()
    assert len(PdfReader(io.BytesIO(content)).pages) == 2
    # The goals, the decision and its signer, and the name as a heading and as the PDF's title.
    assert extract_pdf_text(content).count(strip_whitespace(NASTY)) == 45 + 2 + 2
    cell = openpyxl.load_workbook(tmp_path / "a.xlsx")["Decisions"]["B2"]
    assert (cell.value, cell.data_type) == (NASTY, "s")


def test_import_of_log_twice_adds_no_rating_and_replaces_only_on_request(import_log, view):
    def list_scores():
        return sorted(r.scores["autonomy"] for r in view.ratings.list_for_procedure(CHOLE))

    import_log()
    changed_log = [LOG[0], [*LOG[5][:3], "Staff A", "4", LOG[5][5]], *LOG[1:5]]
    import_log(changed_log)
    assert list_scores() == [1, 1, 2, 3, 4]
    import_log(changed_log, "--replace")
    assert list_scores() == [1, 1, 2, 4, 4]
    assert {person.name for person in view.roster.list_people() if person.role == "Staff"} == {
        "Staff A",
        "Staff B",
    }


@pytest.mark.parametrize("text", ["0", "5", "2.5", "2-3", "3 - Active help", "good"])
def test_import_rejects_invalid_autonomy_with_its_cell(import_log, text):
    status, output, errors = import_log([*LOG, ["e", "Trainee A", "2026-01-01", "", text, ""]])
    assert status != 0
    assert f'"{text}" is not a level of autonomy' in output + errors


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--from", "2026-07-01", "--to", "2026-06-01"), "before it starts"),
        (("--from", "01/02/2026"), "ambiguous"),
        (("--anonymous",), "does not take --anonymous"),
    ],
)
def test_report_committee_rejects_invalid_options(trainee_id, capsys, options, cause):
    status, _, errors = run_cli(capsys, "report", "--committee", *options)
    assert status == 2
    assert cause in errors
