"""Text elements that escape user text. Streamlit's labels and alerts would render Markdown."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Literal

import streamlit as st

from phaselib.errors import PhaselibError
from phaselib.library import Job, View
from phaselib.progress import format_estimate


def render_notice(kind: Literal["info", "success", "warning", "error"], text: str) -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<p class="notice {kind}" role="{role}">{escape(text)}</p>')


def render_paragraph(
    text: str,
    style: Literal["lead", "strong", "plain", "note", "clipped", "clipped examples"] = "plain",
) -> None:
    st.html(f'<p class="{style}">{escape(text)}</p>')


def render_heading(title: str, facts: list[str], badge: str | None, is_confirmed: bool) -> None:
    tag = f'<span class="badge{" settled" * is_confirmed}">{escape(badge)}</span>' if badge else ""
    line = tag + escape(" · ".join(facts))
    st.html(f'<div class="heading"><h1>{escape(title)}</h1><p>{line}</p></div>')


@contextmanager
def render_list_row(name: str, *facts: str) -> Iterator[None]:
    """Render a bordered row with aligned `facts`. The `with` block adds its buttons."""
    cells = "".join(f"<span>{escape(text)}</span>" for text in (name, *facts))
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.html(f'<div class="listed">{cells}</div>')
        yield


def render_download_links(urls: Mapping[str, str]) -> None:
    """Render a download link for each label and URL in `urls`."""
    links = (f'<a href="{escape(url)}" download>{escape(label)}</a>' for label, url in urls.items())
    st.html(f'<div class="downloads">{"".join(links)}</div>', width="content")


@contextmanager
def show_errors_inline() -> Iterator[None]:
    """Render a `PhaselibError` in place, and continue with the rest of the page."""
    try:
        yield
    except PhaselibError as error:
        render_notice("error", str(error))


def describe_host(view: View) -> str:
    return "the server" if view.signed_in else "this computer"


def get_procedure_name(view: View, procedure_id: str | None) -> str:
    return view.procedures.load(procedure_id).name if procedure_id else "Procedure unknown"


def describe_job_progress(job: Job) -> str:
    if job.state == "queued":
        return "Waiting for its turn"
    if job.remaining_s is None:
        return job.stage
    return f"{job.stage}, {format_estimate(job.remaining_s)} left"
