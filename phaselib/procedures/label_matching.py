"""Matching a free-text label to a step by its words."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

type Stems = frozenset[str]

_STOP_WORDS = {"a", "and", "of", "the", "with", "step", "phase", "stage"}
_SUFFIX = re.compile(r"(?<=\w{3})(?:at)?(?:ion|ing|e?ment|ure|al|ed|e)?s?$")
_SYNONYMS = {
    **dict.fromkeys(("insert", "implant"), "plac"),
    **dict.fromkeys(("aspir", "suct", "evacu", "washout"), "remov"),
    "construct": "cre",
}
_MIN_SPELLING_SIMILARITY = 0.8


def split_words(text: str) -> list[str]:
    """Split `text` at punctuation, digits and inner capitals, keeping combining marks in words.

    >>> split_words("2. CalotTriangle_dissection")
    ['2', 'calot', 'triangle', 'dissection']
    """
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text)).casefold()
    spaced_text = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return re.findall(r"\d+|[^\d ]+", spaced_text)


@lru_cache(maxsize=4096)
def extract_stems(label: str) -> Stems:
    """Return the stems of the words in `label`, without numbers and stop words.

    >>> extract_stems("Viscoelastic removed") == extract_stems("8. Aspiration of viscoelastic")
    True
    """
    words = (word for word in split_words(label) if not word.isdecimal())
    stems = (_SUFFIX.sub("", word, count=1) for word in words if word not in _STOP_WORDS)
    return frozenset(re.sub(r"(.)\1", r"\1", _SYNONYMS.get(stem, stem)) for stem in stems)


class LabelMatcher:
    """Matches labels to steps by the stems of the steps' aliases.

    Every stem of a label must belong to the step, so "IOL removal" never matches `place_lens`.
    """

    def __init__(self, aliases_by_step: Mapping[str, Iterable[str]]) -> None:
        self._aliases = {
            step_id: {stems for alias in aliases if (stems := extract_stems(alias))}
            for step_id, aliases in aliases_by_step.items()
        }
        self._vocabularies = {
            step_id: frozenset[str]().union(*aliases) for step_id, aliases in self._aliases.items()
        }
        self._stems_by_initial: dict[str, set[str]] = defaultdict(set)
        for stem in frozenset[str]().union(*self._vocabularies.values()):
            self._stems_by_initial[stem[0]].add(stem)

    def match(self, label: str) -> str | None:
        """Return the step that has all stems of `label`, or None if there is not exactly one.

        The stems must include a complete alias of the step. An exact alias takes precedence.
        """
        return self._match_stems(extract_stems(label))

    def suggest(self, label: str) -> str | None:
        """Return the only step that has all stems of `label` after spelling correction, or None."""
        stems = frozenset(map(self._correct_spelling, extract_stems(label)))
        return self._match_stems(stems) or _get_unique_step(self._find_covering_steps(stems))

    def _match_stems(self, stems: Stems) -> str | None:
        step_ids = self._find_covering_steps(stems)
        exact_ids = [step_id for step_id in step_ids if stems in self._aliases[step_id]]
        return _get_unique_step(
            exact_ids or [s for s in step_ids if any(alias <= stems for alias in self._aliases[s])]
        )

    def _find_covering_steps(self, stems: Stems) -> list[str]:
        return [step for step, words in self._vocabularies.items() if stems and stems <= words]

    def _correct_spelling(self, stem: str) -> str:
        """Return the most similar known stem, or `stem` itself if none is similar enough.

        The first letter must match, since a prefix such as un- or de- reverses the meaning.
        """
        candidates = self._stems_by_initial.get(stem[0], ())
        return next(
            iter(difflib.get_close_matches(stem, candidates, 1, _MIN_SPELLING_SIMILARITY)), stem
        )


def _get_unique_step(step_ids: list[str]) -> str | None:
    return step_ids[0] if len(step_ids) == 1 else None
