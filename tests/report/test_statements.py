"""Reports state only what the data shows."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pytest
from pypdf import PdfReader

import phaselib
from phaselib.formats.export import FORMATS
from phaselib.library import View, Viewer
from phaselib.library.assessment.outcomes import Outcomes
from phaselib.library.department import ComparisonOptions, Department
from phaselib.report import documents, trainees, transitions
from phaselib.report.blocks import Table
from phaselib.report.durations import build_summary
from phaselib.report.outcomes import build_complication_rates
from phaselib.report.pdf import render_pdf
from tests.support import insert_case_row, parse_json_lines, run_cli
from tests.synthetic import (
    CALOT,
    CATARACT,
    CATARACT_TIMELINE,
    CLIP,
    STEPS,
    make_canonical_timeline,
    make_timeline,
    write_table,
)


@pytest.fixture
def trainee_id(view):
    return view.roster.save(None, "Trainee A", "Trainee", 1, since=date(2026, 7, 1))


@pytest.fixture
def staff_id(view):
    return view.roster.save(None, "Staff A", "Staff", None)


def get_text(blocks):
    lines = []
    for block in blocks:
        rows = block.rows if isinstance(block, Table) else [[block]]
        lines += [
            " ".join(f"{getattr(c, 'text', '')} {getattr(c, 'remark', '')}".strip() for c in row)
            for row in rows
        ]
    return "\n".join(lines)


def compare_case(view, case_id, against=None):
    department = Department(view, "cholecystectomy")
    return department, department.compare_with(department.make_case_subject(case_id), against)


def get_tallies(view, person_id, procedure="cholecystectomy"):
    department = Department(view, procedure)
    advanced_steps = trainees.build_advanced_steps(department, person_id, ComparisonOptions())
    return get_text([*advanced_steps, *build_complication_rates(Outcomes(department), person_id)])


def insert_ordinary_cases(view, surgeon_id, count=20):
    typical_s = np.array([segment.duration_s for segment in make_canonical_timeline().segments])
    for factors in np.random.default_rng(0).lognormal(0, 0.3, (count, len(STEPS))):
        insert_case_row(
            view,
            "other",
            make_canonical_timeline(*(typical_s * factors).round().tolist()),
            surgeon_id,
        )


def test_build_complication_rates_excludes_cases_with_unrecorded_complications(view, trainee_id):
    case_ids = [insert_case_row(view, "a", make_canonical_timeline(), trainee_id) for _ in range(4)]
    assert "Any complication Not recorded" in get_tallies(view, trainee_id)
    view.edit(case_ids[:1], complications=["Bleeding"])
    view.edit(case_ids[1:2], complications=[])
    assert "Any complication 1 of 2 50.0%" in get_tallies(view, trainee_id)


def test_build_trainee_report_marks_step_absent_from_import_not_assessed(
    view, trainee_id, tmp_path, capsys
):
    path = write_table(tmp_path / "a.csv", dict.fromkeys("abcde", CATARACT_TIMELINE))
    path.write_text(path.read_text() + "a,iris_manipulation,,\n")
    run_cli(capsys, "import", path, "--procedure", "cataract")
    view.edit(view.list_titles(), surgeon_id=trainee_id)

    def get_report_text():
        department = Department(view, "cataract")
        return get_text(documents.build_trainee_report(department, trainee_id, ComparisonOptions()))

    text = get_report_text()
    assert "Trypan blue Not assessed" in text
    assert "Iris manipulation 0 of 5" in text
    assert "not done" not in text
    assert "Skipped" not in text

    # Positive control: a case in which hydrodissection is assessed and absent.
    parts = (("capsulorrhexis", 30), ("phacoemulsification", 30))
    insert_case_row(view, "f", make_timeline(*parts, procedure=CATARACT), trainee_id)
    text = get_report_text()
    assert "not done" in text
    assert "Skipped" in text


def test_build_all_trainees_report_shows_trend_only_with_dates(view, trainee_id):
    case_ids = [
        insert_case_row(view, "a", make_canonical_timeline(*[60 + 10 * n] * 7), trainee_id)
        for n in range(6)
    ]

    def get_report():
        return get_text(
            documents.build_all_trainees_report(
                Department(view, "cholecystectomy"), ComparisonOptions()
            )
        )

    assert "than at first" not in get_report()
    for age_days, case_id in enumerate(case_ids):
        view.edit([case_id], date=date(2026, 9, 1) - timedelta(age_days))
    assert "less time than at first" in get_report()


def test_compare_is_unchanged_by_import_of_external_dataset(view, trainee_id, real_data, capsys):
    for _ in range(2):
        case_id = insert_case_row(view, "own", CATARACT_TIMELINE, trainee_id)
    before = run_cli(capsys, "compare", case_id, "--json")
    run_cli(capsys, "import", real_data / "cataract/cataract-101", "--procedure", "cataract")
    assert run_cli(capsys, "compare", case_id, "--json") == before
    assert [person.name for person in Department(view, "cataract").trainees] == ["Trainee A"]
    assert [person.name for person in view.roster.list_people()] == ["Trainee A"]
    [outside] = parse_json_lines(
        run_cli(capsys, "compare", case_id, "--against", "Cataract-101", "--json")[1]
    )
    assert (outside["reference"]["n"], outside["to_work_on"]) == (101, [])


def test_build_deviations_names_skipped_step_that_reference_also_skips(view, staff_id, trainee_id):
    timeline = make_timeline(*((step, 60) for step in STEPS if step != CLIP))
    *_, case_id = (
        insert_case_row(view, "a", timeline, key) for key in (*[staff_id] * 5, trainee_id)
    )
    text = get_text(transitions.build_deviations(compare_case(view, case_id)[1]))
    assert "Clipping and cutting was skipped" in text
    assert "Nothing was skipped" not in text

    complete_id = insert_case_row(view, "b", make_canonical_timeline(*[60] * 7), trainee_id)
    control_text = get_text(transitions.build_deviations(compare_case(view, complete_id)[1]))
    assert "Nothing was skipped" in control_text


def test_build_summary_names_slow_step_of_other_performer(view, staff_id, trainee_id):
    insert_ordinary_cases(view, staff_id)
    case_id = insert_case_row(
        view, "a", make_canonical_timeline(600, 150, 70, 120, 60, 70, 60), trainee_id
    )
    view.performers.assign(view.get_case(case_id), {STEPS[0]: staff_id})
    text = get_text(build_summary(*compare_case(view, case_id)))
    assert "Unusually long: Preparation" in text
    assert "No step stands out" not in text

    typical_id = insert_case_row(view, "b", make_canonical_timeline(), trainee_id)
    assert "No step stands out" in get_text(build_summary(*compare_case(view, typical_id)))


def test_to_work_on_excludes_safety_critical_steps(view, staff_id, trainee_id):
    insert_ordinary_cases(view, staff_id)
    case_id = insert_case_row(
        view, "a", make_canonical_timeline(60, 900, 600, 120, 400, 70, 60), trainee_id
    )
    department, findings = compare_case(view, case_id)
    assert [timing.key for timing in department.list_improvement_targets(findings)] == ["packaging"]
    assert "not to be hurried: Calot" in get_text(build_summary(department, findings))
    assert {CALOT, CLIP} <= {
        d.step for d in findings.comparison.list_deviations(*findings.comparison.profiles)
    }


def test_to_work_on_flags_few_real_operations(real_data):
    path = real_data / "cholecystectomy/timelines.csv"
    timelines = list(phaselib.read_timelines(path, "cholecystectomy").values())
    comparisons = (phaselib.compare(t, [o for o in timelines if o is not t]) for t in timelines)
    assert 0 < sum(bool(comparison.list_improvement_targets()) for comparison in comparisons) <= 12


def test_reference_of_all_cases_excludes_cases_of_same_trainee(view, staff_id, trainee_id):
    case_id, *_ = (
        insert_case_row(view, "a", make_canonical_timeline(), key)
        for key in (trainee_id, trainee_id, staff_id)
    )
    assert compare_case(view, case_id, "all")[1].reference.case_count == 1


def test_build_case_log_omits_training_year_before_first_year(view, trainee_id):
    insert_case_row(view, "a", make_canonical_timeline(), trainee_id, date(2024, 8, 1))
    heads, row = trainees.build_case_log(Department(view, "cholecystectomy"), trainee_id)
    assert row[heads.index("Training year")] is None


@pytest.mark.parametrize("kind", ["csv", "xlsx", "json", "via"])
def test_import_keeps_draft_status_of_exported_case(view, tmp_path, capsys, kind):
    case_ids = [
        insert_case_row(view, name, make_canonical_timeline(), confirmed=name == "b")
        for name in "ab"
    ]
    (path := tmp_path / f"x{FORMATS[kind].suffix}").write_bytes(
        view.export(case_ids, FORMATS[kind])
    )
    view.delete(case_ids)
    run_cli(capsys, "import", path, "--procedure", "cholecystectomy")
    assert {case.title: case.status for case in view.list_cases()} == {
        "a": "draft",
        "b": "confirmed",
    }
    run_cli(capsys, "import", path, "--procedure", "cholecystectomy", "--confirm")
    assert {case.status for case in view.list_cases()} == {"confirmed"}


def test_export_gives_duplicate_titles_distinct_names(view):
    case_ids = [
        insert_case_row(view, title, make_canonical_timeline()) for title in ("a", "a", "a (2)")
    ]
    rows = csv.DictReader(io.StringIO(view.export(case_ids, FORMATS["csv"]).decode("utf-8-sig")))
    assert len({row["case"] for row in rows}) == 3


def test_overview_pdf_separates_columns_for_long_name(library, view):
    name = "Trainee Wwwwwwwwww Mmmmmmmmmmmm Wwwwwwwwww"
    insert_case_row(
        view,
        "Monday, theatre two, the second case",
        make_canonical_timeline(),
        view.roster.save(None, name, "Trainee", 2),
    )
    department = Department(View(library, Viewer()), "cholecystectomy")
    page = PdfReader(
        io.BytesIO(
            render_pdf(documents.build_all_trainees_report(department, ComparisonOptions()), False)
        )
    ).pages[0]
    lefts = {}

    def record_left(text, matrix, text_matrix, *_):
        lefts.setdefault(text.strip(), matrix[4] + text_matrix[4])

    page.extract_text(visitor_text=record_left)
    assert (
        next(left for text, left in lefts.items() if text.startswith("Time against"))
        - lefts["Trend"]
        > 40
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda view, key: view.edit([key], title=" "), "^Give a title.$"),
        (lambda view, key: view.edit([key], title="x" * 201), "at most 200 characters, not 201"),
        (lambda view, key: view.edit([key], date=date.today() + timedelta(1)), "in the future"),
        (
            lambda view, key: view.comments.save_comment(view.get_case(key), 0, ""),
            "Write the comment",
        ),
        (lambda view, _: view.roster.save(None, "", "Staff", None), "^Give a name.$"),
        (lambda view, _: view.accounts.add("A", "administrator", "ab" * 9), "too repetitive"),
        (lambda view, _: view.accounts.add("A", "administrator", "abcde" * 201), "at most 1,000"),
    ],
)
def test_view_names_violated_rule_for_invalid_input(view, change, message):
    with pytest.raises(phaselib.PhaselibError, match=message):
        change(view, insert_case_row(view, "a", make_canonical_timeline()))
