"""The active and installed models of a procedure."""

import datetime

import streamlit as st

from phaselib.formatting import format_count, format_date
from phaselib.library import CaseFilter, View
from phaselib.procedures import Procedure
from phaselib.timeline import IDLE
from phaselib.vision import model_archive
from phaselib.vision.recipes import RECIPES
from phaselib.vision.registry import InstalledModel
from phaselib.web.urls import make_model_url
from phaselib.web.widgets.dialogs import define_dialog
from phaselib.web.widgets.inputs import render_file_form
from phaselib.web.widgets.text import (
    render_download_links,
    render_notice,
    render_paragraph,
    show_errors_inline,
)


def format_model_title(model: InstalledModel, dated: bool = True) -> str:
    """Return a title that ends in the checksum, which distinguishes models of one day."""
    saved_date = format_date(datetime.date.fromtimestamp(model.saved_at)) if dated else "your own"
    origin = "bundled" if model.bundled else saved_date
    return f"{RECIPES[model.manifest.recipe].name}, {origin} ({model.manifest.name[-8:]})"


def format_step_names(procedure: Procedure, steps: list[str] | tuple[str, ...]) -> str:
    return ", ".join(procedure.get_step(step).name for step in steps)


def render_active_model(view: View, procedure: Procedure) -> None:
    if load_error := view.registry.get_load_error(procedure.id):
        render_notice("error", f"The model in use cannot analyse. {load_error}")
        return
    if not (model := view.registry.get_active(procedure.id)):
        render_notice("info", "There is no model for this procedure yet. Three steps give you one.")
        return
    with st.container(border=True):
        render_paragraph(f"In use: {format_model_title(model)}", "lead")
        _render_properties(model)
        unconfirmed_cases = (
            case
            for status in ("draft", "no_timeline")
            for case in view.list_cases(CaseFilter(procedure=procedure.id, status=status))
        )
        stale_case_ids = [
            case.id
            for case in unconfirmed_cases
            if case.parts and case.model != model.manifest.name
        ]
        previous = view.models.get_previous(procedure.id)
        if stale_case_ids or previous:
            with st.container(horizontal=True, vertical_alignment="center"):
                redo_label = f"Redo {format_count(len(stale_case_ids), 'draft')} with it"
                if stale_case_ids and st.button(
                    redo_label, icon=":material/refresh:", type="primary"
                ):
                    st.toast(
                        f"Analysing {format_count(view.analyze(stale_case_ids), 'case')} again."
                    )
                    st.rerun()
                if previous:
                    revert_label = "Go back to the previous model"
                    st.button(
                        revert_label,
                        icon=":material/undo:",
                        on_click=view.models.activate,
                        args=[previous],
                    )


def render_all_models(view: View, procedure: Procedure) -> None:
    active_model = view.registry.get_active(procedure.id)
    rows = st.container()  # keeps the following elements mounted when rows change
    for model in view.registry.list_installed(procedure.id):
        is_active = bool(active_model and active_model.id == model.id)
        with rows.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                render_paragraph(format_model_title(model) + " · in use" * is_active, "strong")
                render_paragraph(_describe_origin(model))
            if not is_active:
                st.button("Use", f"use_{model.id}", on_click=view.models.activate, args=[model])
            render_download_links({"Export": make_model_url(model)})
            if not (is_active or model.bundled) and st.button("Delete", f"delete_{model.id}"):
                _confirm_deletion(view, model)
    with st.expander("Import a model from a file"), show_errors_inline():
        label, suffix = "A model that phaselib exported", model_archive.SUFFIX
        if file := render_file_form(label, suffix, model_archive.MAX_MB, "Import"):
            imported_model = view.models.import_model(file, file.name)
            st.query_params["procedure"] = imported_model.manifest.procedure
            st.toast("The model was imported. It is not in use yet.")
            st.rerun()


def _render_properties(model: InstalledModel) -> None:
    manifest, procedure = model.manifest, model.procedure
    render_paragraph(_describe_origin(model))
    if untrained_steps := [step for step in manifest.untrained_steps if step != IDLE]:
        render_paragraph(
            "It has never seen, and so cannot find: "
            f"{format_step_names(procedure, untrained_steps)}. "
            "You can still mark these by hand or import them, and a new model will learn them."
        )
    for warning in manifest.warnings:
        render_notice("warning", warning)


def _describe_origin(model: InstalledModel) -> str:
    manifest = model.manifest
    terms = [f"Terms: {manifest.licence}."] if manifest.licence else []
    training_text = (
        f"It learned from pictures of {format_count(len(manifest.trained_on), 'operation')}."
    )
    return " ".join([training_text, *manifest.notes, *terms])


@define_dialog("Delete this model?")
def _confirm_deletion(view: View, model: InstalledModel) -> None:
    render_paragraph(format_model_title(model), "lead")
    render_paragraph("The timelines that it made stay. The model cannot be brought back.")
    with st.container(horizontal=True), show_errors_inline():
        if st.button("Delete the model", type="primary"):
            view.models.delete(model)
            st.rerun()
        if st.button("Keep"):
            st.rerun()
