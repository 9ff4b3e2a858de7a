"""The committee's packet, as blocks and as spreadsheet rows. Neither judges readiness."""

from collections.abc import Iterator, Sequence
from urllib.parse import urlencode

from phaselib.formats.sheet_writer import Rows, encode_workbook
from phaselib.formatting import format_date
from phaselib.library import View
from phaselib.library.assessment.review_records import (
    Estimate,
    Measure,
    ProcedureFigures,
    TraineeReview,
)
from phaselib.report.blocks import Block, Cell, Table, Text
from phaselib.report.outcomes import AUTONOMY_LEGEND, build_mean_cell, build_rate_cell
from phaselib.report.pdf import render_pdf
from phaselib.timeline import format_duration
from phaselib.workflow.complications import ANY_COMPLICATION, compute_wilson_interval
from phaselib.workflow.periods import Period

_METHOD_NOTE = (
    "A case counts if the trainee did at least half of its steps. Ratings are means of "
    f"supervisors' scores, unless self-rated. {AUTONOMY_LEGEND} Rates are over the cases in which "
    "they were recorded, with 95% intervals. Times are medians of confirmed routine cases. Speed "
    "is not competence."
)


def make_review_link(person_id: int | None, period: Period) -> str:
    query = {"person": person_id or "all", "from": period.since, "to": period.until}
    return f"/committee?{urlencode(query)}"


def build_overview(view: View, reviews: Sequence[TraineeReview]) -> Iterator[Block]:
    """Yield a table for each procedure, with a row for each trainee."""
    rows_by_procedure: dict[str, list[list[Cell]]] = {}
    for review in reviews:
        link = make_review_link(review.person_id, review.period)
        name = Cell(review.name, link, remark=review.role)
        decision = Cell("Signed") if review.decisions else Cell(remark="Not signed")
        if not review.decisions and (periods := view.reviews.list_signed_periods(review.person_id)):
            last_link = make_review_link(review.person_id, periods[0])
            decision = Cell(f"Signed up to {format_date(periods[0].until)}", last_link)
        for figures in review.procedures:
            autonomy, complications = (
                next(measure for measure in figures.measures if measure.name == measure_name)
                for measure_name in ("Autonomy", ANY_COMPLICATION)
            )
            rows_by_procedure.setdefault(figures.name, []).append(
                [
                    name,
                    Cell(
                        f"{figures.case_count:,}", remark=f"before {figures.previous_case_count:,}"
                    ),
                    _build_total_cell(figures),
                    build_mean_cell(autonomy.previous),
                    build_mean_cell(autonomy.current),
                    build_rate_cell(complications.current),
                    decision,
                ]
            )
        if not review.procedures:
            row = [name, Cell("0"), Cell("0"), Cell(), Cell(), Cell(), decision]
            rows_by_procedure.setdefault("Without any case", []).append(row)
    headings = ["Trainee", "Cases", "To date", "Autonomy before", "Autonomy now", "Complications"]
    for procedure_name, rows in rows_by_procedure.items():
        yield Text(procedure_name, "heading")
        yield Table([*headings, "Decision"], rows)
    yield Text(_METHOD_NOTE, "note")


def encode_packet(view: View, reviews: Sequence[TraineeReview], is_workbook: bool) -> bytes:
    """Return the packet as XLSX or as PDF, and record the export in the audit log."""
    if is_workbook:
        content = encode_workbook(_build_sheets(reviews))
    else:
        content = render_pdf(_build_packet(reviews), view.is_sample, fit_to_page=True)
    subject = reviews[0].name if len(reviews) == 1 else "All trainees"
    view.audit_log.record_export(
        "the committee packet", what=f"{subject}, {reviews[0].period.label}"
    )
    return content


def _build_packet(reviews: Sequence[TraineeReview]) -> Iterator[Block]:
    """Yield each review under a title, which starts a page of the PDF."""
    for review in reviews:
        yield Text(review.name, "title")
        yield from build_figures(review)
        yield from build_goals(review)
        yield from build_decisions(review)
        if not review.decisions:
            yield Text("Not signed. These figures can still change.", "warning")


def build_figures(review: TraineeReview) -> Iterator[Block]:
    period = review.period
    yield Text(f"{review.role} · Now: {period.label} · Before: {period.previous.label}", "note")
    if not review.procedures:
        yield Text("This trainee has no case in the library.")
    for figures in review.procedures:
        yield Text(figures.name, "heading")
        yield from _build_procedure_tables(figures)
    yield Text(_METHOD_NOTE, "note")


def build_goals(review: TraineeReview) -> Iterator[Block]:
    if review.goals:
        yield Text("Goals", "heading")
        rows = [
            [
                Cell(format_date(goal.set_on)),
                Cell("Met" if goal.is_met else "Open"),
                Cell(goal.text),
            ]
            for goal in review.goals
        ]
        yield Table(["Set on", "State", "Goal"], rows, text_column_count=3)


def build_decisions(review: TraineeReview) -> Iterator[Block]:
    yield Text("The committee's decision", "heading")
    for index, decision in enumerate(review.decisions):
        signature = f"{decision.signed_by} on {format_date(decision.signed_on)}."
        yield Text(decision.text)
        yield Text(
            f"Added by {signature}" if index else f"Signed by {signature} The figures are frozen.",
            "note",
        )


def _build_sheets(reviews: Sequence[TraineeReview]) -> dict[str, Rows]:
    """Return the packet's data by sheet title."""
    return {
        "Figures": _iter_figure_rows(reviews),
        "Goals": _iter_goal_rows(reviews),
        "Decisions": _iter_decision_rows(reviews),
    }


def _iter_goal_rows(reviews: Sequence[TraineeReview]) -> Rows:
    yield ["Trainee", "Goal", "Set on", "State"]
    for review in reviews:
        for goal in review.goals:
            yield [review.name, goal.text, goal.set_on, "met" if goal.is_met else "open"]


def _iter_decision_rows(reviews: Sequence[TraineeReview]) -> Rows:
    yield ["Trainee", "Decision", "Signed by", "Signed on"]
    for review in reviews:
        for decision in review.decisions:
            yield [review.name, decision.text, decision.signed_by, decision.signed_on]


def _build_total_cell(figures: ProcedureFigures) -> Cell:
    remarks = [
        f"of {figures.min_case_count:,} required" * bool(figures.min_case_count),
        f"without {figures.undated_case_count:,} undated" * bool(figures.undated_case_count),
    ]
    return Cell(f"{figures.total_case_count:,}", remark=", ".join(filter(None, remarks)))


def _build_procedure_tables(figures: ProcedureFigures) -> Iterator[Block]:
    rows = [
        [Cell("Cases"), Cell(f"{figures.previous_case_count:,}"), Cell(f"{figures.case_count:,}")],
        [Cell("Cases to date"), Cell(), _build_total_cell(figures)],
        *map(_build_measure_row, figures.measures),
    ]
    yield Table(["", "Before", "Now"], rows)
    if figures.undated_case_count:
        yield Text("Cases without a date, and their ratings, are in no figure.", "note")
    if figures.steps:
        rows = [
            [
                Cell(step.name, colour=step.color),
                *map(build_mean_cell, (step.previous_autonomy, step.autonomy)),
                *map(_build_time_cell, (step.previous_s, step.current_s, step.reference_s)),
            ]
            for step in figures.steps
        ]
        headings = ["Autonomy before", "Autonomy now", "Time before", "Time now", "Reference"]
        yield Table(["Step", *headings], rows)
        yield Text(f"Reference: {figures.reference_label}.", "note")


def _build_measure_row(measure: Measure) -> list[Cell]:
    build_cell = build_mean_cell if measure.kind == "mean" else build_rate_cell
    name = Cell(measure.name, remark=measure.scale)
    return [name, build_cell(measure.previous), build_cell(measure.current)]


def _build_time_cell(estimate: Estimate) -> Cell:
    if estimate.value is None:
        return Cell(remark="n = 0")
    return Cell(format_duration(estimate.value), remark=f"n = {estimate.count:,}")


def _iter_figure_rows(reviews: Sequence[TraineeReview]) -> Rows:
    yield [
        *("Trainee", "Procedure", "Measure", "Step", "Unit or scale", "Period", "From", "To"),
        *("Value", "n", "Events", "95% interval, low", "95% interval, high", "Signed"),
    ]
    for review in reviews:
        periods = {"before": review.period.previous, "now": review.period}
        for figures in review.procedures:
            for name, step, unit, period_name, values in _iter_figures(figures):
                period = periods.get(period_name)
                yield [
                    *(review.name, figures.name, name, step, unit, period_name),
                    *((period.since, period.until) if period else (None, None)),
                    *values,
                    *[None] * (5 - len(values)),
                    "yes" if review.decisions else "no",
                ]


def _iter_figures(
    figures: ProcedureFigures,
) -> Iterator[tuple[str, str, str, str, Sequence[float | None]]]:
    """Yield each figure's measure, step, unit, period name, and its columns from "Value" on."""
    yield "Cases", "", "cases", "before", [figures.previous_case_count]
    yield "Cases", "", "cases", "now", [figures.case_count]
    yield "Cases to date", "", "cases", "", [figures.total_case_count]
    yield "Cases required", "", "cases", "", [figures.min_case_count or None]
    yield "Cases without a date", "", "cases", "", [figures.undated_case_count]
    for measure in figures.measures:
        for period_name, estimate in (("before", measure.previous), ("now", measure.current)):
            values = [estimate.value if estimate.count else None, estimate.count]
            if measure.kind == "rate" and estimate.count:
                event_count = round(estimate.value or 0)
                interval = compute_wilson_interval(event_count, estimate.count)
                values = [event_count / estimate.count, estimate.count, event_count, *interval]
            unit = ", ".join(filter(None, [measure.kind, measure.scale]))
            yield measure.name, "", unit, period_name, values
    for step in figures.steps:
        for name, unit, period_name, estimate in (
            ("Step autonomy", "mean, 1 to 4", "before", step.previous_autonomy),
            ("Step autonomy", "mean, 1 to 4", "now", step.autonomy),
            ("Step time", "median, seconds", "before", step.previous_s),
            ("Step time", "median, seconds", "now", step.current_s),
            (f"Reference: {figures.reference_label}", "median, seconds", "", step.reference_s),
        ):
            yield name, step.name, unit, period_name, [estimate.value, estimate.count]
