"""The goals and the decision on the Committee page."""

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.library import View
from phaselib.library.access.people import MAX_NAME_LENGTH
from phaselib.library.assessment.review_records import TraineeReview
from phaselib.library.records import MAX_COMMENT_LENGTH, MAX_TITLE_LENGTH
from phaselib.report.blocks import Cell, Table, Text
from phaselib.report.committee import build_decisions, build_goals, make_review_link
from phaselib.web import components
from phaselib.web.widgets.dialogs import render_confirm_button
from phaselib.web.widgets.text import render_notice, render_paragraph, show_errors_inline


def render_signed_links(view: View, review: TraineeReview) -> None:
    rows = [
        [Cell(period.label, make_review_link(review.person_id, period))]
        for period in view.reviews.list_signed_periods(review.person_id)
        if period != review.period
    ]
    with st.container():
        if review.decisions:
            render_notice("success", "This review is signed, so it shows the figures of that day.")
        if rows:
            components.render_blocks([Table(["Other signed reviews"], rows)], "signed_reviews")


def render_goals(view: View, review: TraineeReview) -> None:
    if review.decisions or not view.reviews.can_decide(review.person_id):
        components.render_blocks(build_goals(review), "goals")
        return
    st.subheader("Goals", anchor=False)
    for goal in review.goals:
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(goal.text)
            arguments = (review.person_id, goal.id)
            st.checkbox(
                "Met",
                goal.is_met,
                f"met_{goal.id}_{goal.is_met}",
                on_change=view.reviews.set_goal_met,
                args=(*arguments, not goal.is_met),
            )
            if render_confirm_button("Delete", "Signed reviews keep it.", f"goal_{goal.id}"):
                view.reviews.delete_goal(*arguments)
                st.rerun()
    with st.form(f"goal_form_{review.person_id}", True, border=False), show_errors_inline():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            text = st.text_input("New goal", max_chars=MAX_TITLE_LENGTH)
            is_submitted = st.form_submit_button("Add the goal")
        if is_submitted:
            view.reviews.add_goal(review.person_id, text)
            st.rerun()


def render_decision(view: View, review: TraineeReview) -> None:
    blocks = [*build_decisions(review)]
    if not review.decisions:
        blocks.append(Text("No decision has been signed for this period.", "note"))
    components.render_blocks(blocks, "decisions")
    if not view.reviews.can_decide(review.person_id):
        return
    # The key omits the decisions, so that the text survives if someone else signs first.
    key = f"decision_{review.person_id}_{review.period.label}"
    with st.form(f"{key}_form", border=False, enter_to_submit=False):
        st.text_area(
            "Addendum" if review.decisions else "Decision", key=key, max_chars=MAX_COMMENT_LENGTH
        )
        if not view.signed_in:
            st.text_input("Signed by", key="signer_name", max_chars=MAX_NAME_LENGTH, width=320)
        st.caption("Signing freezes the figures, the reference and the goals. It cannot be undone.")
        label = "Sign the addendum" if review.decisions else "Sign the review"
        st.form_submit_button(label, type="primary", on_click=_sign, args=(view, review, key))
    if error_message := st.session_state.pop("signing_error", None):
        render_notice("error", error_message)


def _sign(view: View, review: TraineeReview, text_key: str) -> None:
    """Sign in a callback, so that `review` is what was on screen and not a newer computation."""
    try:
        signer_name = st.session_state.get("signer_name", "")
        view.reviews.sign(review, st.session_state[text_key], signer_name)
        st.session_state[text_key] = ""
    except PhaselibError as error:
        st.session_state.signing_error = str(error)
