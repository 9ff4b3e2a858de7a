"""Bulk additions to the library, in a thread that continues after the user leaves the page."""

from collections.abc import Callable, Sequence
from threading import Thread

import streamlit as st

from phaselib.errors import describe_failure
from phaselib.formatting import format_count
from phaselib.web.widgets.dialogs import request_rerun
from phaselib.web.widgets.text import render_notice


class Batch(Thread):
    def __init__(
        self,
        noun: str,
        additions: Sequence[Callable[[], bool]],
        remarks: Callable[[], list[str]] = list,
        summarize: Callable[[], str] | None = None,
    ) -> None:
        """Start the thread. Each of `additions` returns whether it added something new.

        `summarize` overrides the default message, which counts the additions.
        """
        super().__init__(daemon=True)
        self._noun, self._additions, self._remarks = noun, additions, remarks
        self._summarize = summarize or self._count_additions
        self._were_new: list[bool] = []
        self._failures: list[str] = []
        self.start()

    def run(self) -> None:
        for add in self._additions:
            try:
                self._were_new.append(add())
            except Exception as error:
                self._failures.append(describe_failure(error))

    def render(self) -> None:
        """Render the progress, or the summary once the thread has finished."""
        if self.is_alive():
            st.fragment(self._poll, run_every=0.5)()
            return
        render_notice("success" if any(self._were_new) else "info", self._summarize())
        if remarks := self._remarks():
            render_notice("warning", "\n".join(remarks))
        if self._failures:
            render_notice("error", "\n".join(self._failures))

    def _count_additions(self) -> str:
        known_count = self._were_new.count(False)
        known_text = f" The library already had {known_count}." if known_count else ""
        return f"Added {format_count(sum(self._were_new), self._noun)}.{known_text}"

    def _poll(self) -> None:
        if not self.is_alive():
            request_rerun()
        done_count, total_count = len(self._were_new) + len(self._failures), len(self._additions)
        st.progress(
            done_count / total_count,
            f"Checked {done_count} of {total_count}. You can leave this page.",
        )
