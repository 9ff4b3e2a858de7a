"""The video that a viewer may receive: the original file, or a source to transcode."""

from functools import lru_cache
from pathlib import Path

from phaselib.library.access.permissions import ViewerScopedStore
from phaselib.library.cases import queries
from phaselib.library.records import Case
from phaselib.media.redaction import Redaction
from phaselib.media.sanitized_mp4 import SanitizedMp4
from phaselib.playback.source import PlaybackSource
from phaselib.system.files import compute_fingerprint, get_file_version


class PlaybackStore(ViewerScopedStore):
    """`is_redacted` asks for redaction. A case that needs it for the viewer always gets it."""

    def get_source(self, case_id: str, is_redacted: bool = False) -> PlaybackSource | None:
        """Return None if a file is missing, or if redaction applies and there is no scan yet."""
        case = self._fetch_case(case_id)
        return self._build_source(case, is_redacted) if case else None

    def get_filmstrip_source(self, case_id: str) -> PlaybackSource | None:
        """Return a source with the masks known so far. Thumbnails are masked for everyone."""
        if not (case := self._fetch_case(case_id)) or case.is_withheld:
            return None
        return PlaybackSource(case.parts, self._library.probe_cache, case.redaction, False)

    def open_original(self, case_id: str, is_redacted: bool = False) -> SanitizedMp4 | None:
        """Return the file without metadata, if browsers play it and no frame is hidden."""
        if not (case := self._fetch_case(case_id)) or not case.is_browser_playable:
            return None
        if not (source := self._build_source(case, is_redacted)) or not source.redaction.is_empty:
            return None
        [file] = source.files
        try:
            version = get_file_version(file.path)
            return _open_mp4(file.path, version, file.fingerprint, source.keeps_audio)
        except OSError:
            return None

    def _fetch_case(self, case_id: str) -> Case | None:
        with self._begin_read_as_viewer(case_id) as db:
            case = queries.fetch_case(self._library, db, case_id, self._viewer)
        return case if case and case.parts and not case.missing_parts else None

    def _build_source(self, case: Case, is_redacted: bool) -> PlaybackSource | None:
        if (is_redacted := is_redacted or case.needs_redaction) and not case.is_scanned:
            return None
        return PlaybackSource(
            case.parts,
            self._library.probe_cache,
            case.redaction if is_redacted else Redaction(),
            keeps_audio=not (is_redacted or case.audio_removed),
        )


@lru_cache(32)
def _open_mp4(
    path: Path, _file_version: object, expected_fingerprint: str, keeps_audio: bool
) -> SanitizedMp4 | None:
    """Return None if `path` has another fingerprint. `_file_version` is only a cache key."""
    is_replaced = compute_fingerprint(path) != expected_fingerprint
    return None if is_replaced else SanitizedMp4.open(path, keeps_audio)
