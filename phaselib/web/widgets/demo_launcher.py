"""The button that starts the sample department in a separate server process."""

import subprocess
from threading import Thread

import streamlit as st

from phaselib import demo
from phaselib.errors import PhaselibError, get_user_message
from phaselib.system import subprocesses
from phaselib.web.owner_token import add_token, get_token
from phaselib.web.server_config import find_free_port, wait_for_server
from phaselib.web.widgets.text import render_notice


class _DemoLauncher(Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.stage, self.fraction = "Starting", 0.0
        self.url = ""
        self.error = ""
        self.server: subprocess.Popen[bytes] | None = None
        self.start()

    def run(self) -> None:
        try:
            library = demo.prepare(self._report)
            port = find_free_port()
            self.url = add_token(f"http://127.0.0.1:{port}", get_token(library))
            self.server = subprocesses.start_module("phaselib.web.demo_server", library, port)
            if not wait_for_server(self.server, port):
                raise PhaselibError("The sample department did not start. Try `phaselib demo`.")
        except (PhaselibError, OSError) as error:
            self.error = get_user_message(error) or str(error)

    def _report(self, stage: str, fraction: float) -> None:
        self.stage, self.fraction = stage, fraction


_launchers: list[_DemoLauncher] = []


def render_demo_button() -> None:
    launcher = _launchers[-1] if _launchers else None
    if launcher and launcher.is_alive():
        st.fragment(_poll_demo, run_every=0.5)(launcher)
    elif launcher and not launcher.error:
        st.link_button("Open the sample department", launcher.url, icon=":material/open_in_new:")
    else:
        label, help_text = (
            "Look at a sample department",
            "Simulated cases, apart from your library.",
        )
        st.button(label, help=help_text, on_click=lambda: _launchers.append(_DemoLauncher()))
        if launcher:
            render_notice("error", launcher.error)


def _poll_demo(launcher: _DemoLauncher) -> None:
    if not launcher.is_alive():
        st.rerun()
    st.progress(
        launcher.fraction, f"{launcher.stage}. In all this takes under a minute.", width=420
    )
