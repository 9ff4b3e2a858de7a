"""What a viewer may receive of a case's recording."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from phaselib.media.probe_cache import SourceFile
from phaselib.media.redaction import Redaction


@dataclass(frozen=True)
class PlaybackSource:
    files: tuple[SourceFile, ...]
    probe_cache_directory: Path
    redaction: Redaction
    keeps_audio: bool

    @cached_property
    def version(self) -> str:
        """A hash of everything that affects the segments."""
        key = ([file.fingerprint for file in self.files], self.redaction, self.keeps_audio)
        return hashlib.sha256(repr(key).encode()).hexdigest()[:24]
