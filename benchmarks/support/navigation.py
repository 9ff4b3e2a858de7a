"""Navigation through the dashboard's menu and tabs, without a page load."""

from playwright.sync_api import Locator, Page

from phaselib.web.widgets.navigation import MENU

_CASE_VIEWS = ("timeline", "durations", "compare", "gallery")


def find_page_link(page: Page, name: str) -> Locator:
    """Return a link to the page `name`, after navigating to where that link is shown.

    A view of a case is opened for the current case, or else for the first case in the list.
    """
    label, names = next((label, names) for label, (_, names) in MENU.items() if name in names)
    menu_link = page.locator(f"[class*=st-key-menu_{label}] a")
    tab_link = page.locator(f"[class*=st-key-tab_{name}] a")
    if name == names[0]:
        return menu_link
    page.wait_for_selector("[data-test-script-state=notRunning]")
    if not tab_link.count():
        menu_link.click()
        if name in _CASE_VIEWS:
            case_link = page.locator(".row .title a").first
            if name == "timeline":
                return case_link
            case_link.click()
    return tab_link


def open_page(page: Page, name: str) -> None:
    find_page_link(page, name).click()
