"""The tabs of the Compare page."""

from collections.abc import Iterable, Sequence

import streamlit as st

from phaselib.library.department import ComparisonResult, Department, Participation
from phaselib.library.records import CaseSummary
from phaselib.report import transitions
from phaselib.report.blocks import Block, Text
from phaselib.report.durations import build_caveats, build_duration_table, build_summary
from phaselib.report.trainees import build_stacked_bars
from phaselib.web import components
from phaselib.web.components.players import render_side_by_side
from phaselib.web.views.scans import render_pending_scans
from phaselib.web.widgets import charts, query_params
from phaselib.web.widgets.text import render_notice, render_paragraph

_MAX_TIMELINE_COUNT = 30


def render_workflow(department: Department, result: ComparisonResult) -> None:
    blocks = [
        Text("Deviations", "heading"),
        *transitions.build_deviations(result),
        Text("Order of steps", "heading"),
        *transitions.build_graphs(result),
        *transitions.build_scores(result),
    ]
    components.render_blocks(blocks, "workflow")


def render_durations(department: Department, result: ComparisonResult) -> None:
    blocks = [
        *build_summary(department, result),
        build_duration_table(department, result),
        *build_caveats(result),
    ]
    components.render_blocks(blocks, "times")


def render_matrices(department: Department, result: ComparisonResult) -> None:
    comparison = result.comparison
    render_paragraph(
        "Each row is a step, and shows what came next. A ! marks a move that is unusual."
    )
    sides = (
        (result.subject.name, comparison.subject, comparison.rare_transitions),
        (result.reference.label, comparison.reference, ()),
    )
    steps = {step for _, cohort, _ in sides for step in cohort.performed_counts}
    for number, (column, (name, cohort, rare_transitions)) in enumerate(
        zip(st.columns(2), sides, strict=True)
    ):
        with column:
            render_paragraph(name, "strong")
            charts.render_chart(
                charts.plot_transitions(cohort, steps, rare_transitions), f"matrix_{number}"
            )


def render_timelines(department: Department, result: ComparisonResult) -> None:
    is_normalized = (
        query_params.render_tabs("time", {"real": "Real time", "share": "Normalised"}) == "share"
    )
    subject_cases, reference_cases = (
        _select_latest(subject.participations) for subject in (result.subject, result.reference)
    )
    blocks: list[Block] = [
        build_stacked_bars(
            department,
            subject_cases + reference_cases,
            is_normalized,
            second_group_index=len(subject_cases),
        )
    ]
    note = (
        f"The latest {len(reference_cases)} cases of {result.reference.label} stand under the line."
    )
    if result.reference.bundled:
        note = "A bundled reference holds statistics only, and so has no timelines to show."
    elif (
        len({participation.case.id for participation in result.reference.participations})
        < result.reference.case_count
    ):
        note = "Other people's cases count in the reference, but are shown only if shared with you."
    components.render_blocks([*blocks, Text(note, "note")], "timelines")


def render_videos(department: Department, result: ComparisonResult) -> None:
    view = department.view
    subject_case, reference_case, is_substitute = select_video_pair(department, result)
    first, second = (case and view.get_case(case.id) for case in (subject_case, reference_case))
    if not (first and second):
        render_notice(
            "info",
            "Both sides need a confirmed case with a recording. Choose another, or confirm one.",
        )
        return
    with st.container():
        if is_substitute:
            render_notice(
                "info",
                f"{result.reference.name} has no recording to show, so another case stands in.",
            )
        render_pending_scans(view, [first, second])
    render_side_by_side(view, first, second)
    st.caption("Each step starts in both at once, and the quicker waits for the slower.")


def select_video_pair(
    department: Department, result: ComparisonResult
) -> tuple[CaseSummary | None, CaseSummary | None, bool]:
    """Return a case for each side, and whether the second stands in from outside the reference."""
    subject_cases, reference_cases = (
        {participation.case for participation in side.participations}
        for side in (result.subject, result.reference)
    )
    # A case that the user has named is shown even if it is a draft.
    is_reference_named = result.reference.key.startswith("case:")
    first = _select_example(subject_cases, allows_drafts=bool(result.subject.case))
    second = _select_example(reference_cases - {first}, allows_drafts=is_reference_named)
    substitute = None if second else _select_example({*department.summaries} - subject_cases)
    return first, second or substitute, bool(substitute)


def _select_example(
    cases: Iterable[CaseSummary], allows_drafts: bool = False
) -> CaseSummary | None:
    """Return the latest starred case with a recording, or else the latest."""
    candidates = (
        case
        for case in cases
        if case.has_recording and case.timeline and (case.confirmed or allows_drafts)
    )
    return max(candidates, key=lambda case: (case.teaching.starred, case.index), default=None)


def get_default_tab(department: Department, result: ComparisonResult) -> str:
    """Return the videos if both sides have a recording, and otherwise the timelines.

    A reference without visible cases has no timelines either, so any other recording stands in.
    """
    first, second, is_substitute = select_video_pair(department, result)
    has_own_timelines = is_substitute and result.reference.participations
    return "videos" if first and second and not has_own_timelines else "timelines"


def _select_latest(participations: Sequence[Participation]) -> list[Participation]:
    cases = {participation.case.id: participation for participation in participations}.values()
    return sorted(cases, key=lambda participation: -participation.case.index)[:_MAX_TIMELINE_COUNT]


VIEWS = {
    "videos": ("Side by side", render_videos),
    "timelines": ("Timelines", render_timelines),
    "times": ("Durations", render_durations),
    "workflow": ("Deviations and order", render_workflow),
    "matrices": ("Transition matrices", render_matrices),
}
