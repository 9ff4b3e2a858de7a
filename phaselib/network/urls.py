"""Validating, redacting and normalizing URLs that users enter."""

import re
from urllib.parse import urlsplit

from phaselib.errors import PhaselibError

_MAX_URL_LENGTH = 8000


def is_url(text: str) -> bool:
    return bool(re.match(r"\s*[a-z][a-z0-9+.-]+://", text, re.IGNORECASE))


def validate_url(text: str) -> str:
    url = text.strip().strip("<>\"'")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            if len(url) > _MAX_URL_LENGTH:
                raise PhaselibError(f"A link can be at most {_MAX_URL_LENGTH:,} characters long.")
            return url
    except ValueError:
        pass
    raise PhaselibError("That is not a link. Give one that starts with https:// or http://.")


def redact_url(url: str) -> str:
    """Return the host and path of `url`, without credentials or the query, which may hold a token.

    >>> redact_url("https://me:secret@example.org/a.mp4?token=1")
    'example.org/a.mp4'
    """
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path


def normalize_host(text: str) -> str:
    """Return the lowercase host in `text`, a host or URL, with its port if it has one.

    >>> normalize_host(" https://Media.example:8443/videos "), normalize_host("10.1.2.3")
    ('media.example:8443', '10.1.2.3')
    """
    try:
        url = validate_url(text if is_url(text) else f"http://{text.strip()}")
    except PhaselibError:
        url = ""
    if not re.fullmatch(r"[\w.:\[\]-]+", host := urlsplit(url).netloc.rpartition("@")[2].lower()):
        raise PhaselibError(f'"{text.strip()}" is not a host. Write one name or address a line.')
    return host
