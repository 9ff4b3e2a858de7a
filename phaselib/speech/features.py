"""Sentence features: a semantic embedding, and hashed word, character and phonetic n-grams."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from phaselib.errors import PhaselibError
from phaselib.network.model_hub import EMBEDDER
from phaselib.progress import Progress
from phaselib.speech.spelling import extract_consonants

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_HASH_SIZE = 2**14


def compute_features(texts: Sequence[str], progress: Progress) -> sparse.csr_matrix:
    """Return a row for each text, in four unit-length parts. A change needs a new `FORMAT`."""
    embeddings = _load_embedder(EMBEDDER.find(progress)).encode(
        list(texts), normalize_embeddings=True, show_progress_bar=False
    )
    options = {
        "n_features": _HASH_SIZE,
        "binary": True,
        "dtype": np.float32,
        "strip_accents": "unicode",
    }
    hashers = (
        HashingVectorizer(ngram_range=(1, 2), **options),
        HashingVectorizer(analyzer="char_wb", ngram_range=(4, 5), **options),
        HashingVectorizer(
            analyzer="char", ngram_range=(4, 5), preprocessor=extract_consonants, **options
        ),
    )
    parts = [sparse.csr_matrix(embeddings), *(hasher.transform(texts) for hasher in hashers)]
    return sparse.hstack(parts, "csr", np.float32)


@lru_cache(1)
def _load_embedder(directory: Path) -> SentenceTransformer:
    from sentence_transformers import SentenceTransformer  # slow to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        return SentenceTransformer(str(directory), device="cpu", local_files_only=True)
    except Exception as error:  # each of its modules raises its own error types
        raise PhaselibError(f"The language model in {directory} is damaged: {error}") from error
