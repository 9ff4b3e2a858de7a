"""The HTML form for a password or a token, served outside Streamlit."""

from html import escape
from pathlib import Path
from string import Template

from starlette.responses import HTMLResponse, Response

from phaselib.system.paths import get_bundled_path


def render_form_page(
    title: str, inputs_html: str, hint: str, error: str, status: int, method: str = "post"
) -> Response:
    page = Template(Path(__file__).with_name("login.html").read_text("utf-8")).substitute(
        title=title,
        method=method,
        logo=(get_bundled_path("pages") / "logo.svg").read_text("utf-8"),
        error=escape(error),
        fields=inputs_html,
        hint=hint,
    )
    return HTMLResponse(page, status)
