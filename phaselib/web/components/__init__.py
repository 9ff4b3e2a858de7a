"""Browser components. Each is a script and a style sheet that receives JSON data.

Scripts insert all text through `textContent`, so user text is never parsed as HTML.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from phaselib.library import Case, CaseDetails, CaseFilter, View
from phaselib.limits import MAX_DURATION_S
from phaselib.media.discovery import IGNORED_NAME, RECORDING_SUFFIXES
from phaselib.procedures import Procedure
from phaselib.report.blocks import Block, serialize_block, serialize_segments
from phaselib.report.documents import format_surgeon_and_date, list_teaching_labels
from phaselib.serialization import serialize
from phaselib.timeline import IDLE
from phaselib.vision.gradcam_sample import GradCamSample
from phaselib.web.components.loader import mount
from phaselib.web.urls import FILE_ORDER_URL, LIVE_URL, SESSION_URL, UPLOAD_URL, make_case_url
from phaselib.web.widgets.dialogs import request_rerun
from phaselib.web.widgets.text import describe_job_progress, get_procedure_name
from phaselib.workflow.profile import END


def render_blocks(blocks: Iterable[Block], key: str) -> None:
    mount("blocks", key, [serialize_block(block) for block in blocks])


def render_inbox(sections: Sequence[Mapping[str, Any]]) -> None:
    mount("inbox", "inbox", sections)


def render_case_list(
    view: View,
    case_filter: CaseFilter,
    limit: int,
    offset: int,
    key: str,
    selectable: Sequence[str] = (),
) -> None:
    """Render a self-refreshing row per case. "Select all" selects the `selectable` ids."""

    def is_busy() -> bool:
        return bool(view.list_cases(CaseFilter(status="working"), limit=1))

    rendered_state = (is_busy(), get_selection(key))

    @st.fragment(run_every=1 if rendered_state[0] else 5)
    def render_rows() -> None:
        _mount_case_list(view, view.list_cases(case_filter, limit, offset), key, selectable)
        if (is_busy(), get_selection(key)) != rendered_state:
            request_rerun()

    render_rows()


def get_selection(key: str) -> list[str]:
    """Return the ids of the selected cases in the list with `key`."""
    return list(st.session_state.get(key, {}).get("state") or ())


def _mount_case_list(view: View, cases: list[Case], key: str, selectable: Sequence[str]) -> None:
    names = view.roster.get_names()
    ids = {case.procedure for case in cases}
    procedures = {name: view.procedures.load(name) for name in ids if name}
    procedure_names = {name: get_procedure_name(view, name) for name in ids}
    rows = [
        {
            "id": case.id,
            "title": case.title,
            "procedure": " · ".join([procedure_names[case.procedure], *list_teaching_labels(case)]),
            "about": " · ".join(format_surgeon_and_date(case, names, view.presenting)),
            "duration_s": case.length_s - case.start_s or None,
            "thumbnail": make_case_url(case, "thumbnail")
            if view.stills.has_thumbnail(case)
            else None,
            "segments": serialize_segments(case.timeline, procedures[case.timeline.procedure])
            if case.timeline
            else [],
        }
        | _describe_status(case)
        | ({} if case.is_editable else {"action": None})
        for case in cases
    ]
    if action := mount("case_list", key, {"rows": rows, "selectable": selectable}):
        (view.cancel if action["kind"] == "cancel" else view.retry)(action["case"], "analysis")
        st.rerun()


def render_uploader(details: CaseDetails, join: bool = False) -> None:
    """Render a drop zone that streams files to the upload route, and reruns after each."""
    query = {
        "procedure": details.procedure or "",
        "case": details.case_id or "",
        "surgeon": details.surgeon_id or "",
        "date": details.date.isoformat() if details.date else "",
    }
    labels = (
        f"Drop {'the parts of one operation' if join else 'recordings'} here, or click to choose",
        "MP4, MOV, MKV, AVI, MPG, MTS and more. An interrupted upload goes on where it stopped.",
    )
    data = {"url": UPLOAD_URL, "query": query, "suffixes": RECORDING_SUFFIXES, "join": join}
    data |= {"orderUrl": FILE_ORDER_URL, "ignored": IGNORED_NAME.pattern}
    mount("uploader", "uploader", data | {"kind": "video", "words": labels})


def render_microphone_uploader(case: Case) -> None:
    labels = ("Attach a separate microphone file", "WAV, MP3, M4A, FLAC or Ogg")
    data = {"url": make_case_url(case, "microphone"), "query": {}, "suffixes": ()}
    mount("uploader", "microphone", data | {"kind": "audio", "words": labels})


def get_live_upload_id() -> str:
    """Return the id of this tab's live recording, or "" until the component reports it."""
    return str(st.session_state.get("live", {}).get("state") or "")


def render_live(procedure: Procedure, surgeon_id: int | None, reference: str) -> None:
    steps = {step.id: serialize(step) for step in (*procedure.steps, procedure.get_step(IDLE))}
    data = {
        "url": LIVE_URL,
        "upload": get_live_upload_id(),
        "query": {"procedure": procedure.id, "surgeon": surgeon_id or ""},
        "steps": steps | {END: {"name": "The end", "colour": "#FFFFFF"}},
        "reference": reference,
        "longest_s": MAX_DURATION_S - 600,
    }
    mount("live", "live", data)


def render_account(view: View) -> None:
    """Render the account menu. It also clears the page when the session ends."""
    name = "Account" if view.presenting else view.viewer.name
    data = {"url": SESSION_URL, "person": view.viewer.id, "name": view.signed_in and name}
    mount("account", "account", data | {"presenting": view.presenting}, width="content")


def add_query_defaults(path: str, defaults: Mapping[str, str]) -> None:
    data = {"path": path, "defaults": defaults, "query": st.query_params.to_dict()}
    mount("address", "address", data)


def render_gallery(view: View, case: Case, samples: Mapping[int, GradCamSample]) -> None:
    """Render a row of images for each step, in order of first occurrence."""
    assert case.timeline
    procedure = view.procedures.load(case.timeline.procedure)
    trained_steps = next(iter(samples.values())).probabilities
    sorted_samples = sorted(
        samples.items(), key=lambda pair: (pair[1].kind != "typical", pair[1].time_s)
    )
    steps = [
        {
            "name": procedure.get_step(step).name,
            "colour": procedure.get_step(step).color,
            "absent": "No picture of it was looked at."
            if step in trained_steps
            else "This model has never seen this step.",
            "exhibits": [
                serialize(sample) | {"picture": make_case_url(case, f"exhibits/{number}")}
                for number, sample in sorted_samples
                if sample.step == step
            ],
        }
        for step in dict.fromkeys(
            [*(occurrence.step for occurrence in case.timeline.list_occurrences()), IDLE]
        )
        if step != IDLE or any(sample.step == IDLE for sample in samples.values())
    ]
    names = {step: procedure.get_step(step).name for step in trained_steps}
    mount("gallery", "gallery", {"case": case.id, "names": names, "steps": steps})


def render_import_preview(rows: Sequence[Mapping[str, object]]) -> None:
    mount("import_preview", "import_preview", {"rows": rows})


def _describe_status(case: Case) -> dict[str, Any]:
    job = case.analysis
    if job and job.active:
        fraction = job.fraction if job.state == "running" else 0
        return {
            "badge": "Analysing" if job.state == "running" else "Waiting",
            "note": describe_job_progress(job),
            "share": fraction,
            "action": "cancel",
        }
    if job and job.state == "failed":
        return {"badge": "Failed", "note": job.error, "action": "retry"}
    if case.confirmed:
        return {"badge": "Confirmed", "note": "" if case.parts else "No recording yet"}
    if case.timeline:
        return {"badge": "Draft", "note": " ".join(case.warnings)}
    if job and job.state == "cancelled":
        return {"badge": "Cancelled", "note": "The analysis was cancelled.", "action": "retry"}
    if not case.parts:
        return {"badge": "No timeline", "note": "From a log, without a recording"}
    return {"badge": "No timeline", "note": case.rejection and case.rejection.reason}
