"""Building SVG, which both browsers and the PDF render."""

from base64 import b64encode
from xml.etree.ElementTree import Element, SubElement, tostring

TEXT_COLOR = "#1B2530"
MUTED_COLOR = "#566573"
ACCENT_COLOR = "#0B6477"
WARNING_COLOR = "#B3261E"
FONTS = ("Source Sans", "Source Sans 3", "Segoe UI", "Helvetica Neue", "Liberation Sans", "Arial")


def create_canvas(width: float, height: float) -> Element:
    return Element(
        "svg",
        {"font-family": ", ".join([*(f"'{font}'" for font in FONTS), "'Libertinus Serif'"])},
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:g} {height:g}",
    )


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    svg_attributes = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, svg_attributes)
    element.text = text
    return element


def embed_image(jpeg: bytes) -> str:
    root = create_canvas(160, 90)
    add(
        root,
        "image",
        width=160,
        height=90,
        href=f"data:image/jpeg;base64,{b64encode(jpeg).decode()}",
    )
    return to_string(root)


def to_string(root: Element) -> str:
    return tostring(root, "unicode")
