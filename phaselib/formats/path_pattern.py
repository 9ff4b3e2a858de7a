"""Extracting a case's surgeon, date and name from the path of its file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from phaselib.errors import PhaselibError
from phaselib.formats.case_metadata import CaseMetadata
from phaselib.formats.dates import DateOrder, infer_date_order, parse_date
from phaselib.formats.entry import AnnotatedCase
from phaselib.formats.sheet_reader import normalize_text

_FIELDS = ("surgeon", "date", "case")
_MAX_TOKEN_COUNT = 17
_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_YEAR_FIRST = rf"{_YEAR}(?:[-_. /]{_MONTH}[-_. /]{_DAY}(?!\d)|[01]\d[0-3]\d)"
_YEAR_LAST = rf"{_DAY}[-_. ]{_DAY}[-_. ]{_YEAR}(?!\d)"


class PathPattern:
    """A pattern that is matched from the start of a path relative to the archive's directory.

    >>> PathPattern("*_{date}").match(Path("OR1_3_2024-03-15.mp4"))[0].date
    datetime.date(2024, 3, 15)
    """

    def __init__(self, pattern: str, order: DateOrder | None = None) -> None:
        tokens = re.split(
            r"(\{[^{}]*\}|\*+)", normalize_text(pattern).replace("\\", "/").strip("/")
        )
        names = [token[1:-1].lower() for token in tokens[1::2] if "*" not in token]
        has_bad_names = not names or len({*names} & {*_FIELDS}) < len(names)
        if has_bad_names or len(tokens) > _MAX_TOKEN_COUNT:
            raise PhaselibError(
                f'"{pattern}" is not a pattern. Use {{surgeon}}, {{date}} and {{case}} once each '
                'at most, and * for any text, as in "{surgeon}/{date}_*".'
            )
        self._regexes = [_compile_pattern(tokens, date) for date in (_YEAR_FIRST, _YEAR_LAST)]
        self._order = order

    def infer_date_order(self, paths: Iterable[Path]) -> None:
        matches = (self._list_matches(path) for path in paths)
        texts = (
            path_matches[0].groupdict().get("date", "")
            for path_matches in matches
            if len(path_matches) == 1
        )
        self._order = self._order or infer_date_order(texts)

    def match(self, path: Path) -> tuple[CaseMetadata, str | None] | None:
        """Return the metadata in `path` and the text of `{case}`, or None if it does not match."""
        if not (matches := self._list_matches(path)):
            return None
        texts, *other_texts = (match.groupdict() for match in matches)
        if other_texts and "date" in texts:
            raise PhaselibError(
                f'{path.name} may be dated "{texts["date"]}" or "{other_texts[0]["date"]}". Put '
                "the text before {date} into the pattern."
            )
        date = parse_date(texts["date"], self._order) if "date" in texts else None
        surgeon = normalize_text(texts.get("surgeon", "").replace("_", " ")) or None
        return CaseMetadata(surgeon, date), texts.get("case")

    def apply(self, entries: list[AnnotatedCase], root: Path) -> list[AnnotatedCase]:
        """Return `entries` with missing metadata filled in from the first path that matches.

        The paths tried are an entry's recording, video name, source file and name, in that order.
        """
        directory = (root if root.is_dir() else root.parent).absolute()

        def list_paths(entry: AnnotatedCase) -> list[Path]:
            names = (entry.recording, entry.video_name, entry.source, entry.name)
            paths = (
                name.absolute() if isinstance(name, Path) else Path(name) for name in names if name
            )
            return [p.relative_to(directory) if p.is_relative_to(directory) else p for p in paths]

        def fill_entry(entry: AnnotatedCase) -> AnnotatedCase:
            try:
                match = next(filter(None, map(self.match, list_paths(entry))), None)
            except PhaselibError as error:
                return replace(entry, metadata_error=error)
            if match is None:
                return replace(entry, warnings=(*entry.warnings, "It does not match the pattern."))
            return replace(entry, metadata=entry.metadata.fill_from(match[0]))

        self.infer_date_order(path for entry in entries for path in list_paths(entry))
        return list(map(fill_entry, entries))

    def _list_matches(self, path: Path) -> list[re.Match[str]]:
        """Return the match with the likelier date, or both if they are equally likely."""
        text = normalize_text(path.as_posix())
        matches = [match for regex in self._regexes if (match := regex.fullmatch(text))]
        if len(matches) < 2 or "date" not in matches[0].groupdict():
            return matches[:1]
        scores = list(map(_score_date, matches))
        return [match for match, score in zip(matches, scores, strict=True) if score == max(scores)]


def _score_date(match: re.Match[str]) -> tuple[bool, bool, int]:
    """Return a sort key that prefers a date outside a word, with one separator, and zero-padded."""
    is_in_word = match.string[: match.start("date")][-1:].isalpha()
    return not is_in_word, len({*re.findall(r"\D", match["date"])}) < 2, len(match["date"])


def _compile_pattern(tokens: list[str], date_regex: str) -> re.Pattern[str]:
    def translate_token(token: str) -> str:
        if "*" in token:
            return "[^/]*?"
        name = token[1:-1].lower()
        return rf"(?<!\d)(?P<date>{date_regex})" if name == "date" else f"(?P<{name}>[^/]+?)"

    parts = (
        translate_token(token) if index % 2 else re.escape(token)
        for index, token in enumerate(tokens)
    )
    return re.compile("".join(parts) + r"(\.\w+|/.+)?", re.IGNORECASE)
