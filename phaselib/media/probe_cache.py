"""Probing the files of a case, with each result cached, since probing reads the whole file."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from phaselib.errors import PhaselibError
from phaselib.media.recording import Recording, join_recordings, probe_recording
from phaselib.system.files import compute_fingerprint, get_file_version, write_atomically

# Increment it when `probe_recording` would give another result for the same file.
_CACHE_VERSION = 1


@dataclass(frozen=True)
class SourceFile:
    name: str
    fingerprint: str
    path: Path

    def verify_path(self) -> Path:
        """Return `path`, after checking that the file exists and still matches `fingerprint`."""
        if not self.path.is_file():
            raise PhaselibError(f"{self.name} is missing. Connect its drive and try again.")
        if compute_fingerprint(self.path) != self.fingerprint:
            raise PhaselibError(f"{self.name} has changed since it was added. Add it again.")
        return self.path


def probe_files(files: Sequence[SourceFile], cache_directory: Path | None) -> Recording:
    """Return `files` as one untrimmed recording. Cache entries are named by fingerprint."""
    return join_recordings(
        [
            _probe_file(file, cache_directory and cache_directory / file.fingerprint)
            for file in files
        ]
    )


def _probe_file(file: SourceFile, cache_path: Path | None) -> Recording:
    with suppress(OSError, msgspec.DecodeError):
        version, cached = msgspec.msgpack.decode(
            cache_path.read_bytes() if cache_path else b"",
            type=tuple[int, Recording],
            dec_hook=_decode_value,
        )
        expected_key = (_CACHE_VERSION, file.path, file.name, get_file_version(file.path))
        if (version, cached.path, cached.name, cached.file_version) == expected_key:
            return cached
    recording = probe_recording(file.verify_path(), file.name)
    if recording.fingerprint != file.fingerprint:
        raise PhaselibError(f"{file.name} changed while it was being read. Try again.")
    if cache_path:
        content = msgspec.msgpack.encode((_CACHE_VERSION, recording), enc_hook=_encode_value)
        with suppress(OSError), write_atomically(cache_path) as temporary_path:  # a full disk
            temporary_path.write_bytes(content)
    return recording


def _encode_value(value: Path | np.ndarray) -> bytes:
    if isinstance(value, Path):
        return os.fsencode(value)
    np.save(buffer := io.BytesIO(), value)
    return buffer.getvalue()


def _decode_value(cls: type, content: bytes) -> object:
    return Path(os.fsdecode(content)) if cls is Path else np.load(io.BytesIO(content))
