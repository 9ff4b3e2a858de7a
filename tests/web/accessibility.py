"""Accessibility checks with axe-core."""

_RUN_AXE_JS = """async () => {
    const ownMarkup = "[data-testid=stBidiComponentIsolated], [data-testid=stHtml]";
    const { violations } = await axe.run(ownMarkup, { resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}"""


def list_violations(page, axe_source):
    """Return the serious violations in our own markup, in the dark and the light theme."""
    page.wait_for_selector("[data-test-script-state=notRunning]")
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe_source)
    violations = []
    for theme, background in (("dark", "rgb(17, 24, 31)"), ("light", "rgb(255, 255, 255)")):
        page.emulate_media(color_scheme=theme)
        page.wait_for_function(
            "color => getComputedStyle(document.querySelector('.stApp')).backgroundColor === color",
            arg=background,
        )
        violations += [f"{theme}, {text}" for text in page.evaluate(_RUN_AXE_JS)]
    return violations
