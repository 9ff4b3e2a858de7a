"""The dialog for a case's masks and blanked spans."""

from typing import Any

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.formatting import format_count
from phaselib.library import Case, View
from phaselib.library.cases.scans import TextMask
from phaselib.library.records import MAX_TITLE_LENGTH, Mask
from phaselib.media.redaction import Box, TextRegion
from phaselib.serialization import deserialize
from phaselib.timeline import format_duration
from phaselib.web.components.players import UNKNOWN_SCENE_CAUTION
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.inputs import render_span_input
from phaselib.web.widgets.text import render_paragraph, show_errors_inline

_NO_MASK, _NEW_MASK = 0, -1


@define_dialog("Hide patient details", width="medium")
def open_masks_dialog(view: View, case: Case, drawn_box: dict[str, float] | None) -> None:
    """Open the dialog. `drawn_box` is a rectangle that was just drawn on the video."""
    render_paragraph(
        "They apply to thumbnails, the gallery, reports, clips, meetings, presentation mode and "
        "shared cases. The recording itself is never changed."
    )
    if view.viewer.is_educator:
        with show_errors_inline():
            _render_mask_form(view, case, [deserialize(Box, drawn_box)] if drawn_box else [])
    if not drawn_box:
        with show_errors_inline():
            _render_blanks(view, case)


def save_text_mask(view: View, case: Case, action: dict[str, Any]) -> None:
    """Store the player's edit of a text region."""
    with show_errors_inline():
        if not action["region"]["start_s"] < action["region"]["end_s"]:
            raise PhaselibError("A mask must start before it ends.")
        region = deserialize(TextRegion, action["region"])
        view.scans.save_text_mask(case, TextMask(action["id"], region, action["is_dismissed"]))
        st.rerun()


def _render_mask_form(view: View, case: Case, drawn_box: list[Box]) -> None:
    masks = view.masks.list_all()
    names = {_NEW_MASK: "A new recorder"} if drawn_box else {_NO_MASK: "No mask"}
    names |= {
        key: f"{mask.name} ({format_count(mask.case_count, 'case')})" for key, mask in masks.items()
    }
    index = list(names).index(case.mask_ids[-1]) if case.mask_ids else 0
    if len(case.mask_ids) > 1:
        render_paragraph(
            f"This case has the masks {', '.join(masks[key].name for key in case.mask_ids)}."
        )
    selected_id = st.selectbox("Recorder's mask", names, index, names.__getitem__)
    mask = masks.get(selected_id, Mask("", (), False, 0))
    if not (drawn_box or masks):
        render_paragraph(
            "Burnt-in text is masked by itself. To adjust it, or to hide more, press Masks under "
            "the video."
        )
        return
    with st.form(f"mask_{selected_id}", border=False):
        if selected_id != _NO_MASK:
            name = st.text_input("Recorder", mask.name, MAX_TITLE_LENGTH, placeholder="Theatre 2")
            is_for_new_cases = st.checkbox(
                "Use it for every case added from now on", mask.for_new_cases
            )
            retained_boxes = [
                box
                for number, box in enumerate(mask.boxes, 1)
                if drawn_box or st.checkbox(f"Rectangle {number}, {box.describe_position()}", True)
            ]
        is_assigned = (
            drawn_box
            or selected_id not in case.mask_ids
            or st.checkbox("Use it for this case", True)
        )
        if st.form_submit_button("Save the mask", type="primary"):
            if selected_id != _NO_MASK:
                mask_id = view.masks.save(
                    max(selected_id, 0) or None, name, retained_boxes + drawn_box, is_for_new_cases
                )
                view.masks.assign([case.id], mask_id)
            for mask_id in (
                case.mask_ids if selected_id == _NO_MASK else [selected_id] * (not is_assigned)
            ):
                view.masks.unassign(case.id, mask_id)
            st.rerun()
    if (
        selected_id in masks
        and not (mask.case_count or drawn_box)
        and st.button("Delete this unused mask")
    ):
        view.masks.delete(selected_id)
        st.rerun()


def _render_blanks(view: View, case: Case) -> None:
    render_paragraph("Blanked stretches", "strong")
    detected_spans = case.detected_blanks
    with st.form("blanks", border=False):
        is_detected_blanked = case.blank_detected
        if detected_spans:
            label = f"Wherever the model did not see the operating field ({len(detected_spans)})"
            is_detected_blanked = st.checkbox(label, is_detected_blanked)
        if not case.is_scanned:
            render_paragraph("This recording has not been scanned for out-of-body frames yet.")
        elif not case.is_scene_known:
            render_paragraph(UNKNOWN_SCENE_CAUTION)
        retained_spans = [
            span
            for number, span in enumerate(case.blanked)
            if st.checkbox(
                f"{format_duration(span.start_s)} to {format_duration(span.end_s)}",
                True,
                f"blank_{number}",
            )
        ]
        read_span = render_span_input(None, "Also blank from")
        if st.form_submit_button("Save the blanks"):
            view.edit(
                [case.id],
                blanked=[*retained_spans, *filter(None, [read_span()])],
                blank_detected=is_detected_blanked,
            )
            st.rerun()
