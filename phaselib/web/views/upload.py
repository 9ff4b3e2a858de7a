"""The tabs of the Upload page that add recordings from files, a URL or a directory."""

from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.typing import UploadedFile

from phaselib.errors import PhaselibError
from phaselib.formats.case_sheet import CaseSheet
from phaselib.formats.dates import DATE_ORDERS
from phaselib.formats.options import Field, ImportOptions, describe_error
from phaselib.formats.path_pattern import PathPattern
from phaselib.formats.sheet_reader import MAX_ANNOTATION_BYTES
from phaselib.library import CaseDetails, Job, View
from phaselib.library.bulk_import import BulkImporter
from phaselib.library.job_options import (
    DownloadOptions,
)
from phaselib.media.discovery import find_recordings
from phaselib.procedures import Procedure
from phaselib.web import components
from phaselib.web.widgets.batch_progress import Batch
from phaselib.web.widgets.dialogs import request_rerun
from phaselib.web.widgets.job_progress import render_job_progress
from phaselib.web.widgets.navigation import open_case
from phaselib.web.widgets.text import (
    render_notice,
    render_paragraph,
    show_errors_inline,
)

_SHEET_FIELDS: tuple[Field, ...] = ("video", "surgeon", "date", "case")


def render_file_upload(view: View, details: CaseDetails) -> None:
    join = st.checkbox("The files that I add together are parts of one operation")
    components.render_uploader(details, join)
    for upload in view.uploads.list_interrupted():
        with st.container(horizontal=True, vertical_alignment="center"):
            fraction = upload.received_bytes / (upload.size_bytes or 1)
            render_notice(
                "info", f"{upload.name} stopped at {fraction:.0%}. Add it again, and it goes on."
            )
            st.button(
                "Discard", f"discard_{upload.id}", on_click=view.uploads.discard, args=[upload]
            )


def render_link_form(view: View, details: CaseDetails) -> None:
    with show_errors_inline(), st.form("link", clear_on_submit=True, border=False):
        url = st.text_input("Link", placeholder="https://")
        if st.form_submit_button("Fetch the recording", type="primary"):
            view.links.add(url, details)
    active_ids = [key for key, job in view.links.list_jobs().items() if job.active]
    st.fragment(_render_link_jobs, run_every=1 if active_ids else None)(view, active_ids)


def _render_link_jobs(view: View, active_ids: list[int]) -> None:
    jobs = view.links.list_jobs()
    if active_ids != [key for key, job in jobs.items() if job.active]:
        request_rerun()
    for job in jobs.values():
        with st.container(horizontal=True, vertical_alignment="center"):
            render_paragraph(job.get_options(DownloadOptions).display_url, "strong")
            _render_link_status(view, job)
            label = "Cancel" if job.active else "Dismiss"
            st.button(label, f"link_{job.id}", on_click=view.links.dismiss, args=[job.id])


def _render_link_status(view: View, job: Job) -> None:
    options = job.get_options(DownloadOptions)
    if job.active:
        render_job_progress(job)
    elif case_id := options.case_id:
        render_notice("success", "Added." if options.is_new else "Already in the library.")
        if st.button("Open", f"open_{job.id}"):
            view.links.dismiss(job.id)
            open_case(case_id)
    else:
        render_notice("error", job.error or "Cancelled.")


def render_directory_form(view: View, details: CaseDetails) -> None:
    with st.form("folder", border=False):
        typed_path = st.text_input("Folder", placeholder="The full path of a folder or a recording")
        st.caption("Subfolders count too. The files stay where they are and are never changed.")
        with st.expander("Take each case's surgeon and date from a spreadsheet or from its path"):
            left, right = st.columns(2)
            sheet = left.file_uploader(
                "A table with the columns file, surgeon and date",
                ["csv", "tsv", "txt", "xlsx"],
                max_upload_size=MAX_ANNOTATION_BYTES // 2**20,
            )
            pattern = right.text_input("Or a pattern", placeholder="{surgeon}/{date}_*")
            order = right.selectbox(
                "01/02/2024 means",
                DATE_ORDERS,
                None,
                DATE_ORDERS.__getitem__,
                placeholder="Tell it from the other dates",
            )
            with left.container(horizontal=True):
                headings = {
                    field: st.text_input(f"Column of the {field}", placeholder="By its heading")
                    for field in _SHEET_FIELDS
                }
            join = left.checkbox("Join the files of one case, by a column case or by {case}")
        is_submitted = st.form_submit_button("Add recordings", type="primary")
    if is_submitted:
        with show_errors_inline():
            paths = find_recordings(root := view.recording_importer.parse_server_path(typed_path))
            columns = {heading: field for field, heading in headings.items() if heading.strip()}
            options = ImportOptions(columns, date_order=order)
            procedure = view.procedures.load(details.procedure) if details.procedure else None
            case_sheet = _read_sheet(sheet, options, procedure) if sheet else None
            path_pattern = PathPattern(pattern, order) if pattern else None
            importer = BulkImporter(view, details, case_sheet, path_pattern, join)
            importer.register_paths(root, paths)
            additions = [partial(_add_recording, importer, root, path) for path in paths]
            st.session_state.folder_batch = Batch("recording", additions, importer.list_remarks)
    if "folder_batch" in st.session_state:
        st.session_state.folder_batch.render()


def _read_sheet(
    file: UploadedFile, options: ImportOptions, procedure: Procedure | None
) -> CaseSheet:
    with TemporaryDirectory() as directory:
        (path := Path(directory, PureWindowsPath(file.name).name)).write_bytes(file.getvalue())
        try:
            return CaseSheet(path, options, procedure)
        except PhaselibError as error:
            action = "type its heading above"
            message = describe_error(error, lambda r: action if r.option == "column" else None)
            raise PhaselibError(message) from error


def _add_recording(importer: BulkImporter, root: Path, path: Path) -> bool:
    return importer.add(root, path).is_new
