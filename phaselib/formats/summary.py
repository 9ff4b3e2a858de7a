"""Summarizing errors, notices and warnings, with one message for all cases that share a cause."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from phaselib.errors import PhaselibError
from phaselib.formats.labels import Notice
from phaselib.formatting import join_names
from phaselib.procedures import UnknownLabelError

_LOCATION = re.compile(r"^.*\(cell \w+\): |^[^:]*, (row|segment|tier|task) [^:]*: ")
_VALUE = re.compile(r'"[^"]*"|\(.*?\)|\S*\d\S*')


def summarize_errors(
    errors: Iterable[tuple[str, PhaselibError]], describe: Callable[[PhaselibError], str]
) -> list[str]:
    """Return a message for each cause among `errors`, which are pairs of case name and error."""
    groups: dict[object, list[tuple[str, PhaselibError]]] = defaultdict(list)
    for name, error in errors:
        message_template = re.sub(
            rf"(?<!\w){re.escape(name)}(?!\w)", "0", _LOCATION.sub("", str(error))
        )
        groups[
            UnknownLabelError
            if isinstance(error, UnknownLabelError)
            else _VALUE.sub("", message_template)
        ].append((name, error))
    messages = []
    for group in groups.values():
        names, message = [name for name, _ in group], describe(group[0][1])
        if len(names) > 1:
            message += f" This stops {len(names):,} cases: {join_names(names)}."
        elif not re.search(rf"(?<!\w){re.escape(names[0])}(?!\w)", message):
            message += f" This stops the case {names[0]}."
        messages.append(message)
    return messages


def summarize_notices(notices: Iterable[Notice]) -> list[str]:
    sources_by_text: dict[str, dict[str, None]] = defaultdict(dict)
    for source, text in notices:
        sources_by_text[text][source] = None
    return [
        f"Not read in {join_names(sources, 100)}: {text}."
        for text, sources in sources_by_text.items()
    ]


def summarize_warnings(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Return a message for each distinct warning in `warnings`, pairs of case name and warning."""
    names_by_warning = defaultdict(list)
    for name, warning in warnings:
        names_by_warning[warning].append(name)
    return [f"{join_names(names, 5)}: {warning}" for warning, names in names_by_warning.items()]
