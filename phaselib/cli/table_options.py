"""Parsing of the table import flags, and their names in error messages."""

import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import cast

from phaselib.errors import PhaselibError
from phaselib.formats.options import Field, Remedy
from phaselib.formats.tables.headings import parse_heading
from phaselib.formats.tables.mapping import TableMapping
from phaselib.formatting import format_column_name, join_names
from phaselib.procedures import normalize_label


def parse_pairs(texts: Iterable[str], flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, _, value = text.rpartition("=")
        if not (key and value):
            raise PhaselibError(f"{flag} needs two parts, as in {example}: {text}")
        pairs[key] = value.strip()
    return pairs


def parse_columns(texts: Iterable[str]) -> dict[str, Field]:
    """Parse `HEADING=FIELD` pairs. A field's headings are aliases, such as `file` for `video`."""
    pairs = parse_pairs(texts, "--column", '"Out=end"')
    return {
        heading: parse_heading(field).field or cast(Field, field.lower())
        for heading, field in pairs.items()
    }


def check_columns_exist(names: Iterable[str], mappings: Iterable[TableMapping]) -> None:
    """Raise `PhaselibError` if one of `names` is not a column in `mappings`.

    A mistyped heading would otherwise silently leave the inferred mapping in effect.
    """
    columns = [column for mapping in mappings for column in mapping.columns]
    heading_counts = Counter(normalize_label(column.heading) for column in columns)
    ambiguous_columns = (
        column
        for column in columns
        if not column.heading or heading_counts[normalize_label(column.heading)] > 1
    )
    known_names = {
        *heading_counts,
        *(format_column_name(column.index).lower() for column in ambiguous_columns),
    }
    for name in names:
        if normalize_label(name) not in known_names:
            headings = join_names(dict.fromkeys(f'"{column.name}"' for column in columns))
            raise PhaselibError(
                f'No table has a column "{name}". The columns are: {headings or "none"}.'
            )


def describe_flag(arguments: Namespace, remedy: Remedy) -> str | None:
    """Return the instruction for `remedy`, or None if the running command has no such flag."""
    if not hasattr(arguments, remedy.option.replace("-", "_")):
        return None
    value = quote_argument(remedy.value) if remedy.option == "column" else remedy.value
    return f"pass --{remedy.option} {value}".rstrip()


def quote_argument(text: str) -> str:
    """Quote `text` for a shell. Double quotes work in every shell if nothing would be expanded."""
    return shlex.quote(text) if set(text) & set('"$`\\!') else f'"{text}"'
