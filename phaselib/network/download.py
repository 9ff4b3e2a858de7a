"""Downloading a recording: from a direct link, or from a page through yt-dlp."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from email.message import EmailMessage
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import truststore
import urllib3

from phaselib.errors import PhaselibError
from phaselib.limits import DOWNLOAD_TIMEOUT_S, MAX_DOWNLOAD_BYTES, check_size
from phaselib.network.ssrf_guard import block_private_addresses
from phaselib.network.urls import redact_url
from phaselib.progress import Progress

_READ_TIMEOUT_S = 60
_STAGE = "Downloading"
_RETRY_COUNT = 5
_PAGE_CONTENT_TYPES = re.compile(r"text/html|application/(xhtml|dash)|[^;]*mpegurl", re.IGNORECASE)
_DownloadCallback = Callable[[int, int | None], None]


def download_recording(
    url: str,
    directory: Path,
    allowed_hosts: Sequence[str] | None,
    check_free_space: Callable[[str, int, int], None],
    progress: Progress,
) -> tuple[list[Path], str]:
    """Download `url` into `directory`.

    Args:
        allowed_hosts: The only hosts that may have private addresses, as on a shared server. None
            allows every address, and also the environment's proxy and `.netrc`.
        check_free_space: Called with the redacted URL, the expected bytes and the received bytes.
        progress: Receives the downloaded fraction, or 0 if the size is unknown.

    Returns:
        The downloaded file, or one file for each track of a stream, and the recording's name.
    """
    display_url, deadline = redact_url(url), time.monotonic() + DOWNLOAD_TIMEOUT_S

    def on_download(received_bytes: int, size_bytes: int | None) -> None:
        expected_bytes = max(size_bytes or 0, received_bytes)
        check_size(display_url, expected_bytes, MAX_DOWNLOAD_BYTES)
        check_free_space(display_url, expected_bytes, received_bytes)
        if time.monotonic() > deadline:
            raise PhaselibError(
                f"{display_url} took longer than the limit of {DOWNLOAD_TIMEOUT_S // 3600} hours."
            )
        progress(_STAGE, received_bytes / expected_bytes if size_bytes else 0)

    progress(_STAGE, 0)
    with (
        _use_system_certificates(),
        nullcontext() if allowed_hosts is None else block_private_addresses(allowed_hosts),
    ):
        result = _download_file(url, directory / "download", allowed_hosts is None, on_download)
        if result:
            return [result[0]], result[1]
        return _download_from_page(url, directory, allowed_hosts is None, on_download)


@contextmanager
def _use_system_certificates() -> Iterator[None]:
    """Trust the system's certificate store within the block.

    A hospital installs its certificate authority there, and requests and yt-dlp ignore it.
    """
    truststore.inject_into_ssl()
    try:
        yield
    finally:
        truststore.extract_from_ssl()


def _download_file(
    url: str, target: Path, trust_environment: bool, on_download: _DownloadCallback
) -> tuple[Path, str] | None:
    """Download `url` to `target`. Return `target` and the file's name, or None for a web page."""
    display_url = redact_url(url)
    with requests.Session() as session:
        # A proxy would bypass the SSRF guard, and `.netrc` holds one user's credentials.
        session.trust_env = trust_environment
        session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        session.headers["Accept-Encoding"] = "identity"
        try:
            with session.get(url, stream=True, timeout=_READ_TIMEOUT_S) as response:
                if response.status_code != 200:
                    raise PhaselibError(
                        f"{display_url} answered with error {response.status_code}. If it "
                        "needs a login, "
                        "download it yourself and upload the file."
                    )
                if _PAGE_CONTENT_TYPES.match(response.headers.get("Content-Type", "")):
                    return None
                content_length = response.headers.get("Content-Length", "")
                size_bytes = int(content_length) if content_length.isdecimal() else None
                on_download(0, size_bytes)
                with target.open("wb") as file:
                    while chunk := response.raw.read1(2**20, decode_content=True):
                        file.write(chunk)
                        on_download(file.tell(), size_bytes)
                return target, _get_file_name(response)
        except requests.exceptions.SSLError as error:
            raise PhaselibError(f"The certificate of {display_url} cannot be trusted.") from error
        except requests.TooManyRedirects as error:
            raise PhaselibError(f"{display_url} redirects without end.") from error
        except requests.RequestException as error:
            raise PhaselibError(f"{display_url} could not be reached. Check the link.") from error
        except urllib3.exceptions.HTTPError as error:
            raise PhaselibError(f"The download of {display_url} broke off. Try again.") from error


def _get_file_name(response: requests.Response) -> str:
    header = EmailMessage()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    name_in_url = PurePosixPath(unquote(urlsplit(response.url).path)).name
    return header.get_filename() or name_in_url or "download"


def _download_from_page(
    url: str, directory: Path, trust_environment: bool, on_download: _DownloadCallback
) -> tuple[list[Path], str]:
    display_url = redact_url(url)
    if not find_spec("yt_dlp"):
        raise PhaselibError(
            f"{display_url} is a web page and not a recording. Give the link to the file "
            "itself, or "
            "install phaselib's extra `sites` to read video sites."
        )
    import yt_dlp

    def report_progress(state: dict[str, Any]) -> None:
        size_bytes = state.get("total_bytes") or state.get("total_bytes_estimate")
        on_download(state.get("downloaded_bytes") or 0, size_bytes and int(size_bytes))

    options = {
        # Separate tracks are muxed by phaselib, since yt-dlp would need the ffmpeg program.
        "format": "best[acodec!=?none][vcodec!=?none]/(bestvideo,bestaudio)",
        "outtmpl": {"default": "%(autonumber)s.track"},
        "retries": _RETRY_COUNT,
        "fragment_retries": _RETRY_COUNT,
        "retry_sleep_functions": dict.fromkeys(("http", "fragment"), lambda n: 0.25 * 2**n),
        "skip_unavailable_fragments": False,
        "paths": {"home": str(directory)},
        "progress_hooks": [report_progress],
        "socket_timeout": _READ_TIMEOUT_S,
        "playlist_items": "1",
        "match_filter": yt_dlp.utils.match_filter_func("!is_live"),
        "fixup": "never",
        "cachedir": False,
        **dict.fromkeys(("noplaylist", "quiet", "no_warnings", "noprogress"), True),
    } | ({} if trust_environment else {"proxy": ""})
    try:
        with yt_dlp.YoutubeDL(options) as downloader:
            metadata = downloader.extract_info(url) or {}
    except yt_dlp.utils.YoutubeDLError as error:
        if any(directory.iterdir()):
            raise PhaselibError(f"The download of {display_url} broke off. Try again.") from error
        raise PhaselibError(f"No video could be taken from {display_url}.") from error
    if not (tracks := sorted(directory.glob("*.track"))):
        raise PhaselibError(f"{display_url} holds no finished video.")
    title = str(metadata.get("title") or "download").replace("/", " ").replace("\\", " ")
    return tracks, f"{title}.{metadata.get('ext', 'mp4')}"
