"""Phonetic correction of surgical terms that a transcriber misspells."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import cache
from itertools import pairwise

from sklearn.feature_extraction.text import strip_accents_unicode
from spellchecker import SpellChecker

from phaselib.procedures import Procedure
from phaselib.speech.sentences import list_sentences
from phaselib.speech.utterance import LANGUAGES

_PHONETIC_EQUIVALENTS = (
    ("ph|v", "f"),
    ("c(?=[eiy])|z", "s"),
    ("[cqg]", "k"),
    ("x", "ks"),
    ("b", "p"),
    ("d", "t"),
)
_WORD = re.compile(r"[^\W\d_]+")
_MIN_KEY_LENGTH = 4
# A key shorter than this must match exactly, since many words are within one sound of it.
_MIN_FUZZY_KEY_LENGTH = 6
_MIN_KEY_SIMILARITY = 0.85
# Keys ignore vowels, so a match must also be spelled much alike.
_MIN_SPELLING_SIMILARITY = 0.7


def extract_consonants(text: str) -> str:
    """Return the consonant sounds of `text`, which a misheard term mostly preserves.

    >>> extract_consonants("Capsulorrhexis"), extract_consonants("capsule rexus")
    ('kpslrks', 'kpslrks')
    """
    return _remove_repeats(re.sub("[^fklmnprst]", "", _merge_similar_sounds(text)))


def compute_phonetic_key(text: str) -> str:
    """Like `extract_consonants`, but keep a symbol for each run of vowels, for short words.

    >>> compute_phonetic_key("keratome"), compute_phonetic_key("carrot ohm")
    ('karatama', 'karatam')
    """
    sounds = re.sub("[aeiouy]", "a", _merge_similar_sounds(text))
    return _remove_repeats(re.sub("[^afjklmnprstw]", "", sounds))


def correct_spelling(texts: Sequence[str], procedure: Procedure) -> list[str]:
    """Replace non-words that sound like the procedure's terms, which a transcriber spells by ear.

    A word that is in a dictionary or in the procedure's sentences is never replaced on its own.
    """
    corrector = _SpellingCorrector(list_sentences(procedure, texts) if texts else [])
    return [corrector.correct(text) for text in texts]


class _SpellingCorrector:
    def __init__(self, sentences: Sequence[str]) -> None:
        rows = [_WORD.findall(sentence.lower()) for sentence in sentences]
        self._counts = Counter(word for row in rows for word in row)
        self._keys = {word: compute_phonetic_key(word) for word in self._counts}
        self._technical_words = {
            key: word for word, key in self._keys.items() if word not in _load_lexicon()
        }

    def correct(self, text: str) -> str:
        words, chunks, end = list(_WORD.finditer(text)), [], 0
        for word, next_word in pairwise([*words, None]):
            assert word
            if word.start() < end:
                continue
            if next_word and (term := self._match_pair(text[word.start() : next_word.end()])):
                chunks += [text[end : word.start()], term]
                end = next_word.end()
            elif term := self._match_word(word[0].lower()):
                chunks += [text[end : word.start()], term]
                end = word.end()
        return "".join([*chunks, text[end:]])

    def _is_word(self, word: str) -> bool:
        return word in self._counts or word in _load_lexicon()

    def _match_word(self, word: str) -> str | None:
        key = compute_phonetic_key(word)
        if len(key) < _MIN_KEY_LENGTH or self._is_word(word):
            return None
        min_similarity = _MIN_KEY_SIMILARITY if len(key) >= _MIN_FUZZY_KEY_LENGTH else 1
        same_onset = {other for other in self._keys.values() if other[:1] == key[0]}
        close_keys = get_close_matches(key, same_onset, cutoff=min_similarity)
        terms = [term for term, term_key in self._keys.items() if term_key in close_keys]
        for index in range(_MIN_KEY_LENGTH, len(key) - 2):  # a term run into the word after it
            if first := self._technical_words.get(key[:index]):
                terms += [f"{first} {t}" for t, rest in self._keys.items() if rest == key[index:]]
        similarities = {term: _compute_similarity(word, term) for term in terms}
        best = max(terms, key=lambda term: (similarities[term], self._counts[term]), default=None)
        return best if best and similarities[best] >= _MIN_SPELLING_SIMILARITY else None

    def _match_pair(self, pair: str) -> str | None:
        """Match a technical term that was split in two, of which one part is not a word."""
        parts, key = pair.lower().split(" "), compute_phonetic_key(pair)
        if len(parts) != 2 or not "".join(parts).isalpha() or len(key) < _MIN_KEY_LENGTH:
            return None
        return None if all(map(self._is_word, parts)) else self._technical_words.get(key)


@cache
def _load_lexicon() -> frozenset[str]:
    return frozenset(SpellChecker(list(LANGUAGES)))


def _compute_similarity(first: str, second: str) -> float:
    first, second = (_remove_repeats(_merge_similar_sounds(text)) for text in (first, second))
    return SequenceMatcher(None, first, second).ratio()


def _merge_similar_sounds(text: str) -> str:
    letters: str = strip_accents_unicode(text.lower())
    for spelling, sound in _PHONETIC_EQUIVALENTS:
        letters = re.sub(spelling, sound, letters)
    return letters


def _remove_repeats(letters: str) -> str:
    return re.sub(r"(.)\1+", r"\1", letters)
