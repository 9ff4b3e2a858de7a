"""Checking that a file is a recording, in a child process since a decoder can crash on it."""

from dataclasses import dataclass
from pathlib import Path

from phaselib.errors import PhaselibError, get_user_message
from phaselib.progress import Progress
from phaselib.system import subprocesses

_TIMEOUT_S = 60


@dataclass(frozen=True)
class Header:
    """The properties in a file's header. Each is None if the header omits it."""

    duration_s: float | None
    fps: float | None


def check_recording(path: Path, name: str | None = None) -> Header:
    """Return the header of `path`, or raise `PhaselibError` if its first frame does not decode.

    The error message refers to the file as `name`, or by its file name if that is None.
    """
    name = name or path.name
    damage_message = f"{name} is damaged. Export it again from the recorder."
    try:
        return subprocesses.call_in_subprocess(
            _read_header,
            path,
            name,
            damage_message,
            crash_message=damage_message,
            timeout_s=_TIMEOUT_S,
        )
    except TimeoutError:
        raise PhaselibError(f"{name} gave no picture within a minute.") from None


def _read_header(path: Path, name: str, damage_message: str, _: Progress) -> Header:
    from phaselib.media.container import decode_first_frame, open_video, read_header_duration_s

    try:
        decode_first_frame(path, name)
        with open_video(path, name) as (container, stream):
            fps = float(stream.guessed_rate or stream.average_rate or 0)
            return Header(read_header_duration_s(container, stream) or None, fps or None)
    except (PhaselibError, OSError) as error:
        raise PhaselibError(get_user_message(error) or f"{name} cannot be read: {error}") from error
    except Exception as error:  # PyAV has a type for each of FFmpeg's error codes
        raise PhaselibError(damage_message) from error
