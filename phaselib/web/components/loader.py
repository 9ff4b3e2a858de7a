"""Bundle the scripts and style sheets in this directory, and mount them as Streamlit components.

Streamlit takes a component's script as one string, so the browser cannot resolve relative imports.
Modules are concatenated instead, with their import statements removed. Therefore:

- Only `import { name } from "./module.js";` is supported, without `as` and without cycles.
- Top-level names must be unique among the modules of a component.
- A module's style sheet, if any, has the same stem, and follows those of the modules it imports.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, Literal

import streamlit as st

from phaselib.web.widgets.navigation import navigate_to

_IMPORT_PATTERN = re.compile(r'^import \{[\w\s,]+\} from "\./(\w+)\.js";$', re.MULTILINE)


def mount(
    name: str, key: str, data: object, width: Literal["stretch", "content"] = "stretch"
) -> dict[str, Any] | None:
    """Render component `name` with `data`, and return the action that triggered this rerun, if any.

    A click on a link in the component navigates to its page.
    """
    # Bytes, because Streamlit would import pandas to search other values for data frames.
    payload = json.dumps(data).encode()
    result = _load_component(name)(
        key=key,
        data=payload,
        width=width,
        on_action_change=lambda: None,
        on_state_change=lambda: None,
    )
    action: dict[str, Any] | None = result.action
    if action and action["kind"] == "go":
        navigate_to(action["href"])
    return action


@cache
def _load_component(name: str) -> Any:
    paths = _resolve_modules(Path(__file__).with_name(f"{name}.js"))
    style_paths = [path.with_suffix(".css") for path in paths]
    return st.components.v2.component(
        f"phaselib_{name}",
        css="\n".join(path.read_text("utf-8") for path in style_paths if path.exists()),
        js="\n".join(_IMPORT_PATTERN.sub("", path.read_text("utf-8")) for path in paths),
    )


def _resolve_modules(path: Path) -> list[Path]:
    """Return `path` and its transitive imports, with each module after those that it imports."""
    dependencies = [
        dependency
        for stem in _IMPORT_PATTERN.findall(path.read_text("utf-8"))
        for dependency in _resolve_modules(path.with_stem(stem))
    ]
    return list(dict.fromkeys([*dependencies, path]))
