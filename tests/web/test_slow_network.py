"""Requests that reach the server while it is drawing a page, or after it has left one."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import insert_case_row
from tests.synthetic import make_canonical_timeline

LATE = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  window.again = () => send.call(this, data.slice());
  send.call(this, data);
  for (let ms = 20; window.late && ms < 500; ms += 20) setTimeout(window.late, ms);
  window.late = null;
};
"""
HURRIED = """async (names) => {
  const note = () => (window.failed ||= !!document.querySelector(".notice.error"));
  new MutationObserver(note).observe(document, { childList: true, subtree: true });
  for (const [number, name] of names.entries()) {
    [...document.querySelectorAll("[role=radio]")].find((each) => each.innerText === name).click();
    await new Promise((resolve) => setTimeout(resolve, 10 * number));
  }
}"""


@pytest.mark.parametrize("act", ["open", "search"])
def test_cases_page_ignores_refresh_delayed_past_next_action(page, view, act):
    insert_case_row(view, "only", make_canonical_timeline())
    page.add_init_script(LATE)
    page.goto("/cases")
    page.locator(".row").wait_for()
    page.wait_for_timeout(1000)
    page.evaluate("window.again = null")
    page.wait_for_function("!!window.again")  # the list's own refresh
    page.evaluate("() => { window.late = window.again; }")
    if act == "open":
        page.get_by_role("link", name="only").click()
        first_step = page.locator("button.step").first
    else:
        page.get_by_label("Search").fill("none")
        page.keyboard.press("Enter")
        first_step = page.get_by_text("No case matches")
    expect(first_step).to_be_visible(timeout=8000)
    page.wait_for_timeout(1000)
    assert first_step.is_visible()


def test_compare_page_shows_last_view_selected_during_rendering(page, view):
    for title in "abc":
        insert_case_row(view, title, make_canonical_timeline())
    page.goto("/compare")
    page.get_by_role("radio", name="Timelines").wait_for()
    page.evaluate(HURRIED, ["Transition matrices", "Side by side"] * 8 + ["Timelines"])
    expect(page).to_have_url(re.compile("view=timelines"))
    expect(page.locator(".mini").first).to_be_visible()
    assert not page.evaluate("window.failed")
