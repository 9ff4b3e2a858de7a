"""Rendering blocks as a PDF. The template receives them as data, so no text can act as markup."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import typst

from phaselib.report.blocks import Block, serialize_block
from phaselib.report.svg import FONTS

_FOOTER = "phaselib · For education, not for clinical decisions"
_SIMULATED_FOOTER = "SIMULATED: a sample department, with no real operation"


def render_pdf(blocks: Iterable[Block], simulated: bool, fit_to_page: bool = False) -> bytes:
    """Return a PDF. With `fit_to_page`, the blocks under each title shrink to fit one page."""
    template, serialized_blocks = (
        Path(__file__).with_name("report.typ").read_bytes(),
        [*map(serialize_block, blocks)],
    )
    installed_fonts = [font for font in FONTS if font in load_system_fonts().families()]
    report = {
        "blocks": serialized_blocks,
        "fit_to_page": fit_to_page,
        "fonts": installed_fonts,
        "footer": _SIMULATED_FOOTER if simulated else _FOOTER,
    }
    return typst.compile(
        template, font_paths=load_system_fonts(), sys_inputs={"report": json.dumps(report)}
    )


@cache
def load_system_fonts() -> typst.Fonts:
    """Return the installed fonts. Typst's bundled fallback covers Latin, Greek and Cyrillic."""
    return typst.Fonts()
