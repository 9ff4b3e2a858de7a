"""Relative links and shell commands in the Markdown documentation."""

import re
import shlex

import pytest

from phaselib.cli.arguments import build_parser
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("model_weights/*/*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_manual_page_links_resolve(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in list_anchors(target), path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_manual_page_commands_parse(page):
    text = page.read_text("utf-8")
    for block in re.findall(r"```sh\n(.*?)```", text.replace("\\\n", " "), re.DOTALL):
        for command in re.findall(r"^ *phaselib (.*)", block, re.MULTILINE):
            build_parser().parse_args(shlex.split(command, comments=True))
